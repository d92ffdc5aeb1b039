package plan_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	networkingv1 "k8s.io/api/networking/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

func TestWhatAnEgressTargetAddsToThePolicy(t *testing.T) {
	grant := func(to string) string { return "[tag:egress-out] -> [" + to + "] [tcp:5432]" }
	w := func(address string) *world {
		return load(t, tailnet(), egress("out", targets(target("db", address))),
			router("gw",
				"dns: {zone: ts.example.com, staticRecords: [{name: printer.ts.example.com, address: 10.50.0.9}]}"),
		).synced(node(1, "db", "tag:db"), node(2, "laptop"), node(3, "odd", "tag:undeclared"))
	}
	for address, want := range map[string][]string{
		"10.1.0.5":               list("10.1.0.5/32 by [tag:fabric]", grant("10.1.0.5")),
		"2001:DB8::5":            list("2001:db8::5/128 by [tag:fabric]", grant("2001:db8::5")),
		"100.64.0.1":             list(grant("100.64.0.1")),
		"192.0.2.7":              list(grant("192.0.2.7")),
		"db":                     list(grant("tag:db")),
		"db.tailnet.test":        list(grant("tag:db")),
		"laptop.tailnet.test":    list(grant("100.64.0.2")),
		"odd":                    list(grant("100.64.0.3")),
		"printer.ts.example.com": list(grant("10.50.0.9")),
		"erp.example.com":        nil,
	} {
		equal(t, address, entries(w(address).plan(), v1alpha1.KindTailnetEgress), want)
	}
}

func TestANameNeverLeadsToATenantsIngressThatDoesNotOwnIt(t *testing.T) {
	const tenant = "tag:ingress-web"
	for name, c := range map[string]struct {
		address, hostname, nodeName string
		others                      []headscale.Node
		want                        string
	}{
		"its DNS name":             {address: "web.shop.ts.example.com", nodeName: "ingress-web", want: tenant},
		"its templated hostname":   {address: "ingress-web.tailnet.test", nodeName: "ingress-web", want: tenant},
		"its node calls itself so": {address: "db.tailnet.test", nodeName: "db"},
		"its spec calls it so":     {address: "db.tailnet.test", hostname: "db", nodeName: "db"},
		"a split DNS name's label": {address: "db.example.com", hostname: "db", nodeName: "db"},
		"it took a real host's name": {
			address:  "db",
			hostname: "db",
			nodeName: "db",
			others:   []headscale.Node{node(2, "db-1", "tag:db")},
		},
		"the real host has the name": {
			address:  "db",
			hostname: "db",
			nodeName: "db-1",
			others:   []headscale.Node{node(2, "db", "tag:db")},
			want:     "tag:db",
		},
		"an orphan with a tenant's tag": {
			address:  "db",
			nodeName: "ingress-web",
			others:   []headscale.Node{node(2, "db", "tag:ingress-gone")},
		},
	} {
		t.Run(name, func(t *testing.T) {
			var fields []string
			if c.hostname != "" {
				fields = list("hostname: " + c.hostname)
			}
			r := load(t, tailnet(), ingress("shop/web", fields...), egress("out", targets(target("db", c.address)))).
				enroll(ingressRef("shop/web"), tenant, c.nodeName, "100.64.0.1").synced(append(c.others,
				node(1, c.nodeName, tenant))...).plan()
			told := r.Egresses[0].Workload().Envelope.Egress.Targets[0]
			equal(t, "the tag that the agent insists on", told.Tag, c.want)
			if c.want == "" {
				equal(t, "the tags that it refuses", told.DenyTags, list("tag:ingress-*"))
				equal(t, "entries", entries(r, v1alpha1.KindTailnetEgress), nil)
			} else {
				equal(t, "entries", entries(r, v1alpha1.KindTailnetEgress),
					list("[tag:egress-out] -> ["+c.want+"] [tcp:5432]"))
			}
		})
	}
}

func TestANameDoesNotLeadToTheLastHolderOfItsOwnersTag(t *testing.T) {
	r := load(t, tailnet(`ingressTagAllowlist: ["tag:ingress-???"]`), ingress("shop/web"),
		egress("out", targets(target("db", "ingress-web")))).
		enroll(ingressRef("gone/web"), "tag:ingress-web", "ingress-web", "100.64.0.1").synced(node(1, "ingress-web",
		"tag:ingress-web")).plan()
	equal(t, "entries", entries(r, v1alpha1.KindTailnetEgress), nil)
	equal(t, "the tags that the agent refuses", r.Egresses[0].Workload().Envelope.Egress.Targets[0].DenyTags,
		list("tag:ingress-***"))
}

