package plan_test

import (
	"fmt"
	"testing"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/texts"
)

func TestThreeSitesAreServedNotAdvertisedAndInConflict(t *testing.T) {
	w := load(t, tailnet(), site("served", "10.1.0.0/24"), site("silent", "10.2.0.0/24"),
		site("mistyped", "10.3.0.0/24, 100.64.0.0/24"))
	ready := func() []string {
		var all []string
		for _, s := range w.plan().Sites {
			all = append(all, condition(s.Part, "Ready"))
		}
		return all
	}
	unobserved := list("Unknown/NotObserved", "Unknown/NotObserved", "False/RouteConflict")
	equal(t, "never observed", ready(), unobserved)

	r := w.synced(node(1, "router", "tag:fabric", "+=10.1.0.0/24", "+10.3.0.0/24")).plan()
	equal(t, "observed", ready(), list("True/Ready", "False/NotAdvertised", "False/RouteConflict"))
	equal(t, "the conflict", condition(r.Sites[2].Part, "RouteConflict"), "True/OverlapsReserved")
	equal(t, "a site adds approvers and never a grant", entries(r, v1alpha1.KindTailnetSite),
		list("10.1.0.0/24 by [tag:fabric]", "10.2.0.0/24 by [tag:fabric]"))
	equal(t, "approvals", r.Approvals, nil)
	equal(t, "routes", list(texts.Of(r.Sites[0].Advertised)[0], texts.Of(r.Sites[0].Approved)[0]),
		list("10.1.0.0/24", "10.1.0.0/24"))

	w.Headscale.Stale = true
	equal(t, "after a failed reading", ready(), unobserved)
	equal(t, "the render after a failed reading", w.plan().Policy.Document.Hash(), r.Policy.Document.Hash())
}

func TestSitePrefixesDoNotOverlap(t *testing.T) {
	holding := func(prefix string) string { return holds("prefixes: [" + prefix + "]") }
	for name, c := range map[string]struct{ sites, want, says []string }{
		"the same": {
			list(site("a", "10.1.0.0/24"), site("b", "10.1.0.0/24")),
			list("Accepted", "OverlapsSite"),
			list("TailnetSite/a", "team-a", "10.1.0.0/24"),
		},
		"inside": {
			list(site("a", "10.0.0.0/8"), site("b", "172.16.0.0/24, 10.1.2.3/32")),
			list("Accepted", "OverlapsSite"),
			list("10.1.2.3/32", "10.0.0.0/8"),
		},
		"around": {
			list(site("a", "10.1.2.3/32"), site("b", "10.0.0.0/8")),
			list("Accepted", "OverlapsSite"),
			list("10.1.2.3/32"),
		},
		"neighbours": {list(site("a", "10.1.0.0/24"), site("b", "10.1.1.0/24")), list("Accepted", "Accepted"), nil},
		"IPv6 in two spellings": {
			list(site("a", "'2001:DB8:0::/48'"), site("b", "'2001:db8:0:1::/64'")), list("Accepted", "OverlapsSite"),
			list("2001:db8::/48"),
		},
		"the same bits in two families": {
			list(site("a", "32.1.0.0/16"), site("b", "'2001::/16'")), list("Accepted", "Accepted"), nil,
		},
		"within one site": {list(site("a", "10.1.0.0/16, 10.1.2.0/24")), list("Accepted"), nil},
		"a reserved network": {
			list(site("a", "192.0.0.0/16")),
			list("OverlapsReserved"),
			list(`"cluster"`, "192.0.2.0/24", "192.0.0.0/16"),
		},
		"a reserved IPv6 network": {
			list(site("a", "'fd00:c:0:1::/64'")), list("OverlapsReserved"), list("fd00:c::/48"),
		},
		"the nodes' IPv6 range": {
			list(site("a", "'fd7a::/16'")), list("OverlapsReserved"), list("fd7a:115c:a1e0::/48"),
		},
		"a blocked site claims nothing": {
			list(site("a", "10.1.0.0/24, 192.0.2.0/24"), site("b", "10.1.0.0/24")),
			list("OverlapsReserved", "Accepted"),
			nil,
		},
		"an older site grows over a holder": {
			list(site("a", "10.0.0.0/8", holding("10.0.0.0/24")), site("b", "10.1.0.0/24", holding("10.1.0.0/24"))),
			list("OverlapsSite", "Accepted"), nil,
		},
		"a holder narrows": {
			list(site("a", "10.1.0.0/24"), site("b", "10.1.0.0/25", holding("10.1.0.0/24"))),
			list("OverlapsSite", "Accepted"),
			nil,
		},
		"a holder widens": {
			list(site("a", "10.1.0.0/24"), site("b", "10.1.0.0/23", holding("10.1.0.0/24"))),
			list("OverlapsSite", "Accepted"),
			nil,
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := load(t, append(list(tailnet()), c.sites...)...).plan()
			equal(t, "reasons", reasons(r), c.want)
			mentions(t, message(r.Sites[len(r.Sites)-1].Part, "RouteConflict"), c.says...)
			held := 0
			for _, s := range r.Sites {
				held += len(s.Prefixes)
				equal(t, "holds nothing", len(s.Prefixes) == 0, s.Withdrawn)
			}
			equal(t, "routes in the policy", len(entries(r, v1alpha1.KindTailnetSite)), held)
		})
	}
}

