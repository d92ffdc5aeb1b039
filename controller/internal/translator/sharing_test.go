package translator_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/manifest"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/translator"
	"github.com/tailmoor/tailmoor/envelope"
)

const admins = `tsunaro.io/allow-from: "group:admins"`

// named returns an Ingress of our class, whose name may start with a namespace.
func named(name, annotations string, list ...string) string {
	if namespace, own, found := strings.Cut(name, "/"); found {
		name = own + ", namespace: " + namespace
	}
	return ingress(name, annotations, "ingressClassName: ours, "+rules(list...))
}

func planOf(objects []manifest.Object) (translator.Result, map[plan.Ref]*plan.Ingress) {
	translated := translator.Translate(objects, translator.Options{})
	in := translated.PlanInput(objects, plan.Settings{Namespace: "tailnet-system", AgentImage: "agent"})
	in.TailnetName = "corp"
	planned := map[plan.Ref]*plan.Ingress{}
	for _, ingress := range plan.Plan(in, plan.Observed{}, time.Now()).Ingresses {
		planned[ingress.Ref] = ingress
	}
	return translated, planned
}

func envelopeOf(t *testing.T, planned map[plan.Ref]*plan.Ingress, namespace, name string) envelope.Envelope {
	t.Helper()
	in := planned[plan.Ref{Kind: v1alpha1.KindTailnetIngress, Namespace: namespace, Name: name}]
	if in == nil || in.Workload() == nil {
		t.Fatalf("%s/%s has no workload: %+v", namespace, name, in)
	}
	return in.Workload().Envelope
}

// admitted lists each route on port 443 with who may use it.
func admitted(e envelope.Envelope) string {
	var all []string
	for _, route := range e.Routes {
		if route.Listeners[0] == plan.ListenerHTTPS {
			all = append(all, fmt.Sprint(short(route.Hosts[0]), route.Match.Path, " ", route.Access.Allow))
		}
	}
	return strings.Join(all, ", ")
}

func TestIngressesOfOneNamespaceShareAHostAndKeepTheirOwnLists(t *testing.T) {
	t.Parallel()
	site := named("site", staff, whole(web))
	for name, c := range map[string]struct{ annotations, want string }{
		"a list of its own": {admins, "web/admin [group:admins], web/ [group:staff]"},
		// Or its requests would fall to the other Ingress.
		"a mistake in that list": {`tsunaro.io/allow_from: "group:admins"`, "web/admin [], web/ [group:staff]"},
		"another's guard": {
			admins + ", nginx.ingress.kubernetes.io/auth-type: basic", "web/admin [], web/ [group:staff]",
		},
	} {
		admin := named("admin", c.annotations, rule(web, "Prefix /admin app:80"))
		_, planned := planOf(slices.Concat(surroundings(t), read(t, site, admin)))
		if got := admitted(envelopeOf(t, planned, "shop", "site")); got != c.want || len(planned) != 1 {
			t.Errorf("with %s, %d nodes admit %q, want %q", name, len(planned), got, c.want)
		}
	}
}

func TestTheOlderIngressKeepsAPathThatBothHave(t *testing.T) {
	t.Parallel()
	all := translate(slices.Concat(surroundings(t),
		read(t, named("site", staff, whole(web)), named("copy", admins, rule(web, "Prefix / other:80")))))
	expect(t, all[0], "web app:80", "")
	expect(t, all[1], "web app:80", "NotExpressible: go to the Ingress shop/site")
}

func TestAHostStaysOnItsNodeAndNodesNeverMerge(t *testing.T) {
	t.Parallel()
	const api = "api.shop.ts.example"
	first := translate(slices.Concat(surroundings(t),
		read(t, named("a", staff, whole(web)), named("b", staff, whole(api)))))
	stored := []manifest.Object{first[0].Generated, first[1].Generated}
	both := named("a", staff, whole(web), rule(api, "Prefix /a a:1"))
	all := translate(slices.Concat(surroundings(t), stored, read(t, both, named("b", staff, whole(api)))))
	expect(t, all[1], "api app:80, prefix /a a:1", "")
	if len(all[0].Nodes) != 2 {
		t.Errorf("the Ingress with both hosts is on %v", all[0].Nodes)
	}
}

func TestANodeLastsWhileAnIngressUsesIt(t *testing.T) {
	t.Parallel()
	sources := read(t, named("site", staff, whole(web)), named("admin", admins, rule(web, "Prefix /admin app:80")))
	sources[0].SetUID("1")
	sources[1].SetUID("2")
	node := translate(slices.Concat(surroundings(t), sources))[0].Generated
	inCluster := func(objects ...manifest.Object) translator.Node {
		objects = append(surroundings(t), objects...)
		return translator.Translate(objects, translator.Options{WholeCluster: true}).Nodes[0]
	}
	left := inCluster(node, sources[1]).Wanted
	if left == nil || left.Name != "site" || !slices.Equal(left.Spec.AllowFrom, []string{"group:admins"}) ||
		len(left.OwnerReferences) != 1 {
		t.Fatalf("without its first Ingress the node is %+v", left)
	}
	if last := inCluster(left).Wanted; last != nil {
		t.Errorf("without any Ingress the node is %+v", last)
	}
}

