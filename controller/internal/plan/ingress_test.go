package plan_test

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/envelope"
)

func TestTemplatesNameAnIngress(t *testing.T) {
	const zone = ".ts.example.com"
	for name, c := range map[string]struct {
		tailnet, ingress       []string
		tag, hostname, dnsName string
		names                  []string
	}{
		"defaults": {nil, nil, "tag:ingress-web", "ingress-web", "web.shop" + zone, list("web.shop" + zone)},
		"with the namespace": {
			list("ingressTagTemplate: tag:{namespace}.{name}", `ingressHostnameTemplate: "{name}-{namespace}"`,
				"dns: {}"), nil,
			"tag:shop.web", "web-shop", "", nil,
		},
		"its own tag and hostname": {
			list("dns: {}"), list("tag: tag:ingress-store", "hostname: store"), "tag:ingress-store", "store", "", nil,
		},
		"an alias": {
			nil, list(exposes(web("a", "alias: true"))),
			"tag:ingress-web", "ingress-web", "web.shop" + zone, list("web.shop"+zone, "web"+zone),
		},
		"labels, with the unlabelled expose as the main name": {
			nil, list(exposes(web("a", "dnsLabel: api", "alias: true"), web("b"))),
			"tag:ingress-web", "ingress-web", "web.shop" + zone, list("api.shop"+zone, "api"+zone, "web.shop"+zone),
		},
		"labels only": {
			nil,
			list(exposes(web("a", "dnsLabel: api"))),
			"tag:ingress-web",
			"ingress-web",
			"api.shop" + zone,
			list("api.shop" + zone),
		},
		"an alias that is the name itself": {
			list(`dns: {ingressNameTemplate: "{name}.ts.example.com", ingressAliasTemplate: "{name}.ts.example.com"}`),
			list(exposes(web("a", "alias: true"))),
			"tag:ingress-web", "ingress-web", "web" + zone, list("web" + zone),
		},
	} {
		t.Run(name, func(t *testing.T) {
			in := load(t, tailnet(c.tailnet...), ingress("shop/web", c.ingress...)).plan().Ingresses[0]
			equal(t, "problem", in.Problem, plan.Problem{})
			equal(t, "identity", list(in.Tag, in.Hostname, in.DNSName), list(c.tag, c.hostname, c.dnsName))
			equal(t, "names", in.Names, c.names)
		})
	}
}

func TestAMistakeKeepsANewcomerOutAndLeavesAnEstablishedIngressItsNode(t *testing.T) {
	long := strings.Repeat("x", 61)
	for name, c := range map[string]struct {
		tailnet, ingress string
		reason, says     string
	}{
		"HTTP without a name template": {"dns: {}", exposes(web("a")), "InvalidDNSName", "dns.ingressNameTemplate"},
		"an alias without its template": {
			`dns: {ingressNameTemplate: "{name}.ts.example.com"}`, exposes(web("a", "alias: true")), "InvalidDNSName",
			"dns.ingressAliasTemplate",
		},
		"an alias in a zone below": {
			`dns: {ingressNameTemplate: "{name}.ts.example.com", ingressAliasTemplate: "{name}.short.ts.example.com"}`,
			exposes(web("a", "alias: true")), "InvalidDNSName", "zone ts.example.com",
		},
		"a label that grows too long": {
			`dns: {ingressNameTemplate: "{name}-{namespace}.ts.example.com"}`, exposes(web("a", "dnsLabel: "+long)),
			"InvalidDNSName", long + "-shop",
		},
		"one expose's alias is another's name": {
			`dns: {ingressNameTemplate: "{name}-{namespace}.ts.example.com", ingressAliasTemplate: ` +
				`"{name}.ts.example.com"}`,
			exposes(web("a"), web("b", "dnsLabel: web-shop", "alias: true")), "InvalidDNSName", "a and b",
		},
		"a source off the allowlist": {inApply, `allowFrom: ["group:staff", "tag:db"]`, "PolicyDenied", "tag:db"},
	} {
		t.Run(name, func(t *testing.T) {
			r := load(t, tailnet(c.tailnet), ingress("shop/web", c.ingress), ingress("a/b")).plan()
			equal(t, "a newcomer", reasons(r), list(c.reason, "Accepted"))
			mentions(t, r.Ingresses[0].Problem.Message, c.says)
			withdrawnWhole(t, r, &r.Ingresses[0].Agent)

			r = load(t, tailnet(c.tailnet),
				ingress("shop/web", c.ingress, holds("tag: tag:ingress-web, hostname: ingress-web"))).plan()
			in := r.Ingresses[0]
			equal(t, "an established ingress", reasons(r), list(c.reason))
			equal(t, "what it keeps", list(in.Tag, in.Hostname), list("tag:ingress-web", "ingress-web"))
			equal(t, "withdrawn", in.Withdrawn, false)
		})
	}
}

