package plan_test

import (
	"strings"
	"testing"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

const (
	defaultTags      = "ingressTagTemplate: null"
	defaultHostnames = "ingressHostnameTemplate: null"
	generated        = "metadata: labels: {app.kubernetes.io/managed-by: tailmoor}"
)

// stopped checks that an ingress keeps its claims, and has nothing that lets anybody in.
func stopped(t testing.TB, r *plan.Result, in *plan.Ingress, reason string, claims ...string) {
	t.Helper()
	equal(t, "the reason", in.Problem.Reason, reason)
	equal(t, "withdrawn", in.Withdrawn, false)
	equal(t, "claims", append(list(in.Tag, in.Hostname), in.Names...), claims)
	equal(t, "access", in.Access, plan.Access{})
	equal(t, "the policy has its tag", strings.Contains(r.Policy.Document.Text(), in.Tag), false)
}

func TestDefaultNamesHaveTheNamespaceAndExistingNodesKeepTheirs(t *testing.T) {
	w := load(t, tailnet(defaultTags, defaultHostnames),
		ingress("shop/web"), ingress("shop-dev/web"), ingress("old/db"), ingress("old/own", "tag: tag:ingress-mine"),
		ingress("shop/thief", "tag: tag:ingress-shop-dev.api"), ingress("shop/short", "tag: tag:ingress-short"))
	w.enroll(ingressRef("old/db"), "tag:ingress-db", "ingress-db").enroll(ingressRef("old/own"), "tag:ingress-mine",
		"ingress-own")
	var got []string
	for _, in := range w.plan().Ingresses {
		got = append(got, in.Tag+" "+in.Hostname+in.Problem.Reason)
	}
	equal(t, "tags and hostnames", got,
		list("tag:ingress-shop.web ingress-shop-web", "tag:ingress-shop-dev.web ingress-shop-dev-web",
			"tag:ingress-db ingress-db", "tag:ingress-mine ingress-own", " TagDenied", " TagDenied"))
}

func TestANewcomerGivesWayToHeadscalesNodes(t *testing.T) {
	suffixed := node(4, "printer-1")
	suffixed.Name = "Printer"
	w := load(t, tailnet(), ingress("shop/billing"), ingress("shop/a", "hostname: nas"),
		ingress("shop/b", "hostname: printer"),
		ingress("shop/old"), ingress("shop/c", "hostname: squatted"), egress("out"), egress("shared", "tag: tag:db"))
	w.enroll(ingressRef("shop/old"), "tag:ingress-old", "ingress-old", "100.64.0.5")
	r := w.synced(node(1, "billing", "tag:ingress-billing"), node(2, "nas"), node(3, "ingress-old"), suffixed,
		node(5, "squatted", "tag:ingress-old"), node(6, "far", "tag:egress-out"), node(7, "db", "tag:db")).plan()
	equal(t, "reasons", reasons(r),
		list("TagDenied", "HostnameConflict", "HostnameConflict", "Accepted", "Accepted", "TagDenied", "Accepted"))
	mentions(t, r.Ingresses[0].Problem.Message, "billing (id 1)")
	for _, in := range r.Ingresses[:3] {
		withdrawnWhole(t, r, &in.Agent)
	}
}

func TestAClaimMadeBeforeHeadscaleWasReadOpensNoPortOnAForeignNode(t *testing.T) {
	w := load(t, tailnet(), ingress("shop/billing"))
	w.record(w.plan())
	r := w.synced(node(1, "billing", "tag:ingress-billing")).plan()
	equal(t, "reasons", reasons(r), list("TagDenied"))
	equal(t, "entries", entries(r, v1alpha1.KindTailnetIngress), nil)
}

func TestAMistakenEditKeepsTheNode(t *testing.T) {
	const claims = "tag: tag:ingress-web, hostname: ingress-web, hosts: [web.shop.ts.example.com]"
	edited := func(fields ...string) *plan.Result {
		w := load(t, tailnet(), ingress("shop/other",
			holds("tag: tag:ingress-other, hostname: ingress-other, hosts: [other.shop.ts.example.com]")),
			ingress("shop/web", append(fields, holds(claims))...))
		w.enroll(ingressRef("shop/web"), "tag:ingress-web", "ingress-web", "100.64.0.1")
		return w.synced(node(1, "ingress-web", "tag:ingress-web"), node(2, "nas", "tag:ingress-nas")).plan()
	}
	for name, c := range map[string]struct {
		fields []string
		reason string
	}{
		"a tag outside the allowlist": {list("tag: tag:ingres-web"), "TagDenied"},
		"a foreign node's tag":        {list("tag: tag:ingress-nas"), "TagDenied"},
		"a backend of the controller": {
			list(exposes("{name: db, port: 1, backend: {service: erp, namespace: " + system + ", port: 1}}")),
			"InvalidSpec",
		},
		"an Ingress's taken tag":      {list(generated, "tag: tag:ingress-other"), "TagConflict"},
		"an Ingress's taken hostname": {list(generated, "hostname: ingress-other"), "HostnameConflict"},
		"an Ingress's taken host": {
			list(generated, exposes(web("a"), web("b", "dnsLabel: other"))), "DNSNameConflict",
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := edited(c.fields...)
			equal(t, "the other", r.Ingresses[0].Status().Accepted, true)
			stopped(t, r, r.Ingresses[1], c.reason, "tag:ingress-web", "ingress-web", "web.shop.ts.example.com")
		})
	}
	in := edited("hostname: nas").Ingresses[1]
	equal(t, "with a foreign node's hostname", list(in.Problem.Reason, in.Hostname),
		list("HostnameConflict", "ingress-web"))
	equal(t, "it serves on", in.Access.Routes["db"].Allow, list("group:staff"))
}