func TestAnEnvelopeWithNamesIsProvisionalUntilNodesAreSeen(t *testing.T) {
	w := load(t, tailnet(), egress("named", targets(target("db", "db"))), egress("literal"))
	r := w.plan()
	equal(t, "not observed", []bool{r.Egresses[0].Provisional, r.Egresses[1].Provisional}, []bool{true, false})
	equal(t, "observed", w.synced().plan().Egresses[0].Provisional, false)
}

func listenPorts(eg *plan.Egress) map[string]int32 {
	ports := map[string]int32{}
	for _, target := range eg.Targets {
		ports[target.Name] = target.ListenPort
	}
	return ports
}

func withTargets(t *testing.T, names ...string) *world {
	t.Helper()
	var all []string
	for _, name := range names {
		all = append(all, target(name, "10.1.0.5"))
	}
	return load(t, tailnet(), egress("out", targets(all...)))
}

func TestListenPortsStayPutWhenTargetsAreAddedOrReordered(t *testing.T) {
	before := listenPorts(withTargets(t, "b", "c").plan().Egresses[0])
	after := listenPorts(withTargets(t, "c", "a", "b").plan().Egresses[0])
	equal(t, "b and c", []int32{after["b"], after["c"]}, []int32{before["b"], before["c"]})

	// b's Service has the very port that a would be given.
	w := withTargets(t, "a", "b")
	w.Observed.Services["b"] = plan.Service{Owner: egressRef("out"), TargetPort: after["a"]}
	equal(t, "beside a Service", listenPorts(w.plan().Egresses[0]), map[string]int32{
		"a": after["a"] + 1,
		"b": after["a"],
	})

	w.Egresses[0].Spec.Targets = w.Egresses[0].Spec.Targets[:1]
	equal(t, "while a removed target's Service remains", listenPorts(w.plan().Egresses[0]),
		map[string]int32{"a": after["a"] + 1})
}

func TestAnEgressIsReachedThroughItsServicesByItsConsumersAlone(t *testing.T) {
	eg := load(t, tailnet(), egress("out", "consumerNamespaces: [shop, bank]")).plan().Egresses[0]
	service := eg.Targets[0].Service
	port := eg.Targets[0].ListenPort
	equal(t, "the Service", fmt.Sprint(service.Namespace, "/", service.Name, " ", service.Spec.Ports[0].Port, " ",
		service.Spec.Ports[0].TargetPort.IntVal),
		fmt.Sprint(system, "/out 5432 ", port))
	equal(t, "its selector", service.Spec.Selector, eg.Workload().Deployment.Spec.Selector.MatchLabels)
	equal(t, "the agent listens at", eg.Workload().Envelope.Egress.Targets[0].Listen, fmt.Sprint(":", port))
	equal(t, "ephemeral", eg.Workload().Envelope.Node.Ephemeral, true)

	var admitted []string
	for _, rule := range child[*networkingv1.NetworkPolicy](t, eg.Workload()).Spec.Ingress {
		if len(rule.Ports) == 0 || slices.ContainsFunc(rule.Ports, func(p networkingv1.NetworkPolicyPort) bool {
			return *p.Protocol == "TCP" && (p.Port == nil || p.Port.IntVal == port)
		}) {
			equal(t, "peers", len(rule.From), 1)
			admitted = append(admitted, rule.From[0].NamespaceSelector.MatchExpressions[0].Values...)
		}
	}
	equal(t, "namespaces admitted to the port", admitted, list("bank", "shop"))
}

func TestAServiceNameGoesToItsHolderOrElseTheOldest(t *testing.T) {
	w := load(t, tailnet(), egress("old", targets(target("db", "10.1.0.5"))),
		egress("young", targets(target("db", "10.1.0.6"), target("own", "10.1.0.7"))))
	r := w.plan()
	equal(t, "reasons", reasons(r), list("Accepted", "ServiceConflict"))
	young := r.Egresses[1]
	mentions(t, young.Targets[0].Conflict, "TailnetEgress/tailnet-system/old")
	equal(t, "has Services", []bool{young.Targets[0].Service != nil, young.Targets[1].Service != nil},
		[]bool{false, true})

	w.Observed.Services["db"] = plan.Service{Owner: egressRef("young")}
	equal(t, "once the younger has it", reasons(w.plan()), list("ServiceConflict", "Accepted"))
}

func TestTwoTargetsCannotShareAnAlias(t *testing.T) {
	both := targets(target("a", "10.1.0.5", "db.example.com"), target("b", "10.1.0.6", "db.example.com"))
	r := load(t, tailnet(), egress("out", both)).plan()
	equal(t, "reasons", reasons(r), list("DNSNameConflict"))
	withdrawnWhole(t, r, &r.Egresses[0].Agent)

	w := load(t, tailnet(), egress("out", both, holds("tag: tag:egress-out")))
	w.Observed.Services["a"] = plan.Service{Owner: egressRef("out"), ClusterIPs: addrs("10.96.0.1")}
	w.Observed.Services["b"] = plan.Service{Owner: egressRef("out"), ClusterIPs: addrs("10.96.0.2")}
	equal(t, "an established egress's hosts", w.plan().LocalHosts.String(), "10.96.0.1 db.example.com\n")
}

