package plan_test

import "testing"

func TestTheOldestOwnerWins(t *testing.T) {
	const sameSecond = `metadata: creationTimestamp: "2030-01-01T00:00:00Z"`
	// named is an ingress that wants this tag, hostname and alias, each one letter.
	named := func(name, tag, hostname, alias string, fields ...string) string {
		return ingress(name+"/"+name, append(fields, "tag: tag:ingress-"+tag, "hostname: host-"+hostname,
			exposes(web("a", "alias: true", "dnsLabel: "+alias)))...)
	}
	for name, c := range map[string]struct{ objects, want []string }{
		"a tag": {list(ingress("b/web"), ingress("a/web")), list("Accepted", "TagConflict")},
		"a hostname": {
			list(ingress("a/one", "hostname: same"), ingress("a/two", "hostname: same")),
			list("Accepted", "HostnameConflict"),
		},
		"an alias": {list(named("a", "a", "a", "x"), named("b", "b", "b", "x")), list("Accepted", "DNSNameConflict")},
		"an egress's alias against an ingress's name": {
			list(egress("out", targets(target("db", "10.0.0.1", "web.shop.ts.example.com"))), ingress("shop/web")),
			list("DNSNameConflict", "Accepted"),
		},
		"an ingress's name against an egress's alias": {
			list(ingress("shop/web"), egress("out", targets(target("db", "10.0.0.1", "web.shop.ts.example.com")))),
			list("Accepted", "DNSNameConflict"),
		},
		"a gateway's hostname": {
			list(router("gw"), ingress("shop/web", "hostname: gw")), list("HostnameConflict", "Accepted"),
		},
		"two gateways' tag": {list(router("one"), router("two")), list("Accepted", "TagConflict")},
		"a static record, however young": {
			list(named("a", "a", "a", "x", holds("tag: tag:ingress-a, hosts: [x.ts.example.com]")),
				router("gw",
					"dns: {zone: ts.example.com, staticRecords: [{name: x.ts.example.com, address: 10.0.0.1}]}")),
			list("DNSNameConflict", "Accepted"),
		},
		"in one second, by kind": {
			list(ingress("a/a", "hostname: same", sameSecond), egress("z", "hostname: same", sameSecond)),
			list("HostnameConflict", "Accepted"),
		},
		"a younger holder keeps its claim": {
			list(ingress("a/web"), ingress("b/web", holds("tag: tag:ingress-web"))), list("TagConflict", "Accepted"),
		},
		"held twice goes by age": {
			list(named("a", "x", "a", "p", holds("tag: tag:ingress-x")),
				named("b", "x", "b", "q", holds("tag: tag:ingress-x"))), list("Accepted", "TagConflict"),
		},
		"a claim won in another Tailnet is not held": {
			list(ingress("a/web"), ingress("b/web", "status: {tailnet: other, tag: tag:ingress-web}")),
			list("Accepted", "TagConflict"),
		},
		"another Tailnet's object does not contend": {
			list(ingress("a/web", "tailnetRef: {name: other}"), ingress("b/web")), list("Accepted"),
		},
		"a loser claims nothing": {
			list(named("a", "x", "a", "p"), named("b", "x", "y", "q"), named("c", "c", "y", "q")),
			list("Accepted", "TagConflict", "Accepted"),
		},
		"a mistaken newcomer claims nothing": {
			list(ingress("a/web", `allowFrom: ["*"]`), ingress("b/web")), list("PolicyDenied", "Accepted"),
		},
		"a holder's new wish waits its turn": {
			list(named("a", "x", "a", "p"), named("b", "b", "y", "q"),
				named("c", "x", "y", "r", holds("tag: tag:ingress-x"))),
			list("Accepted", "Accepted", "HostnameConflict"),
		},
		"a claim has one winner when holders are decided out of turn": {
			list(named("a", "x", "y", "p"), named("b", "b", "y", "q", holds("hostname: host-y")),
				named("c", "x", "c", "q", holds("hosts: [q.ts.example.com]"))),
			list("TagConflict", "DNSNameConflict", "Accepted"),
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := load(t, append(list(tailnet()), c.objects...)...).plan()
			equal(t, "reasons", reasons(r), c.want)
			for _, a := range agents(r) {
				if a.Problem.Exists() {
					withdrawnWhole(t, r, a)
				}
			}
		})
	}
}

func TestALoserIsToldWhoHasItsClaimAndComesBackByItself(t *testing.T) {
	w := load(t, tailnet(), ingress("a/web"), ingress("b/web"))
	r := w.plan()
	mentions(t, r.Ingresses[1].Problem.Message, "tag:ingress-web", "TailnetIngress/a/web")
	w.record(r)
	w.Ingresses = w.Ingresses[1:]
	equal(t, "once the winner is gone", reasons(w.plan()), list("Accepted"))
}

func TestOnlyARouterThatWinsKeepsOthersOffItsStaticRecords(t *testing.T) {
	const (
		record = "dns: {zone: ts.example.com, staticRecords: [{name: web.shop.ts.example.com, address: 10.0.0.1}]}"
		hosts  = "tag: tag:ingress-web, hosts: [web.shop.ts.example.com]"
	)
	for name, c := range map[string]struct{ objects, want []string }{
		"it loses its tag": {
			list(ingress("shop/web", holds(hosts)), router("one"), router("two", record)),
			list("Accepted", "Accepted", "TagConflict"),
		},
		"it loses its hostname": {
			list(ingress("a/a", "hostname: gw"), router("gw", record), ingress("shop/web")),
			list("Accepted", "Accepted", "HostnameConflict"),
		},
		"it loses to the holder of the name": {
			list(ingress("shop/web", "hostname: gw", holds(hosts+", hostname: gw")), router("gw", record)),
			list("Accepted", "HostnameConflict"),
		},
		"it loses, and an egress has the name": {
			list(egress("out", targets(target("db", "10.0.0.1", "web.shop.ts.example.com"))), router("one"),
				router("two", record)),
			list("Accepted", "Accepted", "TagConflict"),
		},
		"two winners share the name": {
			list(ingress("shop/web"), router("one", record), router("two", record, "tags: [tag:db]")),
			list("DNSNameConflict", "Accepted", "Accepted"),
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := load(t, append(list(tailnet()), c.objects...)...)
			r := w.plan()
			equal(t, "reasons", reasons(r), c.want)
			w.record(r)
			equal(t, "reasons, once recorded", reasons(w.plan()), c.want)
		})
	}

	r := load(t, tailnet(), ingress("shop/web"), router("one"), router("two", record),
		router("three", record, "tags: [tag:db]")).plan()
	mentions(t, r.Ingresses[0].Problem.Message, "static record", "three")
}