func TestATemplatesHostnameThatIsTooLongIsShortened(t *testing.T) {
	namespace := strings.Repeat("x", 60)
	r := load(t, tailnet(`ingressHostnameTemplate: "{namespace}-{name}"`),
		ingress(namespace+"/one", "replicas: 2"), ingress(namespace+"/two"), ingress(namespace+"/ab")).plan()
	equal(t, "reasons", reasons(r), list("Accepted", "Accepted", "Accepted"))
	equal(t, "one that fits", r.Ingresses[2].Hostname, namespace+"-ab")
}

func TestAHostnameThatGrowsTooLongDoesNotCostTheOneThatIsHeld(t *testing.T) {
	long := list("replicas: 2", "hostname: "+strings.Repeat("x", 61))
	r := load(t, tailnet(), ingress("shop/new", long...),
		ingress("shop/old", append(long, holds("tag: tag:ingress-old, hostname: ingress-old"))...)).plan()
	equal(t, "reasons", reasons(r), list("InvalidDNSName", "InvalidDNSName"))
	mentions(t, r.Ingresses[0].Problem.Message, "spec.hostname")
	withdrawnWhole(t, r, &r.Ingresses[0].Agent)
	equal(t, "what the established one keeps", list(r.Ingresses[1].Tag, r.Ingresses[1].Hostname),
		list("tag:ingress-old", "ingress-old"))
}

func TestAnEstablishedIngressWithABadNameKeepsItsRecords(t *testing.T) {
	w := load(t, tailnet("dns: {}"), ingress("shop/web", exposes(web("a")),
		holds("tag: tag:ingress-web, hostname: ingress-web, hosts: [web.ts.example.com]")))
	r := w.enroll(ingressRef("shop/web"), "tag:ingress-web", "ingress-web", "100.64.0.7").plan()
	equal(t, "hosts", r.Hosts.String(), "100.64.0.7 web.ts.example.com\n")
	equal(t, "has a workload to replace what runs", r.Ingresses[0].Workload() != nil, false)
}

func TestATenantNeverGetsATagThatIsNotTheirs(t *testing.T) {
	withBlock := func(block string) string { return `{"groups": {"group:admins": []}, "grants": [], ` + block + `}` }
	for name, c := range map[string]struct {
		tailnet, others []string
		base, live      string
		nodes           []headscale.Node
		tag, says       string
	}{
		"outside the template": {tag: "tag:db", says: "ingressTagAllowlist"},
		"another namespace's": {
			tailnet: list("ingressTagTemplate: tag:{namespace}.{name}"),
			tag:     "tag:bank.web",
			says:    "tag:shop.*",
		},
		"a longer namespace's": {
			tailnet: list("ingressTagTemplate: tag:ingress-{namespace}.{name}"),
			tag:     "tag:ingress-shop-dev.web",
			says:    "tag:ingress-shop.*",
		},
		"outside the allowlist": {
			tailnet: list(`ingressTagAllowlist: ["tag:{namespace}-?"]`),
			tag:     "tag:shop-12",
			says:    "tag:shop-?",
		},
		"templated but not allowed": {tailnet: list(`ingressTagAllowlist: ["tag:app-*"]`), says: "ingressTagAllowlist"},
		"a default route approver":  {tailnet: list(anyTag), tag: "tag:fabric", says: "routeApprovers"},
		"an owner of generated tags": {
			tailnet: list(`policy: {baseConfigMap: base, tagOwners: ["tag:ingress-web"], routeApprovers: ` +
				`["tag:fabric"], ingressSourceAllowlist: ["group:*"]}`),
			says: "tagOwners",
		},
		"a younger egress's": {
			others: list(egress("out", "tag: tag:ingress-web")),
			says:   "TailnetEgress/tailnet-system/out",
		},
		"a suspended gateway's": {
			others: list(router("gw", "suspend: true", "tags: [tag:ingress-web]")),
			says:   "TailnetGateway/gw",
		},
		"a gateway's pinned": {
			others: list(router("gw", holds("hostname: gw, tags: [tag:ingress-web]"))),
			says:   "TailnetGateway/gw",
		},
		"a site's routers'": {
			others: list(site("depot", "10.1.0.0/24", "advertisedBy: {tags: [tag:ingress-web]}")),
			says:   "TailnetSite/depot",
		},
		"a router's": {
			nodes: []headscale.Node{node(9, "r", "tag:ingress-web", "+10.1.0.0/24")},
			says:  "router",
		},
		"a restarting router's": {
			nodes: []headscale.Node{node(9, "r", "tag:ingress-web", "=10.1.0.0/24")},
			says:  "router",
		},
		"an owner in the base": {
			base: withBlock(`"tagOwners": {"tag:x": ["tag:ingress-web"]}`),
			says: "owner or approver",
		},
		"an approver in the base": {
			base: withBlock(`"autoApprovers": {"routes": {"10.0.0.0/8": ["tag:ingress-web"]}}`),
			says: "owner or approver",
		},
		"an exit node approver in a hand-kept policy": {
			tailnet: list(policyOff),
			live:    withBlock(`"autoApprovers": {"exitNode": ["tag:ingress-web"]}`),
			says:    "owner or approver",
		},
	} {
		t.Run(name, func(t *testing.T) {
			tag := "tag:ingress-web"
			var fields []string
			if c.tag != "" {
				tag = c.tag
				fields = list("tag: " + c.tag)
			}
			// Having held the tag, and having a node with it, changes nothing.
			for _, established := range []bool{false, true} {
				if established {
					fields = append(fields, holds("tag: "+tag))
				}
				w := load(t, append(list(tailnet(c.tailnet...), ingress("shop/web", fields...)), c.others...)...).see(t,
					denyAll, c.nodes...)
				if c.base != "" {
					w.base(c.base)
				}
				if c.live != "" {
					w.see(t, c.live)
				}
				if established {
					w.enroll(ingressRef("shop/web"), tag, "ingress-web", "100.64.0.1")
				}
				r := w.plan()
				equal(t, "reason", reasons(r)[0], "TagDenied")
				mentions(t, r.Ingresses[0].Problem.Message, c.says)
				withdrawnWhole(t, r, &r.Ingresses[0].Agent)
			}
		})
	}
}

