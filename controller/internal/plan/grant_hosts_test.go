package plan_test

import (
	"cmp"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

const (
	webHost   = "web.shop.ts.example.com"
	adminHost = "admin.shop.ts.example.com"
	queueHost = "queue.shop.ts.example.com"
	dnsRouter = "dns: {zone: ts.example.com, address: 192.0.2.53}"
	toDNS     = "[bob@] -> [192.0.2.53] [tcp:53 udp:53]"
	inDomain  = `dns: {domains: [{name: example.org, namespaces: ["*"]}]}`
)

// hostGrant is a grant for bob@ without ports. target has the members of that field.
func hostGrant(target string, fields ...string) string {
	return document("TailnetGrant", "g", append([]string{inCorp, "sources: [bob@]", "target: {" + target + "}"},
		fields...)...)
}

func shopWithThreeHosts() string {
	return ingress("shop/web", "redirectHTTP: true", exposes(
		web("main"), web("admin", "dnsLabel: admin", "allowFrom: [group:admins]"), l4("db", 5432),
		"{name: tcp, port: 7, hosts: ["+queueHost+"], backend: {service: queue, port: 7}}",
		"{name: udp, port: 7, protocol: UDP, hosts: ["+queueHost+"], backend: {service: queue, port: 7}}",
		"{name: stats, port: 8, protocol: UDP, hosts: ["+queueHost+"], backend: {service: queue, port: 8}}"))
}

// openedRoutes returns those whose lists all have a set of the grant g.
func openedRoutes(in *plan.Ingress) (ids []string) {
	ofGrant := func(name string) bool {
		for _, set := range in.Access.Callers {
			if set.Name == name && plan.AdmissionOf(set).By == "TailnetGrant/g" {
				return true
			}
		}
		return false
	}
	for id, access := range in.Access.Routes {
		if slices.ContainsFunc(access.Allow, ofGrant) &&
			(!access.Restricted || slices.ContainsFunc(access.RestrictedTo, ofGrant)) {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}

func TestWhatAGrantByHostOpens(t *testing.T) {
	for name, c := range map[string]struct {
		hosts, field string
		ready, ports string
		routes       []string
	}{
		"a site, and not the database of its name": {
			hosts: webHost, ports: "tcp:80 tcp:443", routes: list("main", "main/redirect"),
		},
		"a host with a list": {hosts: adminHost, ports: "tcp:80 tcp:443", routes: list("admin", "admin/redirect")},
		"a named port":       {hosts: webHost, field: "ports: [5432]", ports: "tcp:5432", routes: list("db")},
		"a host without HTTP": {
			hosts: queueHost, ports: "tcp:7 udp:7 udp:8", routes: list("stats", "tcp", "udp"),
		},
		"TCP before UDP": {
			hosts: queueHost, field: "ports: [7, 8]", ports: "tcp:7 udp:8", routes: list("stats", "tcp"),
		},
		"a neighbour's port": {hosts: adminHost, field: "ports: [5432]", ready: "False/TargetUnknown"},
		"an unknown host":    {hosts: "typo.example.org", ready: "False/TargetUnknown"},
		"one of two unknown": {
			hosts: "a.example.org, " + webHost, field: "ports: [443]", ready: "False/TargetUnknown",
			ports: "tcp:443", routes: list("main"),
		},
		"expired": {hosts: webHost, field: expires(0), ready: "False/Expired"},
	} {
		t.Run(name, func(t *testing.T) {
			r := load(t, tailnet(), shopWithThreeHosts(), router("gw", dnsRouter),
				hostGrant("hosts: ["+c.hosts+"]", cmp.Or(c.field, inCorp))).synced().withBob().plan()
			var want []string
			if c.ports != "" {
				want = list(toDNS, "[bob@] -> [tag:ingress-web] ["+c.ports+"]")
			}
			equal(t, "Ready", ready(r), cmp.Or(c.ready, "True/Granted"))
			equal(t, "entries", entries(r, v1alpha1.KindTailnetGrant), want)
			equal(t, "routes", openedRoutes(r.Ingresses[0]), c.routes)
		})
	}
}

func TestAGrantDoesNotFollowItsHostToAnotherNamespace(t *testing.T) {
	site := func(id, host string) string { return ingress(id, exposes(web("main", `hosts: ["`+host+`"]`))) }
	const wiki = "hosts: [wiki.example.org]"
	first := load(t, tailnet(inDomain), site("docs/old", "*.example.org"), hostGrant(wiki)).synced().withBob().plan()
	equal(t, "at first", ready(first), "True/Granted")
	recorded := []v1alpha1.GrantedHost{{Name: "wiki.example.org", Namespace: "docs", Web: true}}
	equal(t, "the record", first.Grants[0].Hosts, recorded)

	later := func(documents ...string) *plan.Result {
		w := load(t, append(documents, tailnet(inDomain))...)
		w.Grants[0].Status.Hosts = recorded
		return w.synced().withBob().plan()
	}
	equal(t, "the record while nobody has the host", later(hostGrant(wiki)).Grants[0].Hosts, recorded)
	equal(t, "on another ingress of the namespace",
		ready(later(site("docs/new", "wiki.example.org"), hostGrant(wiki))), "True/Granted")

	moved := later(site("pay/new", "wiki.example.org"), site("docs/old", "*.example.org"), hostGrant(wiki))
	equal(t, "in another namespace", ready(moved), "False/HolderChanged")
	mentions(t, message(moved.Grants[0].Part, "Ready"), "docs", "set spec.target.namespace to pay")
	equal(t, "its entries", entries(moved, v1alpha1.KindTailnetGrant), nil)
	equal(t, "its routes", openedRoutes(moved.Ingresses[0]), nil)
	equal(t, "its record", moved.Grants[0].Hosts, recorded)

	meant := later(site("pay/new", "wiki.example.org"), hostGrant(wiki+", namespace: pay"))
	equal(t, "once the spec names that", openedRoutes(meant.Ingresses[0]), list("main"))
}

func TestAGrantByHostWaitsForAnAgentThatChecksItsCallers(t *testing.T) {
	w := load(t, tailnet(), shopWithThreeHosts(), hostGrant("hosts: ["+webHost+"]"))
	w.Deployments[ingressRef("shop/web")] = plan.Deployment{Image: "old", Unguarded: true, UnguardedImage: "old"}
	r := w.synced().withBob().plan()
	equal(t, "Ready", ready(r), "False/UpgradePending")
	equal(t, "entries", entries(r, v1alpha1.KindTailnetGrant), nil)
}

func TestEveryGrantLetsItsSourcesAskTheRoutersThatHaveItsNames(t *testing.T) {
	const toOther = "[bob@] -> [192.0.2.54] [tcp:53 udp:53]"
	for target, want := range map[string][]string{
		"hosts: [" + webHost + "]": {toDNS},
		"tag: tag:ingress-web":     {toDNS},
		"prefixes: [10.1.0.0/24]":  {toDNS, toOther},
	} {
		w := load(t, tailnet(), shopWithThreeHosts(), site("a", "10.1.0.0/24"), router("gw", dnsRouter),
			router("other", "dns: {zone: lab.example.net, address: 192.0.2.54}", "tags: [tag:other]"),
			hostGrant(target, "ports: [443]", expires(time.Hour))).synced().withBob()
		got := entries(w.plan(), v1alpha1.KindTailnetGrant)
		equal(t, target, slices.DeleteFunc(got, func(e string) bool { return e != toDNS && e != toOther }), want)

		later := func() *plan.Result { return plan.Plan(w.Objects, w.Observed, planned.Add(time.Hour)) }
		equal(t, "after the expiry", entries(later(), v1alpha1.KindTailnetGrant), nil)
		w.see(t, `{"grants": [{"src": ["bob@"], "dst": ["192.0.2.53"], "ip": ["udp:53"]}]}`)
		equal(t, "while only DNS is left of it", ready(later()), "False/ExpiryPending")
	}
}

func TestOutsideApplyAGrantByHostSaysWhatThePolicyLacks(t *testing.T) {
	const (
		connects = `{"src": ["bob@example.com"], "dst": ["tag:ingress-web"], "ip": ["tcp:443"]}`
		resolves = `{"src": ["*"], "dst": ["192.0.2.53"], "ip": ["53"]}`
	)
	for _, mode := range list(inDryRun, policyOff) {
		for live, want := range map[string][]string{
			`{}`: {"True/Granted"},
			`{"grants": [` + connects + `, ` + resolves + `]}`: {"True/Granted"},
			`{"grants": [` + connects + `]}`:                   {"True/DNSNotGranted", `["bob@"]`, "192.0.2.53"},
			`{"grants": [` + resolves + `]}`: {
				"False/NotPolicyWriter", `{"src": ["bob@"], "dst": ["tag:ingress-web"], "ip": ["tcp:443"]}`,
			},
		} {
			w := load(t, tailnet(mode), shopWithThreeHosts(), router("gw", dnsRouter),
				hostGrant("hosts: ["+webHost+"]")).see(t, live).withBob()
			w.Headscale.Users[0].Email = "bob@example.com"
			r := w.plan()
			equal(t, live, ready(r), want[0])
			mentions(t, message(r.Grants[0].Part, "Ready"), want[1:]...)
			equal(t, "routes", openedRoutes(r.Ingresses[0]), list("main", "main/redirect"))
		}
	}
}

func TestExpiredGrantsTakeNoRoomFromIngresses(t *testing.T) {
	w := load(t, tailnet(), ingress("shop/web"), hostGrant("hosts: ["+webHost+"]", expires(0)))
	for i := range 3000 {
		g := w.Grants[0].DeepCopy()
		g.Name = fmt.Sprint("g", i)
		w.Grants = append(w.Grants, g)
		in := w.Ingresses[0].DeepCopy()
		in.Name = fmt.Sprint("web", i)
		if i < 1500 {
			w.Ingresses = append(w.Ingresses, in)
		}
	}
	equal(t, "some ingress has no room", slices.Contains(reasons(w.plan()), v1alpha1.ReasonNoRoom), false)
}

func TestANameInMagicDNSCanBeGrantedAndNeedsNoRouter(t *testing.T) {
	const dns = `dns: {magicDNSDomain: tailnet.test, ingressNameTemplate: "{name}.ts.example.com"}`
	for _, c := range []struct{ exposes, field, route string }{
		{exposes(web("main"), l4("db", 5432)), inCorp, "main"},
		{exposes(web("main"), l4("db", 5432)), "ports: [5432]", "db"},
		{exposes(l4("db", 5432)), inCorp, "db"},
	} {
		r := load(t, tailnet(dns, "defaults: {}"), ingress("shop/web", c.exposes), router("gw", dnsRouter),
			hostGrant("hosts: [ingress-web.tailnet.test]", c.field)).synced().withBob().plan()
		equal(t, "Ready", ready(r), "True/Granted")
		equal(t, "routes", openedRoutes(r.Ingresses[0]), list(c.route))
		equal(t, "it may ask the router", slices.Contains(entries(r, v1alpha1.KindTailnetGrant), toDNS), false)
	}
}

func TestAGrantForASiteNeverPassesToTheDatabaseOfItsName(t *testing.T) {
	grant := hostGrant("hosts: [" + webHost + "]")
	first := load(t, tailnet(), shopWithThreeHosts(), grant).synced().withBob().plan()
	equal(t, "at first", ready(first), "True/Granted")
	later := func(documents ...string) *plan.Result {
		w := load(t, append(documents, tailnet())...)
		w.Grants[0].Status.Hosts = first.Grants[0].Hosts
		return w.synced().withBob().plan()
	}
	equal(t, "the record while nobody has the host", later(grant).Grants[0].Hosts, first.Grants[0].Hosts)

	renamed := ingress("shop/web", exposes(web("main", "dnsLabel: www"), l4("db", 5432)))
	r := later(renamed, grant)
	equal(t, "routes once the site has another name", openedRoutes(r.Ingresses[0]), nil)
	equal(t, "entries", entries(r, v1alpha1.KindTailnetGrant), nil)
	equal(t, "the record", r.Grants[0].Hosts, first.Grants[0].Hosts)
	mentions(t, message(r.Grants[0].Part, "Ready"), "no longer", "spec.ports")

	r = later(renamed, hostGrant("hosts: ["+webHost+"]", "ports: [5432]"))
	equal(t, "routes once the grant names the port", openedRoutes(r.Ingresses[0]), list("db"))
}

func TestOutsideApplyARuleOfYourOwnDoesNotKeepAGrantFromExpiring(t *testing.T) {
	const live = `{"grants": [{"src": ["bob@"], "dst": ["tag:ingress-web"], "ip": ["tcp:443"]}]}`
	for _, mode := range list(inDryRun, policyOff) {
		for _, target := range list("hosts: ["+webHost+"]", "tag: tag:ingress-web") {
			w := load(t, tailnet(mode), shopWithThreeHosts(), hostGrant(target, "ports: [443]", expires(0)))
			equal(t, target, ready(w.see(t, live).withBob().plan()), "False/Expired")
		}
		w := load(t, tailnet(mode), shopWithThreeHosts(), hostGrant("tag: tag:ingress-web", "ports: [443]", expires(0)))
		w.Deployments[ingressRef("shop/web")] = plan.Deployment{Image: "old", Unguarded: true, UnguardedImage: "old"}
		equal(t, "with an agent that checks nobody", ready(w.see(t, live).withBob().plan()), "False/ExpiryPending")
	}
}
