package plan_test

import (
	"strings"
	"testing"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

func TestTheRenderIsTheBaseAndWhatTheObjectsImply(t *testing.T) {
	const kept = `"ssh": [{"action": "accept", "src": ["group:admins"], "dst": ["tag:db"], "users": ["root"]}], ` +
		`"future": {"a": [2, 1]}`
	const own = `{"src": ["group:admins"], "dst": ["*"], "ip": ["22"]}`
	r := load(t, tailnet(),
		ingress("shop/web", `allowFrom: ["tag:ci", "group:staff"]`,
			exposes(web("a"), web("b", "dnsLabel: b"), l4("db", 5432))),
		egress("out"), site("depot", "10.1.0.0/24", "advertisedBy: {tags: [tag:depot]}"),
		router("gw", "tags: [tag:gw]", takesTargets,
			`dns: {zone: ts.example.com, address: 192.0.2.53, allowFrom: ["group:staff"]}`),
	).base(`{"groups": {"group:admins": ["root@"], "group:staff": ["ann@"]}, // people
		"TagOwners": {"tag:fabric": [], "tag:ci": [], "tag:depot": [], "tag:db": [], "tag:egress-out": ["ann@"]},
		"grants": [` + own + `,], ` + kept + `}`).plan()

	want := parse(t, `{"groups": {"group:admins": ["root@"], "group:staff": ["ann@"]},
		"tagOwners": {"tag:fabric": [], "tag:ci": [], "tag:depot": [], "tag:db": [], "tag:egress-out": ["ann@"],
			"tag:ingress-web": ["group:admins"], "tag:gw": ["group:admins"]},
		"grants": [`+own+`,
			{"src": ["group:staff", "tag:ci"], "dst": ["tag:ingress-web"], "ip": ["tcp:443", "tcp:5432"]},
			{"src": ["tag:egress-out"], "dst": ["10.9.0.1"], "ip": ["tcp:5432"]},
			{"src": ["group:staff"], "dst": ["192.0.2.53"], "ip": ["tcp:53", "udp:53"]}],
		"autoApprovers": {"routes": {"10.1.0.0/24": ["tag:depot"], "10.9.0.1/32": ["tag:fabric", "tag:gw"],
			"10.50.0.0/24": ["tag:gw"], "192.0.2.53/32": ["tag:gw"]}}, `+kept+`}`)
	equal(t, "the render", r.Policy.Document.Text(), want.Text())
	equal(t, "counts", r.Policy.Generated, v1alpha1.GeneratedPolicy{Tags: 3, Grants: 3, Routes: 4})
	equal(t, "the ConfigMap", list(r.RenderedConfigMap.Namespace, r.RenderedConfigMap.Name,
		r.RenderedConfigMap.Data["policy"]), list(system, "base-rendered", want.Text()))
}

func TestABadBaseFallsBackToTheLastAcceptedOne(t *testing.T) {
	for name, c := range map[string]struct {
		spoil        func(*world)
		reason, says string
	}{
		"no ConfigMap": {func(w *world) { delete(w.ConfigMaps, "base") }, "BaseMissing", system + "/base"},
		"no key": {
			func(w *world) { w.ConfigMaps["base"] = map[string]string{"acl": denyAll} }, "BaseMissing", "key policy",
		},
		"broken": {
			func(w *world) { w.base("{\n  \"grants\": [}\n") }, "BaseInvalid", "line 2, column 14",
		},
		"blank":                 {func(w *world) { w.base("") }, "BaseInvalid", "no policy"},
		"refused by Headscale":  {func(w *world) { w.BaseRejection = "unknown field" }, "BaseInvalid", "unknown field"},
		"no rules":              {func(w *world) { w.base(`{` + declarations + `}`) }, "PolicyEmpty", `"acls": []`},
		"rules that are absent": {func(w *world) { w.base(`{"acls": null}`) }, "PolicyEmpty", "neither"},
	} {
		t.Run(name, func(t *testing.T) {
			w := load(t, tailnet(), ingress("shop/stays"), ingress("shop/goes")).synced()
			c.spoil(w)
			r := w.plan()
			equal(t, "the Tailnet's status", r.Statuses()[0].Reason, c.reason)
			mentions(t, r.Policy.BaseProblem.Message, c.says)
			if r.Policy.Document != nil || r.RenderedConfigMap != nil {
				t.Error("there is a render with no base to render on")
			}
			equal(t, "a first key", r.Ingresses[0].Replicas[0].KeyProblem.Reason, "PolicyPending")

			w.AcceptedBase = parse(t, denyAll)
			w.Ingresses = w.Ingresses[:1]
			r = w.plan()
			equal(t, "with an accepted base", r.Policy.BaseProblem.Reason, c.reason)
			equal(t, "the one that stays is reached", admits(r, "group:staff", "tag:ingress-stays", 5432), true)
			equal(t, "the deleted one is reached", admits(r, "group:staff", "tag:ingress-goes", 5432), false)
		})
	}
}

func TestDeletingTheLastObjectLeavesDenyByDefault(t *testing.T) {
	for _, block := range list("grants", "acls") {
		w := load(t, tailnet(), ingress("shop/web")).base(`{` + declarations + `, "` + block + `": []}`).synced()
		w.Ingresses = nil
		r := w.plan()
		if r.Policy.Document.Open() || admits(r, "group:staff", "tag:ingress-web", 5432) ||
			r.Policy.Document.DeclaresTag("tag:ingress-web") {
			t.Errorf("with empty %s, the render is\n%s", block, r.Policy.Document.Text())
		}
	}
}

func TestATagThatTheBaseStillMentionsStaysDeclared(t *testing.T) {
	w := load(t, tailnet(), ingress("shop/web"), egress("out"),
		router("gw", "tags: [tag:gw]")).base(`{` + declarations + `,
		"acls": [{"action": "accept", "src": ["tag:egress-out", "tag:gw", "tag:typo"],
		"dst": ["tag:ingress-web:443"]}]}`).synced()
	w.Ingresses = nil
	w.Egresses = nil
	w.Routers = nil
	r := w.plan()
	equal(t, "undeclared", r.Policy.Document.UndeclaredTags(), list("tag:typo"))
	equal(t, "the deleted ingress's grant is left", admits(r, "group:staff", "tag:ingress-web", 5432), false)
}

func TestWhatThePolicyDoesNotDeclareIsLeftOutAndReported(t *testing.T) {
	r := load(t,
		tailnet(strings.NewReplacer(`["group:admins"]`, `["group:admins", "group:gone"]`, "tag:c?",
			"tag:*").Replace(inApply)),
		ingress("shop/a", `allowFrom: ["group:staff", "group:typo"]`),
		ingress("shop/b", `allowFrom: ["tag:typo"]`),
		ingress("shop/c", `allowFrom: ["tag:egress-out", "tag:ingress-a"]`),
		egress("out"), site("depot", "10.1.0.0/24", "advertisedBy: {tags: [tag:depot, tag:typo]}"),
		router("gw", `dns: {zone: ts.example.com, address: 192.0.2.53, allowFrom: ["group:typo"]}`),
	).synced().plan()
	equal(t, "reasons", reasons(r), list("SourceGroupUnknown", "SourceTagUnknown", "Accepted", "Accepted",
		"SourceTagUnknown", "SourceGroupUnknown"))
	mentions(t, message(r.Ingresses[0].Part, "PolicyGranted"), "group:typo", "spec.allowFrom")
	mentions(t, r.Policy.Warning, "group:gone")
	equal(t, "grants", entries(r, v1alpha1.KindTailnetIngress), list(
		"[group:staff] -> [tag:ingress-a] [tcp:5432]", "[tag:egress-out tag:ingress-a] -> [tag:ingress-c] [tcp:5432]"))
	equal(t, "routes", entries(r, v1alpha1.KindTailnetSite), list("10.1.0.0/24 by [tag:depot]"))
	if text := r.Policy.Document.Text(); strings.Contains(text, "typo") || strings.Contains(text, "gone") {
		t.Errorf("Headscale would refuse\n%s", text)
	}
}

func TestAnObjectThatHeadscaleRejectsIsLeftOutAndTheOthersApply(t *testing.T) {
	w := load(t, tailnet(), ingress("shop/bad"), ingress("shop/good"))
	w.Rejections = map[plan.Ref]string{ingressRef("shop/bad"): "a test fails"}
	r := w.synced().plan()
	equal(t, "reasons", reasons(r), list("PolicyRejected", "Accepted"))
	mentions(t, r.Ingresses[0].PolicyProblem.Message, "a test fails")
	equal(t, "it is in the render", strings.Contains(r.Policy.Document.Text(), "ingress-bad"), false)
	equal(t, "keys", list(r.Ingresses[0].Replicas[0].KeyProblem.Reason, r.Ingresses[1].Replicas[0].KeyProblem.Reason),
		list("TagUnknown", ""))
}

func TestOnlyTheOldestTailnetInApplyWritesAServer(t *testing.T) {
	for name, c := range map[string]struct {
		tailnets []string
		want     string
	}{
		"alone":       {list(tailnet()), ""},
		"a dry run":   {list(tailnet(inDryRun)), "DryRun"},
		"the older":   {list(tailnet(), tailnetNamed("other")), ""},
		"the younger": {list(tailnetNamed("other"), tailnet()), "NotPolicyWriter"},
		"another spelling": {
			list(tailnetNamed("other", "server: https://HS.example.com.:443/"), tailnet()), "NotPolicyWriter",
		},
		"the same API": {
			list(tailnetNamed("other", "server: https://b.example.com", "apiUrl: https://hs.example.com"), tailnet()),
			"NotPolicyWriter",
		},
		"another server": {
			list(tailnetNamed("other", "server: https://hs.example.com:8443"), tailnet()), "",
		},
		"the older is in a dry run": {list(tailnetNamed("other", inDryRun), tailnet()), ""},
	} {
		t.Run(name, func(t *testing.T) {
			r := load(t, append(c.tailnets, ingress("shop/web"), site("depot", "10.1.0.0/24"))...).synced(node(1, "r",
				"tag:fabric", "+10.1.0.0/24")).plan()
			equal(t, "WriteProblem", r.Policy.WriteProblem.Reason, c.want)
			equal(t, "the Tailnet is accepted", r.Statuses()[0].Accepted, c.want != "NotPolicyWriter")
			equal(t, "enforced", r.Ingresses[0].PolicyEnforced, c.want == "")
			equal(t, "approves routes", len(r.Approvals) > 0, c.want == "")
		})
	}
}

func TestRoutesInTheBaseInSitesOrInBothGiveOneHash(t *testing.T) {
	withRoutes := func(routes string) string {
		return `{` + declarations + `, "grants": [], "AutoApprovers": {"routes": {` + routes + `}}}`
	}
	const first, second = `"10.1.0.0/24": ["tag:fabric"], `, `"2001:DB8:0::/64": ["tag:fabric", "tag:depot"], ` +
		`// the depot` + "\r\n"
	a := site("a", "10.1.0.0/24")
	b := site("b", "'2001:db8::/64'", "advertisedBy: {tags: [tag:depot, tag:fabric]}")
	want := parse(t, withRoutes(first+second)).Hash()
	for name, w := range map[string]*world{
		"in the base": load(t, tailnet()).base(withRoutes(second + first)),
		"in both":     load(t, tailnet(), a, b).base(withRoutes(first + second)),
		"half moved":  load(t, tailnet(), a).base(withRoutes(second)),
		"in sites":    load(t, tailnet(), b, a),
	} {
		equal(t, name, w.plan().Policy.Document.Hash(), want)
	}
}