func TestTagsThatAnIngressMayHave(t *testing.T) {
	r := load(t, tailnet(`ingressTagAllowlist: ["tag:{namespace}-?", "tag:public-*"]`),
		ingress("shop/a", "tag: tag:shop-1"), ingress("shop/b", "tag: tag:public-b")).plan()
	equal(t, "on the allowlist", reasons(r), list("Accepted", "Accepted"))

	equal(t, "starting with a digit",
		reasons(load(t, tailnet("ingressTagTemplate: tag:{name}"), ingress("shop/3d")).plan()), list("TagDenied"))

	w := load(t, tailnet(), ingress("shop/web")).enroll(ingressRef("shop/web"), "tag:ingress-web", "ingress-web",
		"100.64.0.1")
	equal(t, "its own node offers a route", reasons(w.synced(node(1, "web", "tag:ingress-web", "+10.0.0.0/8")).plan()),
		list("Accepted"))
}

func TestATagHeldInAnotherTailnetOnTheSameServerIsNotGivenOut(t *testing.T) {
	const there = "tailnetRef: {name: other}"
	sibling := tailnetNamed("other", inDryRun)
	holder := ingress("bank/web", there, "status: {tailnet: other, tag: tag:ingress-web}")
	for name, c := range map[string]struct {
		objects []string
		want    string
	}{
		"an ingress's": {list(sibling, holder, ingress("shop/web")), "TagDenied"},
		"an egress's": {
			list(sibling, egress("out", there, "status: {tailnet: other, tag: tag:ingress-web}"), ingress("shop/web")),
			"TagDenied",
		},
		"a gateway's": {
			list(sibling, router("gw", there, "status: {tailnet: other, tags: [tag:ingress-web]}"),
				ingress("shop/web")),
			"TagDenied",
		},
		"on another server": {
			list(tailnetNamed("other", "server: https://other.example.com"), holder, ingress("shop/web")), "Accepted",
		},
		"held here too": {list(sibling, holder, ingress("shop/web", holds("tag: tag:ingress-web"))), "Accepted"},
		"its own, as it moves": {
			list(sibling, ingress("shop/web", "status: {tailnet: other, tag: tag:ingress-web}")), "Accepted",
		},
	} {
		equal(t, name, reasons(load(t, append(c.objects, tailnet())...).plan()), list(c.want))
	}
}

