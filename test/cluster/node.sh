#!/bin/bash
# A disposable Kubernetes node with a real kubelet. The Go fixture in this folder runs it.
#
#   node.sh run STATE      run the node until this process is killed; STATE/ready appears once it works,
#                          and the pipe STATE/orders then takes kill-apiserver and start-apiserver
#   node.sh sweep STATE    wait for the end of stdin, then remove what `run` made; STATE/log is
#                          kept unless stdin said "passed"
#
# The node takes over the caller's network namespace, which must be new and empty, and gets mount,
# PID, UTS and IPC namespaces of its own. When their first process ends, so does every daemon, Pod
# and mount; that leaves the cgroup, which is named after STATE, and the folder itself.
set -euo pipefail

NODE=node1 NODE_IP=10.200.0.1 DNS_IP=10.200.0.53 POD_CIDR=10.244.0.0/24
SERVICE_CIDR=10.96.0.0/16 API_SERVICE_IP=10.96.0.1
PAUSE_IMAGE=localhost/pause:e2e
POD_MEMORY=4G # for all Pods together

die() {
	echo "node.sh: $*" >&2
	exit 1
}

[[ $# == 2 && $2 == /*/tailmoor-e2e-* && -d $2 ]] || die "usage: node.sh run|sweep /…/tailmoor-e2e-NAME"
STATE=$2 CGROUP=$(basename "$2")
export PATH=$PATH:/usr/sbin:/sbin KUBECONFIG=$STATE/kubeconfig KUBECACHEDIR=$STATE/kubecache

cgroup_mounts() { awk '$3 == "cgroup" || $3 == "cgroup2" { print $2 }' /proc/mounts; }

# await WHAT COMMAND...
await() {
	local what=$1 deadline=$((SECONDS + 300))
	shift
	until "$@" >log/await.log 2>&1; do
		((SECONDS < deadline)) || die "gave up waiting for $what: $(cat log/await.log)"
		for name in "${!daemons[@]}"; do
			kill -0 "${daemons[$name]}" 2>/dev/null || die "$name ended: $(tail -n 20 "log/$name.log")"
		done
		sleep 0.5
	done
	echo "$SECONDS s: $what"
}

declare -A daemons
daemon() {
	"$@" >>"log/$1.log" 2>&1 &
	daemons[$1]=$!
}

check_machine() {
	for program in containerd ctr runc nft ip openssl unshare etcd coredns kubectl kubelet kube-apiserver \
		kube-controller-manager kube-scheduler kube-proxy; do
		command -v $program >/dev/null || die "$program is not on the PATH: .ci/run shows how to install it"
	done
	for CNI_BIN in /usr/lib/cni /usr/libexec/cni /opt/cni/bin ''; do
		[[ ! -x $CNI_BIN/bridge ]] || break
	done
	[[ -n $CNI_BIN ]] || die "the CNI plugins are missing (Debian: containernetworking-plugins)"
	[[ $STATE != /run/* && $STATE != /var/lib/* && $STATE != /var/log/* ]] ||
		die "the node hides /run, /var/lib and /var/log: set TMPDIR to another folder"
	[[ -z $(ip -o address show scope global) ]] || die "this network namespace is in use: the node needs a new one"
}

# The node's own parts all act as the administrator. ServiceAccounts are subject to RBAC.
make_pki() {
	local key=(-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2)
	local leaf=(-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE)
	openssl req -x509 "${key[@]}" -subj /CN=node-ca -keyout ca.key -out ca.crt
	openssl req -x509 "${key[@]}" "${leaf[@]}" -subj /CN=server -keyout server.key -out server.crt \
		-addext "subjectAltName=IP:$NODE_IP,IP:$API_SERVICE_IP,DNS:kubernetes.default.svc,DNS:kubernetes.default.svc.cluster.local"
	openssl req -x509 "${key[@]}" "${leaf[@]}" -subj /O=system:masters/CN=admin -keyout admin.key -out admin.crt
	openssl ecparam -name prime256v1 -genkey -noout -out tokens.key
	cat >kubeconfig <<END
apiVersion: v1
kind: Config
current-context: e2e
clusters: [{name: e2e, cluster: {server: "https://$NODE_IP:6443", certificate-authority: ca.crt}}]
users: [{name: admin, user: {client-certificate: admin.crt, client-key: admin.key}}]
contexts: [{name: e2e, context: {cluster: e2e, user: admin}}]
END
	chmod 600 kubeconfig
}

write_runtime_config() {
	cat >containerd.toml <<END
version = 2
root = "$STATE/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt"] # It would create /opt/containerd.
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "$PAUSE_IMAGE"
  restrict_oom_score_adj = true # Root may lack CAP_SYS_RESOURCE.
  [plugins."io.containerd.grpc.v1.cri".cni]
    bin_dir = "$CNI_BIN"
    conf_dir = "$STATE/cni"
END
	mkdir cni
	cat >cni/10-bridge.conflist <<END
{"cniVersion": "1.0.0", "name": "e2e", "plugins": [{
  "type": "bridge", "bridge": "cni0", "isGateway": true, "hairpinMode": true,
  "ipam": {"type": "host-local", "ranges": [[{"subnet": "$POD_CIDR"}]], "routes": [{"dst": "0.0.0.0/0"}]}}]}
END
}

write_kubernetes_config() {
	cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
authentication: {x509: {clientCAFile: $STATE/ca.crt}}
tlsCertFile: $STATE/server.crt
tlsPrivateKeyFile: $STATE/server.key
cgroupDriver: cgroupfs
cgroupRoot: /$CGROUP
failCgroupV1: false
failSwapOn: false
oomScoreAdj: 0
podLogsDir: $STATE/log/pods
syncFrequency: 1m # As in real clusters. A shorter one would hide a missing nudge from the controller.
clusterDomain: cluster.local
clusterDNS: [$DNS_IP]
resolvConf: "" # Pods never get the machine's resolver.
imageGCHighThresholdPercent: 100 # There is no registry to pull them from again.
evictionHard: {memory.available: 100Mi} # Not for a full disk, which the node shares.
END
	cat >kube-proxy.yaml <<END
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
clientConnection: {kubeconfig: $KUBECONFIG}
mode: nftables
clusterCIDR: $POD_CIDR
oomScoreAdj: 0
conntrack: {maxPerCore: 0} # The limit is the whole machine's: leave it.
END
	cat >audit.yaml <<END
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules: [{level: Metadata, users: ["system:serviceaccount:tailnet-system:ingress-kubernetes-api"]}]
END
	cat >Corefile <<END
cluster.local in-addr.arpa {
  bind $DNS_IP
  errors
  kubernetes cluster.local in-addr.arpa {
    kubeconfig $KUBECONFIG e2e
    ttl 1
  }
}
. {
  bind $DNS_IP
  template ANY ANY {
    rcode NXDOMAIN
  }
}
END
}

# The kubelet wants its root in every hierarchy, and a new cpuset of version 1 has no CPU.
make_cgroup() {
	local mount file capped=''
	for mount in $(cgroup_mounts); do
		mkdir "$mount/$CGROUP"
		for file in cpuset.cpus cpuset.mems; do
			[[ ! -f $mount/$file ]] || cat "$mount/$file" >"$mount/$CGROUP/$file"
		done
		for file in "$mount/$CGROUP"/memory.{limit_in_bytes,max}; do
			[[ -f $file ]] || continue
			echo $POD_MEMORY >"$file"
			capped=yes
		done
	done
	[[ -n $capped ]] || die "cannot cap the memory of Pods: no cgroup hierarchy offers the memory controller"
}

hide_the_machine() {
	hostname $NODE
	# The daemons have fixed paths in these three.
	mkdir -p var/lib var/log sysctl
	mount -t tmpfs tmpfs /run
	mount --bind var/lib /var/lib
	mount --bind var/log /var/log
	# The kubelet would change these for the whole machine. It gets copies that are already as it likes.
	local setting copy
	for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
		kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
		copy=sysctl/$(basename "${setting%=*}")
		echo "${setting#*=}" >"$copy"
		mount --bind "$copy" "/proc/sys/${setting%=*}"
	done
	mount --make-rshared / # unshare has made it private, so this reaches no further than our Pods.
}

make_network() {
	ip link set lo up
	ip link add node0 type bridge # Some kernels have no dummy driver.
	ip address add $NODE_IP/24 dev node0
	ip address add $DNS_IP/32 dev node0
	ip link set node0 up
	ip route add $SERVICE_CIDR dev node0 src $NODE_IP # A ClusterIP needs a route before it is translated.
	echo 1 >/proc/sys/net/ipv4/ip_forward
	echo 1 >/proc/sys/net/bridge/bridge-nf-call-iptables || die "load the kernel module br_netfilter"
}

node_is_schedulable() {
	[[ $(kubectl get node $NODE -o 'jsonpath={.spec.taints}{.status.conditions[?(@.type=="Ready")].status}') == True ]]
}

start_apiserver() {
	# etcd before 3.5 cannot serve streamed lists. Told so at once, clients make ordinary ones.
	daemon kube-apiserver --etcd-servers http://127.0.0.1:2379 --feature-gates WatchList=false \
		--advertise-address $NODE_IP --service-cluster-ip-range $SERVICE_CIDR \
		--authorization-mode RBAC --enable-admission-plugins OwnerReferencesPermissionEnforcement \
		--audit-policy-file audit.yaml --audit-log-path log/audit.log \
		--client-ca-file ca.crt --tls-cert-file server.crt --tls-private-key-file server.key \
		--service-account-issuer https://kubernetes.default.svc.cluster.local \
		--service-account-key-file tokens.key --service-account-signing-key-file tokens.key \
		--kubelet-client-certificate admin.crt --kubelet-client-key admin.key \
		--kubelet-certificate-authority ca.crt --kubelet-preferred-address-types InternalIP
}

start_controllers() {
	daemon kube-controller-manager --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0 \
		--root-ca-file ca.crt --service-account-private-key-file tokens.key --flex-volume-plugin-dir /var/lib/flex
	daemon kube-scheduler --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0
}

# The controller manager and the scheduler go too, as they do in a cluster when they lose their leases.
# Left running, the first would read the Node from a stale cache, and mark every Pod as not ready.
kill_apiserver() {
	local name
	for name in kube-apiserver kube-controller-manager kube-scheduler; do
		kill -KILL "${daemons[$name]}"
		wait "${daemons[$name]}" || :
		unset "daemons[$name]"
	done
}

start_daemons() {
	daemon etcd --data-dir /run/etcd --unsafe-no-fsync --listen-peer-urls http://127.0.0.1:2380 \
		--listen-client-urls http://127.0.0.1:2379 --advertise-client-urls http://127.0.0.1:2379
	daemon containerd --config containerd.toml
	start_apiserver
	await containerd ctr --timeout 5s version
	for archive in */image.tar; do ctr -n k8s.io images import "$archive" >/dev/null; done
	await "the API server" kubectl get --raw /readyz

	start_controllers
	daemon kubelet --config kubelet.yaml --kubeconfig "$KUBECONFIG" --node-ip $NODE_IP --volume-plugin-dir /var/lib/flex
	daemon coredns -conf Corefile
	await "the Node" kubectl get node $NODE
	daemon kube-proxy --config kube-proxy.yaml
	await "a schedulable Node" node_is_schedulable
	await "a ServiceAccount" kubectl get serviceaccount default
	await "Services" kubectl --server https://$API_SERVICE_IP --request-timeout 2s get --raw /readyz
}

# While it waits for an order, bash reaps orphans.
obey() {
	local order
	while read -r order <&3; do
		case $order in
		kill-apiserver) kill_apiserver ;;
		start-apiserver)
			start_apiserver
			await "the API server" kubectl get --raw /readyz
			start_controllers
			;;
		*) die "unknown order $order" ;;
		esac
	done
}

sweep() {
	trap '' INT TERM HUP PIPE
	local outcome mount deadline
	outcome=$(cat)
	deadline=$((SECONDS + 120))
	for mount in $(cgroup_mounts); do
		# A cgroup is busy until the kernel has ended its last process.
		while [[ -d $mount/$CGROUP ]] && ! find "$mount/$CGROUP" -depth -type d -exec rmdir {} + 2>/dev/null; do
			((SECONDS < deadline)) || die "$mount/$CGROUP still has processes"
			sleep 0.2
		done
	done
	until find "$STATE" -mindepth 1 -maxdepth 1 ! -name log -exec rm -rf --one-file-system {} +; do
		((SECONDS < deadline)) || die "cannot empty $STATE"
		sleep 0.2
	done
	[[ $outcome != passed ]] || rm -rf --one-file-system "$STATE"
}

case $1 in
run)
	cd "$STATE"
	check_machine
	make_pki 2>log/openssl.log || die "openssl: $(cat log/openssl.log)"
	write_runtime_config
	write_kubernetes_config
	make_cgroup
	exec unshare --mount --uts --ipc --pid --fork --kill-child --mount-proc bash "$0" init "$STATE"
	;;
init)
	[[ $$ == 1 ]] || die "init is only for run to call"
	hide_the_machine
	make_network
	start_daemons
	mkfifo orders
	exec 3<>orders
	touch ready
	obey
	;;
sweep) sweep ;;
*) die "unknown command $1" ;;
esac
