package plan_test

import (
	"testing"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/texts"
)

func TestARestoredHolderKeepsItsClaims(t *testing.T) {
	alias := exposes(web("web", "alias: true", "dnsLabel: shop"))
	for reason, documents := range map[string][]string{
		"TagConflict":      {ingress("a/rival", "tag: tag:ingress-holder"), ingress("b/holder")},
		"HostnameConflict": {ingress("a/rival", "hostname: ingress-holder"), ingress("b/holder")},
		"DNSNameConflict":  {ingress("a/rival", alias), ingress("b/holder", alias)},
	} {
		w := load(t, append(documents, tailnet())...).enroll(ingressRef("b/holder"), "tag:ingress-holder",
			"ingress-holder")
		equal(t, "the statuses", reasons(w.plan()), list(reason, "Accepted"))
		equal(t, "the status in the input", w.Ingresses[1].Status.Tailnet, "")

		w.Ingresses[1].Generation = 2
		equal(t, "the statuses if the spec may be another than the one that won", reasons(w.plan()),
			list("Accepted", reason))
	}
}

func TestARestoredReplicaKeepsItsHostname(t *testing.T) {
	w := load(t, tailnet(), ingress("a/rival", "hostname: ingress-holder--2"), ingress("b/holder", "replicas: 2"))
	holder := ingressRef("b/holder")
	w.enroll(holder, "tag:ingress-holder", "ingress-holder").enroll(holder.Nth(2), "tag:ingress-holder",
		"ingress-holder--2")
	equal(t, "the statuses", reasons(w.plan()), list("HostnameConflict", "Accepted"))
}

func TestARestoredEgressKeepsItsAlias(t *testing.T) {
	w := load(t, tailnet(), egress("rival", targets(target("a", "10.9.0.1", "db.example.com"))),
		egress("holder", targets(target("b", "10.9.0.2", "db.example.com"))))
	w.enroll(egressRef("holder"), "tag:egress-holder", "egress-holder")
	equal(t, "the statuses", reasons(w.plan()), list("DNSNameConflict", "Accepted"))
}

func TestARestoredIngressWithAMistakeKeepsItsNode(t *testing.T) {
	w := load(t, tailnet(), ingress("shop/db", `allowFrom: ["group:staff", "ann@"]`)).enroll(ingressRef("shop/db"),
		"tag:ingress-db", "ingress-db")
	in := w.plan().Ingresses[0]
	equal(t, "the reason", in.Status().Reason, "PolicyDenied")
	equal(t, "whether it is withdrawn", in.Withdrawn, false)
}

func TestTheReplicasOfARestoredRouterKeepTheirGrantsAndRoutes(t *testing.T) {
	w := load(t, tailnet(), egress("out"), router("gw", "replicas: 2", takesTargets, "tags: [tag:fabric]",
		`dns: {zone: ts.example.com, allowFrom: ["group:staff"]}`))
	for number := range int32(2) {
		w.ConfigMaps[plan.NamesOfReplica(w.Routers[0], number+1).Receipt] = map[string]string{}
	}
	rt := w.synced(node(1, "gw", "tag:fabric", "+=10.9.0.1/32"),
		node(2, "gw--2", "tag:fabric", "+=10.9.0.1/32")).plan().Routers[0]
	equal(t, "the addresses of its DNS", rt.DNSAddresses, addrs("100.64.0.1", "100.64.0.2"))
	// Taken for another subnet router, the second would have the router give up the egress's target.
	equal(t, "its routes", texts.Of(rt.Routes), list("10.9.0.1/32", "10.50.0.0/24"))
}