func TestAMistakenEditDoesNotShelterATagThatIsDenied(t *testing.T) {
	w := load(t, tailnet(`ingressTagAllowlist: ["tag:app-*"]`), ingress("shop/web", "tag: tag:typo"))
	r := w.enroll(ingressRef("shop/web"), "tag:ingress-web", "ingress-web").plan()
	withdrawnWhole(t, r, &r.Ingresses[0].Agent)
}

func TestOnlyTheControllersNamespacePublishesItsServices(t *testing.T) {
	backend := "backend: {service: erp, namespace: " + system + ", port: 80}"
	w := load(t, tailnet(), ingress("shop/a", exposes(web("a", backend))),
		ingress("shop/b", exposes(web("b", "routes: [{path: /x, "+backend+"}]"))), ingress(system+"/c",
			exposes(web("c", backend))))
	equal(t, "reasons", reasons(w.plan()), list("InvalidSpec", "InvalidSpec", "Accepted"))
}

func TestAReleasedTagStaysItsNamespacesWhileItIsMentioned(t *testing.T) {
	const rule = `{"src": ["tag:ingress-web"], "dst": ["tag:db"], "ip": ["*"]}`
	for name, c := range map[string]struct {
		mode, base, live, object, want string
	}{
		"by nothing":            {inApply, denyAll, policyWith(rule), "", "Accepted"},
		"by the base":           {inApply, policyWith(rule), denyAll, "", "TagDenied"},
		"by a hand-kept policy": {policyOff, denyAll, policyWith(rule), "", "TagDenied"},
		"by a broken base":      {inApply, "{", denyAll, "", "TagDenied"},
		"by another's allowFrom": {
			policyOff, denyAll, denyAll, ingress("db/db", `allowFrom: ["tag:ingress-web"]`), "TagDenied",
		},
		"by a grant": {inApply, denyAll, denyAll,
			document("TailnetGrant", "g", inCorp, "sources: [ann@]", "target: {tag: tag:ingress-web}", "ports: [1]"),
			"TagDenied"},
	} {
		t.Run(name, func(t *testing.T) {
			held := load(t, tailnet(c.mode), ingress("shop/web")).enroll(ingressRef("shop/web"), "tag:ingress-web",
				"ingress-web").plan().TagsConfigMap
			next := func(id string) *plan.Result {
				w := load(t, tailnet(c.mode), ingress(id), c.object).base(c.base).see(t, c.live)
				w.ConfigMaps[held.Name] = held.Data
				return w.plan()
			}
			r := next("other/web")
			equal(t, "in another namespace", reasons(r)[0], c.want)
			equal(t, "it is remembered", r.TagsConfigMap != nil, c.want == "TagDenied")
			equal(t, "in its own", reasons(next("shop/web"))[0], "Accepted")
		})
	}
}

func TestAFirstKeyNeedsTrustWhereItsTagGetsOut(t *testing.T) {
	rule := func(src, dst string) string {
		return withWeb(`{"src": ["` + src + `"], "dst": ["` + dst + `"], "ip": ["22"]}`)
	}
	for live, getsOut := range map[string]bool{
		`{}`:                                   true,
		rule("*", "*"):                         true,
		rule("autogroup:tagged", "10.0.0.1"):   true,
		rule("autogroup:danger-all", "ann@"):   true,
		rule("100.64.0.0/16", "ann@"):          true,
		rule("autogroup:member", "*"):          false,
		rule("*", "autogroup:self"):            false,
		rule("100.64.0.7", "*"):                false,
		rule("tag:ingress-web", "group:staff"): false,
		`{"tagOwners": {"tag:ingress-web": []}, "acls": [{"action": "accept", "src": ["*"], "dst": ["*:*"]}]}`: true,
	} {
		key := func(trusted string, enrolled bool) plan.Problem {
			w := load(t, tailnet(policyOff, "trustedNamespaces: ["+trusted+"]"), ingress("shop/web")).see(t, live)
			if enrolled {
				w.enroll(ingressRef("shop/web"), "tag:ingress-web", "ingress-web")
			}
			return w.plan().Ingresses[0].Replicas[0].KeyProblem
		}
		problem := key("shop-*", false)
		equal(t, live, problem.Reason == "NamespaceNotTrusted", getsOut)
		if getsOut {
			mentions(t, problem.Message, `"shop"`, "spec.trustedNamespaces")
		}
		equal(t, "trusted under "+live, key("sh*", false), plan.Problem{})
		equal(t, "with a node under "+live, key("", true), plan.Problem{})
	}
}

func TestOneTenantsWildcardHoldsUpNoOtherKey(t *testing.T) {
	w := load(t, tailnet(strings.Replace(inApply, `"group:*"`, `"*group:*"`, 1), "trustedNamespaces: []"),
		ingress("shop/web"), ingress("busy/open", `allowFrom: ["autogroup:tagged"]`))
	r := w.synced().plan()
	equal(t, "the wildcard is live", len(w.Headscale.Policy.Wildcards()), 1)
	equal(t, "the key", r.Ingresses[0].Replicas[0].KeyProblem, plan.Problem{})
}