func TestANameBelongsToOneNamespace(t *testing.T) {
	t.Parallel()
	translated, planned := planOf(slices.Concat(surroundings(t), read(t,
		named("bank/app", staff, whole("app.own.example")),
		named("shop/any", staff, whole("*.own.example"), rule("app.own.example", "Prefix /login app:80")))))
	wildcard := envelopeOf(t, planned, "shop", "any")
	if got := admitted(wildcard); got != "*.own/ [group:staff]" ||
		!slices.Equal(wildcard.ExcludedHosts, []string{"app.own.example"}) {
		t.Errorf("the wildcard's node has %q, and leaves out %q", got, wildcard.ExcludedHosts)
	}
	if got := admitted(envelopeOf(t, planned, "bank", "app")); got != "app.own/ [group:staff]" {
		t.Errorf("the holder's node has %q", got)
	}
	status := translated.Sources[1].StatusIn(planned)
	if status.Reason != v1alpha1.ReasonDNSNameConflict || !strings.Contains(status.Message, "Ingress/bank/app") {
		t.Errorf("the loser is told %+v", status)
	}
}

func TestNoTenantOfASharedDomainCanFillTheNode(t *testing.T) {
	t.Parallel()
	const host = "www.all.example"
	var paths []string
	for i := range 250 {
		paths = append(paths, fmt.Sprintf("Prefix /big/%d/%s app:80", i, strings.Repeat("a", 100)))
	}
	translated, planned := planOf(slices.Concat(surroundings(t), read(t,
		named("shop/site", staff, whole(host)),
		named("big/old", admins, rule(host, "Prefix /old app:80")),
		named("big/new", admins, rule(host, paths...)),
		named("bank/late", admins, rule(host, "Prefix /bank app:80")))))
	for i, want := range []string{"Accepted", "Accepted", v1alpha1.ReasonNoRoom, "Accepted"} {
		if status := translated.Sources[i].StatusIn(planned); status.Reason != want {
			t.Errorf("%+v, want %s", status, want)
		}
	}
	got := admitted(envelopeOf(t, planned, "shop", "site"))
	for _, want := range []string{"all/old [group:admins]", "all/bank [group:admins]", "all/ [group:staff]"} {
		if !strings.Contains(got, want) || len(planned) != 1 {
			t.Errorf("%d nodes lack %q", len(planned), want)
		}
	}
}

func TestTheSecretOfAnAliasNeedNotCoverItsLongName(t *testing.T) {
	t.Parallel()
	source := ours(staff, rules(whole("web.ts.example"))+", tls: [{hosts: [web.ts.example], secretName: a}]")
	_, planned := planOf(slices.Concat(surroundings(t), read(t, source)))
	e := envelopeOf(t, planned, "shop", "site")
	if len(e.Certificates) != 1 || !slices.Equal(e.Certificates[0].Hosts, []string{"web.ts.example"}) ||
		admitted(e) != "web/ [group:staff], web.ts/ [group:staff]" {
		t.Errorf("the certificates are %+v, and the routes %q", e.Certificates, admitted(e))
	}
}

func TestAnIngressThatChangesItsTailnetLeavesASharedNodeBehind(t *testing.T) {
	t.Parallel()
	around := append(surroundings(t),
		read(t, tailnet("lab"), strings.Replace(class("lab", translator.Class, ""), "name: corp", "name: lab", 1))...)
	withUIDs := func(first string) []manifest.Object {
		sources := read(t, first, named("admin", admins, rule(web, "Prefix /admin app:80")))
		sources[0].SetUID("1")
		sources[1].SetUID("2")
		return sources
	}
	node := translate(slices.Concat(around, withUIDs(named("site", staff, whole(web)))))[0].Generated
	moved := func(annotations string) []outcome {
		sources := withUIDs(ingress("site", annotations, "ingressClassName: lab, "+rules(whole(web))))
		return translate(append(slices.Concat(around, sources), node))
	}
	all := moved(staff)
	expect(t, all[0], "", "NameTaken: keep the TailnetIngress site")
	expect(t, all[1], "web 404, prefix /admin app:80", "")
	all = moved(staff + ", tsunaro.io/name: moved")
	expect(t, all[0], "web app:80", "")
	if stayed := all[1].Generated; stayed.Name != "site" || stayed.Spec.TailnetRef.Name != "corp" {
		t.Errorf("the other Ingress is on %+v", stayed)
	}
}