func TestAnEgressInATenantsNamespaceTakesNothing(t *testing.T) {
	stray := strings.Replace(egress("out", "tag: tag:ingress-web",
		targets(target("db", "10.0.0.1", "web.shop.ts.example.com"))), system, "rogue", 1)
	r := load(t, tailnet(), stray, ingress("shop/web")).plan()
	equal(t, "reasons", reasons(r), list("Accepted", "WrongNamespace"))
	withdrawnWhole(t, r, &r.Egresses[0].Agent)
}

func TestAllowFromIsHeldAgainstTheAllowlist(t *testing.T) {
	allowing := func(globs string) string { return strings.Replace(inApply, `"group:*", "tag:c?"`, globs, 1) }
	for name, c := range map[string]struct{ policy, source, want string }{
		"a glob":                   {inApply, "group:staff", "Accepted"},
		"one character":            {inApply, "tag:ci", "Accepted"},
		"a star spans a slash":     {allowing(`"10.*"`), "10.1.0.0/16", "Accepted"},
		"a dot is only a dot":      {allowing(`"*@example.com"`), "ann@exampleXcom", "PolicyDenied"},
		"the end counts":           {allowing(`"*@example.com"`), "ann@example.com.test", "PolicyDenied"},
		"everyone":                 {inApply, "*", "PolicyDenied"},
		"an autogroup":             {inApply, "autogroup:member", "PolicyDenied"},
		"no allowlist allows none": {allowing(""), "group:staff", "PolicyDenied"},
		"in a dry run":             {inDryRun, "ann@", "PolicyDenied"},
		"with the policy off":      {policyOff, "*", "Accepted"},
	} {
		t.Run(name, func(t *testing.T) {
			equal(t, "reasons",
				reasons(load(t, tailnet(c.policy), ingress("shop/web", `allowFrom: ["`+c.source+`"]`)).plan()),
				list(c.want))
		})
	}
}

func TestADeniedSourceIsLeftOutOfAnEstablishedIngressesGrant(t *testing.T) {
	r := load(t, tailnet(),
		ingress("shop/web", `allowFrom: ["group:staff", "*"]`, holds("tag: tag:ingress-web"))).plan()
	equal(t, "entries", entries(r, v1alpha1.KindTailnetIngress), list("[group:staff] -> [tag:ingress-web] [tcp:5432]"))
	equal(t, "PolicyGranted", condition(r.Ingresses[0].Part, "PolicyGranted"), "False/PolicyDenied")
}

func TestWithoutATailnetEverythingFreezes(t *testing.T) {
	objects := list(ingress("shop/web", exposes(web("a"))), egress("out"), site("depot", "10.1.0.0/24"), router("gw"))
	running := load(t, append(objects, tailnet())...).plan().Ingresses[0].Markers
	deleting := load(t, append(objects, tailnet())...)
	deleting.Tailnets[0].DeletionTimestamp = new(metav1.Now())
	for name, w := range map[string]*world{
		"missing":       load(t, append(objects, tailnetNamed("other"))...),
		"being deleted": deleting,
	} {
		r := w.plan()
		equal(t, name+": reasons", reasons(r), list("NoTailnet", "NoTailnet", "NoTailnet", "NoTailnet"))
		equal(t, name+": withdrawn", []bool{r.Ingresses[0].Withdrawn, r.Egresses[0].Withdrawn},
			[]bool{w == deleting, w == deleting})
		equal(t, name+": a policy", r.Policy != nil, false)
		equal(t, name+": objects", len(r.Objects()), 0)
		equal(t, name+": markers", r.Ingresses[0].Markers, envelope.Markers{
			ConfigProtocol: running.ConfigProtocol,
			HTTPConfig:     running.HTTPConfig,
		})
	}
}

func TestObjectsBeingDeletedGiveUpEverything(t *testing.T) {
	w := load(t, tailnet(), ingress("a/web", holds("tag: tag:ingress-web")), ingress("b/web"), egress("out"),
		site("depot", "10.1.0.0/24"), router("gw"))
	for _, o := range []metav1.Object{w.Ingresses[0], w.Egresses[0], w.Sites[0], w.Routers[0]} {
		o.SetDeletionTimestamp(new(metav1.Now()))
	}
	r := w.plan()
	equal(t, "reasons", reasons(r), list("Deleting", "Accepted", "Deleting", "Deleting", "Deleting"))
	withdrawnWhole(t, r, &r.Ingresses[0].Agent)
	equal(t, "objects in the policy", len(r.Policy.Entries), 1)
	equal(t, "the site's RouteConflict", condition(r.Sites[0].Part, "RouteConflict"), "")
}
