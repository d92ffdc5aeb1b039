package plan_test

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
)

const twoJoined = `hostname: gw, tags: [tag:fabric], nodeId: "1", replicas: [{number: 1, ready: true}, {number: 2, ` +
	`hostname: gw--2, nodeId: "2", ready: true}]`

func TestEachRouterReplicaHasItsOwnStateAndSharesTheServices(t *testing.T) {
	one := load(t, tailnet(), router("gw")).plan().Routers[0].Workload
	first := load(t, tailnet(), router("gw", "replicas: 3")).plan().Routers[0].Workload
	third := first.Replica(3)
	var names []string
	for _, object := range third.Objects() {
		names = append(names, object.GetName())
	}
	equal(t, "its objects", names,
		list("gw--3-state", "gw--3-join-key", "gw--3", "gw--3", "gw--3", "gw--3-envelope", "gw--3"))
	equal(t, "its node", list(third.Envelope.Node.Hostname, third.Envelope.Node.State.Secret),
		list("gw--3", "gw--3-state"))
	pod := third.StatefulSet.Spec.Template
	apart := pod.Spec.Affinity.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution[0].PodAffinityTerm
	for what, selector := range map[string]map[string]string{
		"DNS Service": first.DNSService.Spec.Selector,
		"budget":      first.Budget.Spec.Selector.MatchLabels,
		"spreading":   apart.LabelSelector.MatchLabels,
	} {
		matches := labels.SelectorFromSet(selector).Matches
		equal(t, "the "+what+" selects both",
			matches(labels.Set(pod.Labels)) && matches(labels.Set(first.StatefulSet.Spec.Template.Labels)), true)
	}
	equal(t, "Pods that a drain leaves", first.Budget.Spec.MinAvailable.IntValue(), 2)
	one.Envelope.Version = first.Envelope.Version
	one.Envelope.Leave = first.Envelope.Leave
	equal(t, "the first's envelope, but for how it leaves", first.Envelope, one.Envelope)
	equal(t, "the digest of the first's Pod", first.StatefulSet.Spec.Template.Annotations,
		one.StatefulSet.Spec.Template.Annotations)
}

func TestALongHostnameLeavesRoomForTheReplicasNumber(t *testing.T) {
	long := strings.Repeat("a", 59) + "-bcd"
	w := load(t, tailnet(), router("gw", "replicas: 2", "hostname: "+long)).plan().Routers[0].Workload
	equal(t, "hostnames", list(w.Envelope.Node.Hostname, w.Replica(2).Envelope.Node.Hostname),
		list(long, long[:59]+"--2"))
}

func TestAReplicasHostnameIsNeitherTakenNorGivenUp(t *testing.T) {
	namesake := egress("out", "hostname: gw--2")
	r := load(t, tailnet(), router("gw", "replicas: 3"), namesake).plan()
	w := r.Routers[0].Workload
	equal(t, "wanted", list(r.Egresses[0].Problem.Reason, w.Problem.Reason, w.Replica(2).Problem.Reason,
		w.Replica(3).Problem.Reason), list("", "", "HostnameConflict", ""))

	// It is held for as long as the replica is on record, even as a surplus one.
	r = load(t, tailnet(), namesake, router("gw", holds(twoJoined))).plan()
	equal(t, "held", list(r.Egresses[0].Problem.Reason, r.Routers[0].Problem.Reason), list("HostnameConflict", ""))
}

func TestEachRouterReplicaThatMayRunHasAnEnvelope(t *testing.T) {
	hostnames := map[string]string{}
	for ref, e := range load(t, tailnet(), router("gw", "replicas: 3"),
		egress("out", "hostname: gw--2")).plan().Envelopes() {
		if ref.Kind == v1alpha1.KindTailnetGateway {
			hostnames[ref.String()] = e.Node.Hostname
		}
	}
	equal(t, "hostnames", hostnames, map[string]string{"TailnetGateway/gw": "gw", "TailnetGateway/gw.3": "gw--3"})
}

func TestEveryReplicasNodeIsTheRouters(t *testing.T) {
	r := load(t, tailnet(), egress("out"), router("gw", "replicas: 2", takesTargets,
		`dns: {zone: ts.example.com, allowFrom: ["group:staff"]}`, holds(twoJoined))).
		synced(node(1, "gw", "tag:fabric", "+=10.9.0.1/32"), node(2, "gw--2", "tag:fabric", "+10.9.0.1/32")).plan()
	equal(t, "entries", entries(r, v1alpha1.KindTailnetGateway), list(
		"10.50.0.0/24 by [tag:fabric]", "10.9.0.1/32 by [tag:fabric]",
		"[group:staff] -> [100.64.0.1 100.64.0.2] [tcp:53 udp:53]"))
	equal(t, "approvals", approvals(r), list("2 [10.9.0.1/32]"))
}

func TestThePolicyKeepsToWhatARouterRuns(t *testing.T) {
	const runs = `hostname: gw, tags: [tag:gw], applied: {routes: [10.40.0.0/24, 192.0.2.53/32], dnsAddresses: ` +
		`[192.0.2.53]}`
	const changed = `, conditions: [{type: Ready, status: "False", reason: IdentityChanged, message: "", ` +
		`lastTransitionTime: "2030-01-01T00:00:00Z"}]`
	dns := func(address string) string {
		return `dns: {zone: ts.example.com, allowFrom: ["group:staff"], address: ` + address + `}`
	}
	running := list("10.40.0.0/24 by [tag:gw]", "192.0.2.53/32 by [tag:gw]",
		"[group:staff] -> [192.0.2.53] [tcp:53 udp:53]")
	for name, c := range map[string]struct {
		fields, want []string
	}{
		"suspended":        {list("suspend: true", dns("192.0.2.54"), holds(runs)), running},
		"identity changed": {list(dns("192.0.2.54"), holds(runs+changed)), running},
		"access withdrawn": {list("suspend: true", holds(runs)), running[:2]},
		"being updated": {list(dns("192.0.2.54"), holds(runs)),
			list(running[0], "10.50.0.0/24 by [tag:gw]", running[1], "192.0.2.54/32 by [tag:gw]",
				"[group:staff] -> [192.0.2.54 192.0.2.53] [tcp:53 udp:53]")},
	} {
		equal(t, name, entries(load(t, tailnet(), router("gw", c.fields...)).plan(), v1alpha1.KindTailnetGateway),
			c.want)
	}
	w := load(t, tailnet(), router("gw", dns("192.0.2.54"), holds(runs)))
	w.Routers[0].Spec.DNS.Address = "100.64.0.5"
	equal(t, "an envelope that is refused", entries(w.plan(), v1alpha1.KindTailnetGateway), running)
}
