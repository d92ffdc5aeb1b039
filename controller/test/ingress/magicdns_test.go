package ingress_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/tailmoor/tailmoor/controller/test/fixture"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

const (
	magicDNS     = `magicDNSDomain: ` + tailnet.BaseDomain
	onlyMagicDNS = `dns: {ingressNameTemplate: null, ingressAliasTemplate: null, ` + magicDNS + `}`
	nodeName     = "$W-web." + tailnet.BaseDomain
)

func TestAMagicDNSNameIsSignedOnlyWhileHeadscaleGivesItToTheNode(t *testing.T) {
	w := parallel(t, onlyMagicDNS)
	web := w.declare("web", noAgent, plaintext)
	w.Condition(web, "TLSReady=False/TLSCertificatePending")
	root := w.root(1, tailnet.BaseDomain)
	w.look(web)
	w.awaitVouching(root, web, nodeName, false)

	// The tenant joins with the ingress's key, under the name of their choice.
	key := read(w, web.WorkloadName()+"-key", &corev1.Secret{})
	options := tailnet.DeviceOptions{AuthKey: string(slices.Collect(maps.Values(key.Data))[0]), Hostname: "payroll"}
	_, err := w.Headscale.Register(t.Context(), options)
	w.Must(err)
	w.Says(web, "TLSReady=False/NodeRenamed", `"payroll"`)
	equal(w, "the files", len(read(w, web.FilesSecretName(), &corev1.Secret{}).Data), 0)

	id := w.Nodes()[0].ID
	w.Must(w.Headscale.RenameNode(t.Context(), id, w.expand("$W-web")))
	w.awaitVouching(root, web, nodeName, true)

	lift := w.Headscale.Inject(tailnet.Fault{})
	w.Condition(w.Tailnet(), "ApiReachable=False")
	w.look(web)
	w.Must(w.vouches(root, web, nodeName))
	lift()

	w.Must(w.Headscale.RenameNode(t.Context(), id, "payroll"))
	w.Until("the leaf has gone", func() bool { return len(read(w, web.FilesSecretName(), &corev1.Secret{}).Data) == 0 })
}

func TestMagicDNSAddsNamesAndRestartsNothing(t *testing.T) {
	w := parallel(t, "")
	web := w.serve("web", "replicas: 2, ", plaintext)
	own := w.serve("own", ownTLS, plaintext)

	w.Patch(w.Tailnet(), `dns: {`+magicDNS+`}`)
	root := w.root(1, tailnet.BaseDomain, fixture.Zone)
	second := "$W-web--2." + tailnet.BaseDomain
	w.awaitVouching(root, web, nodeName, true)
	w.awaitVouching(root, web, second, true)
	w.Ready(web, own)
	equal(w, "the names", w.status(web).Hosts, []string{w.expand(second), w.expand(nodeName), w.expand(ownHost)})
	equal(w, "the names that an own certificate has to cover", w.status(own).Hosts,
		[]string{w.expand("own.$W." + fixture.Zone)})
	equal(w, "the hosts file has them", strings.Contains(w.ConfigMapEntry(w.Name+"-hosts", "hosts"), ".test"), false)

	// A name that nobody asked for is simply given up.
	w.Must(w.Headscale.RenameNode(t.Context(), w.status(web).NodeID, "other"))
	w.awaitVouching(root, web, nodeName, false)
	w.Until("the name is not listed", func() bool { return len(w.status(web).Hosts) == 2 })
	w.Ready(web)
	w.started(web, 1)
	w.started(own, 1)
}

func TestAReplicaThatCannotJoinLeavesTheOthersReady(t *testing.T) {
	w := parallel(t, onlyMagicDNS)
	web := w.serve("web", plaintext)

	lift := w.Headscale.Inject(tailnet.Fault{})
	defer lift()
	w.Condition(w.Tailnet(), "ApiReachable=False")
	w.Patch(web, `replicas: 2`)
	w.Until("the first replica is ready", func() bool { return w.status(web).ReadyReplicas == "1/2" })
	w.Condition(web, "TLSReady=True")
}

func TestAnIngressAsksForItsMagicDNSName(t *testing.T) {
	w := parallel(t, `dns: {`+magicDNS+`, domains: [{name: `+tailnet.BaseDomain+`, namespaces: ["*"]}]}`)
	w.Apply(ingressClass)
	w.appService()
	publish := func(hosts ...string) {
		var rules []string
		for _, host := range hosts {
			rules = append(rules, "{host: '"+host+"'}")
		}
		w.Apply(`{apiVersion: networking.k8s.io/v1, kind: Ingress,
  metadata: {name: web, namespace: $W, annotations: {` + allowStaff + `}},
  spec: {ingressClassName: $W, defaultBackend: {service: {name: app, port: {name: http}}},
    rules: [` + strings.Join(rules, ", ") + `]}}`)
	}
	const wiki, laptop = "wiki." + tailnet.BaseDomain, "laptop." + tailnet.BaseDomain
	web := w.Ingress("web")
	publish(wiki)
	w.Ready(web)
	root := w.root(1, tailnet.BaseDomain, fixture.Zone)
	w.Must(w.vouches(root, web, wiki))
	node := w.node(web)
	equal(w, "the node's name", node.GivenName, "wiki")

	// Not even a domain gives the names of other nodes.
	publish(wiki, laptop, ownHost)
	w.told("Ingress", "HostOutsideTemplates", "this node is only "+wiki)
	w.awaitVouching(root, web, ownHost, true)
	equal(w, "the number of files", len(read(w, web.FilesSecretName(), &corev1.Secret{}).Data), 4)

	publish("wiki.tailnet.typo", "*."+tailnet.BaseDomain)
	w.told("Ingress", "HostOutsideTemplates", "the host *."+tailnet.BaseDomain+" is not published")
	w.look(web)
	equal(w, "the node after a typing error", w.node(web).ID+w.node(web).GivenName, node.ID+"wiki")
	w.started(web, 1)
}