func TestATargetIsDiagnosed(t *testing.T) {
	const granted = `{"tagOwners": {"tag:egress-out": []}, "grants": [{"src": ["tag:egress-out"], "dst": ` +
		`["10.1.0.0/24", "tag:db"], "ip": ["5432"]}]}`
	for name, c := range map[string]struct {
		address, live string
		node          headscale.Node
		reason, route string
	}{
		"served": {
			"10.1.0.5", granted, node(1, "r", "+=10.0.0.0/8", "+=10.1.0.0/24", "+10.1.0.5/32"), "", "10.1.0.0/24",
		},
		"no route":           {"10.1.0.5", granted, node(1, "r", "+=10.2.0.0/24"), "NotAdvertised", ""},
		"only an exit node":  {"10.1.0.5", granted, node(1, "r", "+=0.0.0.0/0"), "NotAdvertised", ""},
		"a withdrawn route":  {"10.1.0.5", granted, node(1, "r", "=10.1.0.0/24"), "NotAdvertised", ""},
		"not approved":       {"10.1.0.5", granted, node(1, "r", "+10.1.0.0/24"), "NotApproved", "10.1.0.0/24"},
		"no grant":           {"10.1.0.5", denyAll, node(1, "r", "+=10.1.0.0/24"), "NoGrant", "10.1.0.0/24"},
		"a node by its tag":  {"100.64.0.1", granted, node(1, "db", "tag:db"), "", "100.64.0.1/32"},
		"a node by its name": {"db", denyAll, node(1, "db", "tag:db"), "NoGrant", "100.64.0.1/32"},
	} {
		t.Run(name, func(t *testing.T) {
			w := load(t, tailnet(policyOff), egress("out", targets(target("db", c.address)))).see(t, c.live, c.node)
			got := w.plan().Egresses[0].Targets[0]
			equal(t, "diagnosis", list(got.Problem.Reason, strings.TrimPrefix(got.Route.String(), "invalid Prefix")),
				list(c.reason, c.route))
			if addr, err := netip.ParseAddr(c.address); err == nil {
				equal(t, "for an address that the agent resolved",
					w.Headscale.DiagnoseTarget("tag:egress-out", v1alpha1.Target{Port: 5432}, addr), got.Problem)
			}
		})
	}
}

func TestHostsListOnlyWhatIsOwnedAndHasAnAddress(t *testing.T) {
	w := load(t, tailnet(),
		ingress("shop/web", exposes(web("a", "alias: true"))), ingress("shop/unjoined"), ingress("shop/retagged"),
		ingress("late/loser", exposes(web("a", "dnsLabel: web", "alias: true"))),
		egress("out", targets(target("db", "10.1.0.5", "db.example.com"),
			target("pending", "10.1.0.6", "p.example.com"), target("taken", "10.1.0.7", "t.example.com"))),
	).enroll(ingressRef("shop/web"), "tag:ingress-web", "ingress-web", "100.64.0.1", "fd7a:115c:a1e0::1").
		enroll(ingressRef("shop/retagged"), "tag:ingress-before", "ingress-retagged", "100.64.0.2").
		enroll(ingressRef("late/loser"), "tag:ingress-loser", "ingress-loser", "100.64.0.3")
	w.Observed.Services["db"] = plan.Service{Owner: egressRef("out"), ClusterIPs: addrs("10.96.0.1")}
	w.Observed.Services["taken"] = plan.Service{Owner: egressRef("other"), ClusterIPs: addrs("10.96.0.2")}

	const everyone = "100.64.0.1 web.shop.ts.example.com\n100.64.0.1 web.ts.example.com\n"
	const pods = "10.96.0.1 db.example.com\n"
	r := w.plan()
	equal(t, "hosts", list(r.Hosts.String(), r.LocalHosts.String()), list(everyone, pods))
	equal(t, "the ConfigMap", list(r.HostsConfigMap.Namespace, r.HostsConfigMap.Name, r.HostsConfigMap.Data["hosts"]),
		list(system, "hosts", pods+everyone))

	w.Tailnets[0].Spec.DNS.HostsConfigMap = ""
	r = w.plan()
	equal(t, "has a ConfigMap when it is unset", r.HostsConfigMap != nil, false)
	equal(t, "hosts for the gateway", r.Hosts.String(), everyone)
}
