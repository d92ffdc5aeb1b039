package plan_test

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/envelope"
)

var users = []headscale.User{
	{ID: 1, Name: "root"},
	{ID: 2, Name: "ann"},
	{ID: 3, Name: "sam", Email: "sam@one.example"},
	{ID: 4, Name: "sam", Email: "o'brien@example.com", ProviderID: "https://sso.example.com/1234"},
}

// withUsers adds the users to what was seen of Headscale.
func (w *world) withUsers() *world {
	w.Headscale.Users = users
	return w
}

// accessOf returns the access of each target in an ingress's first envelope, with a shared list written out.
func accessOf(in *plan.Ingress) map[string]envelope.Access {
	e := in.Workload().Envelope
	all := map[string]envelope.Access{}
	for _, route := range e.Routes {
		access := *route.Access
		for _, set := range e.Callers {
			if len(set.Includes) > 0 && slices.Equal(access.Allow, list(set.Name)) {
				access.Allow = set.Includes
			}
		}
		all[route.ID] = access
	}
	return all
}

func allow(names ...string) envelope.Access { return envelope.Access{Allow: names} }

func policyWith(grants string) string { return `{` + declarations + `, "grants": [` + grants + `]}` }

func TestSourcesAreResolvedAsHeadscaleWould(t *testing.T) {
	const live = `{"groups": {"group:staff": ["ann@", "new@"], "group:sams": ["sam@", "root@"]},
		"hosts": {"office": "10.1.0.0/24"}}`
	prefixes := func(texts ...string) (all []netip.Prefix) {
		for _, text := range texts {
			all = append(all, netip.MustParsePrefix(text))
		}
		return all
	}
	for source, c := range map[string]struct {
		want       envelope.Callers
		unresolved string
	}{
		"ann@":                          {want: envelope.Callers{Users: []uint64{2}}},
		"sam@one.example":               {want: envelope.Callers{Users: []uint64{3}}},
		"o'brien@example.com":           {want: envelope.Callers{Users: []uint64{4}}},
		"https://sso.example.com/1234@": {want: envelope.Callers{Users: []uint64{4}}},
		"group:staff":                   {want: envelope.Callers{Users: []uint64{2}}},
		"tag:ci":                        {want: envelope.Callers{Tags: list("tag:ci")}},
		"autogroup:member":              {want: envelope.Callers{AnyUser: true}},
		"autogroup:tagged":              {want: envelope.Callers{AnyTag: true}},
		"*":                             {want: envelope.Callers{Prefixes: prefixes("0.0.0.0/0", "::/0")}},
		"office":                        {want: envelope.Callers{Prefixes: prefixes("10.1.0.0/24")}},
		"100.64.0.9":                    {want: envelope.Callers{Prefixes: prefixes("100.64.0.9/32")}},
		"sam@":                          {unresolved: "[3 4]"},
		"group:sams":                    {want: envelope.Callers{Users: []uint64{1}}, unresolved: "its member sam@"},
		"zed@":                          {unresolved: "no user"},
		"group:typo":                    {unresolved: "does not declare"},
		"autogroup:admin":               {unresolved: "autogroup"},
	} {
		t.Run(source, func(t *testing.T) {
			w := load(t, tailnet(policyOff), ingress("shop/web", fmt.Sprintf("allowFrom: [%q]", source)))
			in := w.see(t, live).withUsers().plan().Ingresses[0]
			c.want.Name = source
			equal(t, "callers", in.Workload().Envelope.Callers, []envelope.Callers{c.want})
			equal(t, "access", accessOf(in)["db"], allow(source))
			if c.unresolved == "" {
				equal(t, "condition", condition(in.Part, "AccessEnforced"), "True/Restricted")
				return
			}
			equal(t, "condition", condition(in.Part, "AccessEnforced"), "True/SourceUnresolved")
			mentions(t, message(in.Part, "AccessEnforced"), source, c.unresolved)
		})
	}
}

func TestGroupsComeFromTheBaseOnlyInApply(t *testing.T) {
	for mode, want := range map[string]uint64{inApply: 2, inDryRun: 1, policyOff: 1} {
		w := load(t, tailnet(mode), ingress("shop/web")).see(t, `{"groups": {"group:staff": ["root@"]}}`).withUsers()
		equal(t, mode, w.plan().Ingresses[0].Workload().Envelope.Callers[0].Users, []uint64{want})
	}
}

