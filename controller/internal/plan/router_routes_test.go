package plan_test

import (
	"slices"
	"testing"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/texts"
)

const takesTargets = "routes: {lan: [10.50.0.0/24], advertiseEgressTargets: true}"

func TestARouterAdvertisesNoEgressTargetUnlessAsked(t *testing.T) {
	w := load(t, tailnet(), router("gw"), egress("out")).synced()
	equal(t, "by default", texts.Of(w.plan().Routers[0].Routes), list("10.50.0.0/24"))
	w.Routers[0].Spec.Routes.AdvertiseEgressTargets = nil
	equal(t, "if absent", texts.Of(w.plan().Routers[0].Routes), list("10.50.0.0/24"))
}

func TestARouterAdvertisesOnlyTheEgressTargetsThatNothingElseCovers(t *testing.T) {
	for name, c := range map[string]struct {
		address string
		node    headscale.Node
		want    string
	}{
		"uncovered":                  {address: "10.9.0.1", want: "10.9.0.1/32"},
		"uncovered IPv6":             {address: "2001:db8::1", want: "2001:db8::1/128"},
		"in its lan":                 {address: "10.50.0.7"},
		"in a site":                  {address: "10.1.0.7"},
		"in a blocked site":          {address: "10.2.0.7", want: "10.2.0.7/32"},
		"reserved":                   {address: "192.0.2.7"},
		"a node's":                   {address: "100.64.0.7"},
		"a name":                     {address: "db.example.com"},
		"loopback":                   {address: "127.0.0.1"},
		"behind another router":      {address: "10.9.0.1", node: node(2, "r", "tag:depot", "+=10.9.0.0/24")},
		"behind a router of its tag": {address: "10.9.0.1", node: node(2, "r", "tag:fabric", "+10.9.0.0/24")},
		"behind a restarting router": {address: "10.9.0.1", node: node(2, "r", "tag:depot", "=10.9.0.0/24")},
		"behind an exit node":        {address: "10.9.0.1", node: node(2, "r", "+=0.0.0.0/0"), want: "10.9.0.1/32"},
		"behind a tenant's word": {
			address: "10.9.0.1",
			node:    node(2, "web", "tag:ingress-web", "+10.0.0.0/8"),
			want:    "10.9.0.1/32",
		},
		"advertised by itself before": {
			address: "10.9.0.1",
			node:    node(1, "gw", "tag:fabric", "+=10.9.0.1/32"),
			want:    "10.9.0.1/32",
		},
	} {
		t.Run(name, func(t *testing.T) {
			rt := load(t, tailnet(), router("gw", takesTargets),
				egress("out", targets(target("db", c.address))), ingress("shop/web"),
				site("depot", "10.1.0.0/24"), site("blocked", "10.2.0.0/24, 10.1.0.0/25"),
			).enroll(ingressRef("shop/web"), "tag:ingress-web", "ingress-web",
				"100.64.0.2").synced(c.node).plan().Routers[0]
			want := slices.DeleteFunc(list("10.50.0.0/24", c.want), func(route string) bool { return route == "" })
			equal(t, "routes", slices.Sorted(slices.Values(texts.Of(rt.Routes))), slices.Sorted(slices.Values(want)))
			equal(t, "the envelope's", rt.Workload.Envelope.Gateway.Routes, rt.Routes)
		})
	}
}

func TestOneRouterTakesTheEgressTargets(t *testing.T) {
	w := load(t, tailnet(), egress("out"),
		router("declines", "tags: [tag:a]", "routes: {lan: [10.51.0.0/24], advertiseEgressTargets: false}"),
		router("takes", "tags: [tag:b]", "routes: {lan: [10.52.0.0/24], advertiseEgressTargets: true}"),
		router("late", "tags: [tag:c]", "routes: {lan: [10.53.0.0/24], advertiseEgressTargets: true}"))
	equal(t, "provisional until nodes are seen", w.plan().Routers[1].Provisional, true)
	r := w.synced().plan()
	equal(t, "provisional", r.Routers[1].Provisional, false)
	equal(t, "entries", entries(r, v1alpha1.KindTailnetGateway), list(
		"10.51.0.0/24 by [tag:a]", "10.52.0.0/24 by [tag:b]", "10.53.0.0/24 by [tag:c]", "10.9.0.1/32 by [tag:b]"))
}

func TestARoutersRoutesAreApprovedAndItsDNSIsGranted(t *testing.T) {
	w := load(t, tailnet(), router("gw", "service: {loadBalancerIP: 192.0.2.130, tailnetLBCIDR: 192.0.2.128/28}",
		`dns: {zone: ts.example.com, address: 192.0.2.53, allowFrom: ["group:staff"]}`,
		holds(`hostname: gw, tags: [tag:fabric], nodeId: "1"`)))
	r := w.synced(node(1, "gw", "tag:fabric", "+10.50.0.0/24", "+10.99.0.0/24"), node(2, "gw", "tag:fabric")).plan()
	equal(t, "entries", entries(r, v1alpha1.KindTailnetGateway), list(
		"10.50.0.0/24 by [tag:fabric]", "192.0.2.128/28 by [tag:fabric]", "192.0.2.53/32 by [tag:fabric]",
		"[group:staff] -> [192.0.2.53 192.0.2.130 100.64.0.1] [tcp:53 udp:53]"))
	equal(t, "approvals", approvals(r), list("1 [10.50.0.0/24]"))

	w.Routers[0].Spec.DNS.AllowFrom = nil
	equal(t, "grants without dns.allowFrom", w.plan().Policy.Generated.Grants, 0)
}

func TestARouterGetsNoApproverForTheNodesOwnRange(t *testing.T) {
	w := load(t, tailnet(), router("gw"))
	w.Routers[0].Spec.DNS.Address = "100.64.0.5"
	r := w.plan()
	equal(t, "reasons", reasons(r), list("InvalidSpec"))
	equal(t, "entries", entries(r, v1alpha1.KindTailnetGateway), nil)
}

func TestASuspendedRouterIsInThePolicyOnlyOnceItWasCreated(t *testing.T) {
	r := load(t, tailnet(), router("gw", "suspend: true", "tags: [tag:gw]")).plan()
	if rt := r.Routers[0]; rt.Active || rt.Workload != nil || r.Policy.Document.Hash() != r.Policy.Base.Hash() {
		t.Errorf("a gateway that was never started comes to %+v and\n%s", rt, r.Policy.Document.Text())
	}
	r = load(t, tailnet(),
		router("gw", "suspend: true", "tags: [tag:gw]", holds("hostname: gw, tags: [tag:gw]"))).plan()
	equal(t, "suspended later", entries(r, v1alpha1.KindTailnetGateway), list("10.50.0.0/24 by [tag:gw]"))
}

func TestARoutersIdentityDoesNotFollowItsSpec(t *testing.T) {
	r := load(t, tailnet(),
		router("gw", "hostname: edited", "tags: [tag:edited]", holds("hostname: gw, tags: [tag:gw]"))).plan()
	equal(t, "identity", append(list(r.Routers[0].Hostname), r.Routers[0].Tags...), list("gw", "tag:gw"))
	equal(t, "entries", entries(r, v1alpha1.KindTailnetGateway), list("10.50.0.0/24 by [tag:gw]"))
	equal(t, "the new tag is declared", r.Policy.Document.DeclaresTag("tag:edited"), false)
}