func TestASiteIsHeldAgainstTheRouters(t *testing.T) {
	const clean = "False/NoOverlap"
	for name, c := range map[string]struct {
		router headscale.Node
		want   []string
	}{
		"served": {
			node(1, "r", "tag:depot", "+=10.1.0.9/32"), list("True/Advertised", "True/Approved", clean, "True/Ready"),
		},
		"not approved": {
			node(1, "r", "tag:depot", "+10.1.0.9/32"),
			list("True/Advertised", "False/NotApproved", clean, "False/NotApproved"),
		},
		"approved but withdrawn": {
			node(1, "r", "tag:depot", "=10.1.0.9/32"),
			list("False/NotAdvertised", "False/NotAdvertised", clean, "False/NotAdvertised"),
		},
		"a /24 is not the /32": {
			node(1, "r", "tag:depot", "+=10.1.0.0/24"),
			list("False/NotAdvertised", "False/NotAdvertised", clean, "False/NotAdvertised"),
		},
		"a router of another tag": {
			node(1, "r", "tag:fabric", "+=10.1.0.9/32"),
			list("False/NotAdvertised", "False/NotAdvertised", "True/Unmanaged", "False/NotAdvertised"),
		},
		"an exit node": {
			node(1, "r", "+=0.0.0.0/0"),
			list("False/NotAdvertised", "False/NotAdvertised", clean, "False/NotAdvertised"),
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := load(t, tailnet(),
				site("depot", "10.1.0.9/32", "advertisedBy: {tags: [tag:depot]}")).synced(c.router).plan().Sites[0].Part
			equal(t, "conditions", list(condition(s, "Advertised"), condition(s, "Approved"),
				condition(s, "UnmanagedOverlap"), condition(s, "Ready")), c.want)
		})
	}
}

func TestAnUnmanagedOverlapIsNamedAndBlocksNothing(t *testing.T) {
	s := load(t, tailnet(), site("depot", "10.1.0.0/24")).synced(node(1, "r", "tag:fabric", "+=10.1.0.0/24"),
		node(2, "laptop", "+10.0.0.0/8")).plan().Sites[0].Part
	mentions(t, message(s, "UnmanagedOverlap"), "laptop", "10.0.0.0/8")
	equal(t, "Ready", condition(s, "Ready"), "True/Ready")
}

func approvals(r *plan.Result) []string {
	var all []string
	for _, approval := range r.Approvals {
		all = append(all, fmt.Sprint(approval.NodeID, " ", approval.Routes))
	}
	return all
}

func TestApprovalsAreOwedForExactlyWhatSitesList(t *testing.T) {
	nodes := []headscale.Node{
		node(2, "standby", "tag:fabric", "+10.1.0.0/24", "+10.2.0.0/24", "+10.1.0.0/25", "+10.7.0.0/24"),
		node(1, "primary", "tag:fabric", "+=10.1.0.0/24", "+10.2.0.0/24", "+=10.8.0.0/24"),
		node(3, "stranger", "tag:depot", "+10.1.0.0/24"),
	}
	w := load(t, tailnet(), site("a", "10.1.0.0/24"), site("b", "10.2.0.0/24"),
		site("blocked", "10.7.0.0/24, 10.2.0.0/16")).synced(nodes...)
	equal(t, "in Apply", approvals(w.plan()), list("1 [10.2.0.0/24]", "2 [10.1.0.0/24 10.2.0.0/24]"))

	w.Headscale.Stale = true
	equal(t, "from a stale list", approvals(w.plan()), nil)
	w.Headscale.Stale = false
	w.Headscale.ReadOnly = true
	equal(t, "in file mode", approvals(w.plan()), nil)
}

// The plan and the envelope each have a list of the nodes' ranges.
func TestSitesAndRoutersAreKeptOutOfTheSameRanges(t *testing.T) {
	for prefix, ofNodes := range map[string]bool{
		"100.63.255.255/32": false, "100.64.0.0/32": true, "100.127.255.255/32": true, "100.128.0.0/32": false,
		"fd7a:115c:a1df:ffff::/64": false,
		"fd7a:115c:a1e0::/64":      true,
		"fd7a:115c:a1e0:ffff::/64": true,
		"fd7a:115c:a1e1::/64":      false,
	} {
		w := load(t, tailnet(), site("s", "'"+prefix+"'"), router("gw"))
		w.Routers[0].Spec.Routes.LAN = list(prefix)
		r := w.plan()
		equal(t, prefix+" is refused", []bool{r.Sites[0].Withdrawn, r.Routers[0].Workload == nil},
			[]bool{ofNodes, ofNodes})
	}
}