func TestEachWayInOpensOnlyItsOwnPortsAndHosts(t *testing.T) {
	end := planned.Add(time.Hour).UTC().Format(time.RFC3339)
	grant := func(name, source, expiry string) string {
		return document("TailnetGrant", name, inCorp, "sources: ["+source+"]", "target: {tag: tag:ingress-web}",
			"ports: [5432]", "expiresAt: "+expiry)
	}
	for _, mode := range list(inApply, inDryRun) {
		w := load(t, tailnet(mode),
			ingress("shop/web", exposes(web("main"), web("api", "dnsLabel: api"),
				web("admin", "dnsLabel: admin", "allowFrom: [group:admins]"), l4("db", 5432))),
			egress("api", targets("{name: api, address: api.shop.ts.example.com, port: 443}")),
			egress("node", targets("{name: node, address: ingress-web, port: 443}")),
			grant("oncall", "sam@one.example", end), grant("over", "root@", planned.UTC().Format(time.RFC3339)),
		).base(policyWith(`{"src": ["tag:ci"], "dst": ["tag:ingress-web"], "ip": ["tcp:5432"]},
			{"src": ["tag:db"], "dst": ["tag:ingress-web"], "ip": ["udp:443"]},
			{"src": ["autogroup:member"], "dst": ["*", "autogroup:tagged", "100.64.0.0/10"], "ip": ["*"]}`))
		in := w.see(t,
			policyWith(
				`{"src": ["tag:depot"], "dst": ["tag:ingress-web"], "ip": ["*"]}`)).withUsers().plan().Ingresses[0]
		equal(t, "access", accessOf(in), map[string]envelope.Access{
			"main":  allow("group:staff", "tag:egress-node by TailnetEgress/"+system+"/node"),
			"api":   allow("group:staff", "tag:egress-api by TailnetEgress/"+system+"/api"),
			"admin": {Allow: list("group:staff"), RestrictedTo: list("group:admins")},
			"db": allow("group:staff", "sam@one.example until "+end+" by TailnetGrant/oncall",
				"tag:ci by the base policy"),
		})
		set := in.Workload().Envelope.Callers[2]
		equal(t, "the grant's callers", fmt.Sprint(set.Users, set.Until.Format(time.RFC3339)),
			fmt.Sprint([]uint64{3}, end))
	}
}

func TestWithoutAReadingTheLastAnswerStandsAndRemovalsApply(t *testing.T) {
	w := load(t, tailnet(policyOff), ingress("shop/web", `allowFrom: ["group:staff", "root@"]`))
	last := w.see(t, denyAll).withUsers().plan().Ingresses[0].Workload().Envelope.Callers
	w.Headscale = nil
	w.Callers = map[plan.Ref][]envelope.Callers{ingressRef("shop/web"): last}
	equal(t, "unchanged", w.plan().Ingresses[0].Workload().Envelope.Callers, last)

	w.Ingresses[0].Spec.AllowFrom = list("group:staff", "sam@one.example")
	equal(t, "edited", w.plan().Ingresses[0].Workload().Envelope.Callers,
		[]envelope.Callers{{Name: "group:staff", Users: []uint64{2}}, {Name: "sam@one.example"}})
}

func TestTheAllowlistHoldsWithoutABase(t *testing.T) {
	w := load(t, tailnet(`policy: {ingressSourceAllowlist: ["group:*"]}`),
		ingress("shop/web", `allowFrom: ["group:staff", "*"]`, holds("tag: tag:ingress-web")),
		ingress("shop/new", `allowFrom: ["autogroup:member"]`))
	r := w.see(t, `{}`).plan()
	equal(t, "reasons", reasons(r), list("PolicyDenied", "PolicyDenied"))
	equal(t, "access", accessOf(r.Ingresses[0])["db"], allow("group:staff"))
	withdrawnWhole(t, r, &r.Ingresses[1].Agent)
}

func TestASuspendedIngressAdmitsNobodyAndRestartsNothing(t *testing.T) {
	w := load(t, tailnet(), ingress("shop/web", exposes(web("a"), l4("db", 5432)))).synced().withUsers()
	before := w.plan().Ingresses[0]
	w.Ingresses[0].Spec.Suspend = true
	in := w.plan().Ingresses[0]
	equal(t, "access", accessOf(in), map[string]envelope.Access{"a": {}, "db": {}})
	equal(t, "the Pod", in.Workload().Deployment.Spec.Template, before.Workload().Deployment.Spec.Template)
	equal(t, "names", in.Names, before.Names)
}

func TestAnEarlierEnvelopeAdmitsNobodyToWhatLeftTheSpec(t *testing.T) {
	w := load(t, tailnet(), ingress("shop/web", exposes(l4("a", 1), l4("b", 2), l4("c", 3))))
	earlier := w.plan().Ingresses[0].Workload().Envelope
	w = load(t, tailnet(), ingress("shop/web", `allowFrom: ["tag:ci"]`, exposes(l4("a", 1), l4("b", 9))))
	var got []envelope.Access
	for _, route := range w.plan().Ingresses[0].Access.Guard(earlier).Routes {
		got = append(got, *route.Access)
	}
	equal(t, "access", got, []envelope.Access{allow("tag:ci"), {}, {}})
}
