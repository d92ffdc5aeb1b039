package plan_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

const published = "db.shop.ts.example.com"

func TestAnEgressTakesForPodsTheNameOfTheIngressThatItTargets(t *testing.T) {
	for _, address := range []string{published, "ingress-db", "ingress-db.tailnet.test"} {
		in := ingress("shop/db")
		out := egress("out", targets(target("db", address, published)))
		for older, documents := range map[string][]string{"the ingress": {in, out}, "the egress": {out, in}} {
			t.Run(address+" after "+older, func(t *testing.T) {
				w := load(t, append(documents, tailnet())...).
					enroll(ingressRef("shop/db"), "tag:ingress-db", "ingress-db", "100.64.0.1").synced()
				w.Observed.Services["db"] = plan.Service{Owner: egressRef("out"), ClusterIPs: addrs("10.96.0.9")}
				w.record(w.plan())
				r := w.plan()
				equal(t, "withdrawn", []bool{r.Ingresses[0].Withdrawn, r.Egresses[0].Withdrawn}, []bool{false, false})
				want := map[string]string{
					"hosts":       "100.64.0.1 " + published + "\n",
					"local-hosts": "10.96.0.9 " + published + "\n",
				}
				equal(t, "a router's names", r.DNSData(), want)
				equal(t, "the hosts ConfigMap", r.HostsConfigMap.Data, want)
			})
		}
	}
}

func TestPodsCanUseAnIngresssNameInMagicDNS(t *testing.T) {
	const magic = `dns: {magicDNSDomain: tailnet.test, hostsConfigMap: hosts}`
	for name, c := range map[string]struct{ hostname, trusted, address, tag string }{
		"the template's hostname": {"ingress-web", "[]", "ingress-web.tailnet.test", "tag:ingress-web"},
		"a trusted namespace's":   {"sso", "[shop]", "sso.tailnet.test", "tag:ingress-web"},
		"any other, by address":   {"sso", "[]", "100.64.0.1", ""},
	} {
		t.Run(name, func(t *testing.T) {
			host := c.hostname + ".tailnet.test"
			w := load(t, tailnet(magic, "defaults: {}", "trustedNamespaces: "+c.trusted),
				router("gw", "dns: {zone: ts.example.com, address: 10.53.0.53}"),
				ingress("shop/web", "hostname: "+c.hostname, exposes(web("web"))),
				egress("out", targets("{name: sso, address: "+c.address+", port: 443, aliases: ["+host+"]}")),
			).enroll(ingressRef("shop/web"), "tag:ingress-web", c.hostname, "100.64.0.1")
			w.Observed.Services["sso"] = plan.Service{Owner: egressRef("out"), ClusterIPs: addrs("10.96.0.9")}
			r := w.synced(node(1, c.hostname, "tag:ingress-web")).plan()
			equal(t, "the ingress's names", r.Ingresses[0].Names, list(host))
			equal(t, "the hosts ConfigMap", r.HostsConfigMap.Data,
				map[string]string{"hosts": "", "local-hosts": "10.96.0.9 " + host + "\n"})
			told := r.Egresses[0].Workload().Envelope.Egress.Targets[0]
			equal(t, "the tag that the egress insists on", told.Tag, c.tag)
			mentions(t, fmt.Sprint(r.Ingresses[0].Workload().Envelope.Routes[0].Access.Allow), "tag:egress-out")
			equal(t, "whether it may ask the router", admits(r, "tag:egress-out", "10.53.0.53", 53), false)
		})
	}
}

func TestAnEgressThatHoldsThePublishedNameDoesNotKeepItsIngressOut(t *testing.T) {
	out := egress("out", targets(target("db", published, published)), holds("aliases: ["+published+"]"))
	r := load(t, tailnet(), out, ingress("shop/db")).plan()
	equal(t, "the names", [][]string{r.Ingresses[0].Names, r.Egresses[0].Names}, [][]string{{published}, {published}})
}

func TestAnEditOfTheIngressCostsNeitherHolderOfTheNameItsNode(t *testing.T) {
	w := load(t, tailnet(), egress("out", targets(target("db", "ingress-db", published))), ingress("shop/db"))
	w.record(w.plan())
	w.Ingresses[0].Spec.Hostname = "renamed"
	r := w.plan()
	equal(t, "withdrawn", []bool{r.Ingresses[0].Withdrawn, r.Egresses[0].Withdrawn}, []bool{false, false})
}

func TestAPublishedNameIsNoAliasOfAnythingElse(t *testing.T) {
	same := targets(target("db", published, published))
	for name, c := range map[string]struct{ rival, targets, says string }{
		"another host":    {ingress("shop/db"), targets(target("db", "10.9.0.1", published)), "target's address too"},
		"another ingress": {ingress("shop/db"), targets(target("db", "ingress-web", published)), "shop/db"},
		"a second egress": {egress("first", same), same, "the alias " + published + " belongs to TailnetEgress"},
		"a static record": {
			router("gw", "dns: {zone: ts.example.com, staticRecords: [{name: db.shop, address: 10.50.0.9}]}"),
			same, "static record",
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := load(t, tailnet(), ingress("shop/web"), c.rival, egress("out", c.targets)).plan()
			loser := r.Egresses[len(r.Egresses)-1]
			equal(t, "the reason", loser.Problem.Reason, v1alpha1.ReasonDNSNameConflict)
			mentions(t, loser.Problem.Message, c.says)
		})
	}
}

func TestAnEgressIsAdmittedToTheHostsThatItNamesAndNoOthers(t *testing.T) {
	in := ingress("shop/web", exposes(web("web"), web("sso", "dnsLabel: sso"), web("admin", "dnsLabel: admin")))
	out := egress("out", targets("{name: sso, address: ingress-web, port: 443, aliases: [sso.shop.ts.example.com]}"))
	var admitted []string
	for _, route := range load(t, tailnet(), in, out).synced().plan().Ingresses[0].Workload().Envelope.Routes {
		if slices.Contains(route.Access.Allow, "tag:egress-out by "+egressRef("out").String()) {
			admitted = append(admitted, route.Hosts...)
		}
	}
	slices.Sort(admitted)
	equal(t, "the hosts", admitted, list("sso.shop.ts.example.com", "web.shop.ts.example.com"))
}

func TestOnlyAnEgressThatTargetsAPublishedNameMayAskTheRouter(t *testing.T) {
	gw := router("gw", "dns: {zone: ts.example.com, address: 10.53.0.53}")
	for address, want := range map[string]bool{published: true, "ingress-db": false, "10.9.0.1": false} {
		r := load(t, tailnet(), gw, ingress("shop/db"), egress("out", targets(target("db", address)))).synced().plan()
		equal(t, address, admits(r, "tag:egress-out", "10.53.0.53", 53), want)
	}
}
