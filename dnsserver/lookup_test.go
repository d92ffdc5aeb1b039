package dnsserver

import (
	"fmt"
	"net/netip"
	"strings"
	"sync"
	"testing"

	"github.com/miekg/dns"

	"github.com/tailmoor/tailmoor/envelope"
)

var addr = netip.MustParseAddr

func example(t testing.TB) Source {
	return Source{
		Config: envelope.DNS{
			Zone:       "corp.test",
			AliasZones: []string{"alias.test", "inner.deep.corp.test"},
			Records: []envelope.Record{
				{Name: "corp.test", Address: addr("10.0.0.1")},
				{Name: "fixed.corp.test", Address: addr("10.0.0.2")},
				{Name: "fixed.corp.test", Address: addr("10.0.0.2")},
				{Name: "www.corp.test", Target: "web.corp.test"},
				{Name: "web.corp.test", Target: "shop.dev.corp.test"},
				{Name: "out.corp.test", Target: "elsewhere.example"},
				{Name: "over.corp.test", Target: "db.alias.test"},
				{Name: "dangling.corp.test", Target: "gone.corp.test"},
				{Name: "ping.corp.test", Target: "pong.corp.test"},
				{Name: "pong.corp.test", Target: "ping.corp.test"},
			},
		},
		Hosts: mustHosts(t, `
			100.64.0.1 shop.dev.corp.test www.corp.test both.corp.test outside.example notcorp.test
			100.64.0.2 db.alias.test a.inner.deep.corp.test
			fd00::2    fixed.corp.test six.corp.test`),
		LocalHosts: mustHosts(t, "10.96.0.1 erp.pods.corp.test erp.alias.test both.corp.test fixed.corp.test"),
		Self:       []netip.Addr{addr("100.64.0.53")},
	}
}

type lookupCase struct {
	name  string
	qtype uint16
	want  string
}

const (
	noData = "NOERROR, (SOA corp.test.)"
	noName = "NXDOMAIN, (SOA corp.test.)"
	toShop = "www.corp.test. CNAME web.corp.test., web.corp.test. CNAME shop.dev.corp.test."
)

func expectAll(t *testing.T, src Source, view View, cases []lookupCase) {
	t.Helper()
	address := serve(t, mustServer(t, Options{}, src), view)
	for _, c := range cases {
		expect(t, address, c.name, c.qtype, c.want)
	}
}

func TestRecords(t *testing.T) {
	expectAll(t, example(t), Peers, []lookupCase{
		{"shop.dev.corp.test.", dns.TypeA, "NOERROR, shop.dev.corp.test. A 100.64.0.1"},
		{"sHoP.Dev.CORP.test.", dns.TypeA, "NOERROR, sHoP.Dev.CORP.test. A 100.64.0.1"},
		{"six.corp.test.", dns.TypeAAAA, "NOERROR, six.corp.test. AAAA fd00::2"},
		{"fixed.corp.test.", dns.TypeA, "NOERROR, fixed.corp.test. A 10.0.0.2"},
		{"fixed.corp.test.", dns.TypeAAAA, noData},
		{"corp.test.", dns.TypeSOA, "NOERROR, corp.test. SOA ns.corp.test."},
		{"alias.test.", dns.TypeNS, "NOERROR, alias.test. NS ns.corp.test."},
		{"ns.corp.test.", dns.TypeA, "NOERROR, ns.corp.test. A 100.64.0.53"},
		{
			"corp.test.",
			dns.TypeANY,
			"NOERROR, corp.test. SOA ns.corp.test., corp.test. NS ns.corp.test., corp.test. A 10.0.0.1",
		},
	})
}

func TestNoSuchNameAndNoSuchTypeAreToldApart(t *testing.T) {
	expectAll(t, example(t), Peers, []lookupCase{
		{"gone.corp.test.", dns.TypeA, noName},
		{"x.shop.dev.corp.test.", dns.TypeA, noName},
		{`shop\.dev.corp.test.`, dns.TypeA, noName},
		{"shop.dev.corp.test.", dns.TypeAAAA, noData},
		{"shop.dev.corp.test.", dns.TypeSOA, noData},
		{"dev.corp.test.", dns.TypeA, noData},
		{"dev.corp.test.", dns.TypeANY, noData},
		{"deep.corp.test.", dns.TypeA, noData},
		{"b.inner.deep.corp.test.", dns.TypeA, "NXDOMAIN, (SOA inner.deep.corp.test.)"},
		{"a.inner.deep.corp.test.", dns.TypeMX, "NOERROR, (SOA inner.deep.corp.test.)"},
	})
}

func TestNamesOutsideEveryZoneAreRefused(t *testing.T) {
	expectAll(t, example(t), Local, []lookupCase{
		{"outside.example.", dns.TypeA, "REFUSED"},
		{"notcorp.test.", dns.TypeA, "REFUSED"},
		{`x\.corp.test.`, dns.TypeA, "REFUSED"},
		{"test.", dns.TypeNS, "REFUSED"},
		{".", dns.TypeNS, "REFUSED"},
	})
}

func TestCNAMEs(t *testing.T) {
	expectAll(t, example(t), Peers, []lookupCase{
		{"www.corp.test.", dns.TypeA, "NOERROR, " + toShop + ", shop.dev.corp.test. A 100.64.0.1"},
		{"www.corp.test.", dns.TypeAAAA, "NOERROR, " + toShop + ", (SOA corp.test.)"},
		{"WWW.corp.test.", dns.TypeCNAME, "NOERROR, WWW.corp.test. CNAME web.corp.test."},
		{"www.corp.test.", dns.TypeANY, "NOERROR, www.corp.test. CNAME web.corp.test."},
		{"out.corp.test.", dns.TypeA, "NOERROR, out.corp.test. CNAME elsewhere.example."},
		{"over.corp.test.", dns.TypeA, "NOERROR, over.corp.test. CNAME db.alias.test., db.alias.test. A 100.64.0.2"},
		{"dangling.corp.test.", dns.TypeA, "NXDOMAIN, dangling.corp.test. CNAME gone.corp.test., (SOA corp.test.)"},
		{"ping.corp.test.", dns.TypeA, "SERVFAIL"},
	})
}

func TestTheWildcardStopsAtNamesThatExist(t *testing.T) {
	src := example(t)
	src.Config.WildcardAddress = addr("10.9.9.9")
	expectAll(t, src, Peers, []lookupCase{
		{"Any.corp.test.", dns.TypeA, "NOERROR, Any.corp.test. A 10.9.9.9"},
		{"a.b.c.corp.test.", dns.TypeA, "NOERROR, a.b.c.corp.test. A 10.9.9.9"},
		{
			"dangling.corp.test.",
			dns.TypeA,
			"NOERROR, dangling.corp.test. CNAME gone.corp.test., gone.corp.test. A 10.9.9.9",
		},
		{"any.corp.test.", dns.TypeAAAA, noData},
		{"six.corp.test.", dns.TypeA, noData},
		{"dev.corp.test.", dns.TypeA, noData},
		{"other.dev.corp.test.", dns.TypeA, noName},
		{"any.alias.test.", dns.TypeA, "NXDOMAIN, (SOA alias.test.)"},
	})
}

func TestLocalHostsExistForLocalClientsAlone(t *testing.T) {
	expectAll(t, example(t), Local, []lookupCase{
		{"erp.pods.corp.test.", dns.TypeA, "NOERROR, erp.pods.corp.test. A 10.96.0.1"},
		{"erp.alias.test.", dns.TypeA, "NOERROR, erp.alias.test. A 10.96.0.1"},
		{"pods.corp.test.", dns.TypeA, noData},
		{"both.corp.test.", dns.TypeA, "NOERROR, both.corp.test. A 10.96.0.1"},
		{"fixed.corp.test.", dns.TypeA, "NOERROR, fixed.corp.test. A 10.0.0.2"},
		{"db.alias.test.", dns.TypeA, "NOERROR, db.alias.test. A 100.64.0.2"},
	})
	expectAll(t, example(t), Peers, []lookupCase{
		{"erp.pods.corp.test.", dns.TypeA, noName},
		{"pods.corp.test.", dns.TypeA, noName},
		{"erp.alias.test.", dns.TypeA, "NXDOMAIN, (SOA alias.test.)"},
		{"both.corp.test.", dns.TypeA, "NOERROR, both.corp.test. A 100.64.0.1"},
	})
}

func TestAnswersAreAuthoritativeFor30Seconds(t *testing.T) {
	address := serve(t, mustServer(t, Options{}, example(t)), Peers)
	found := exchange(t, "udp", address, ask("six.corp.test.", dns.TypeAAAA))
	missing := exchange(t, "udp", address, ask("gone.corp.test.", dns.TypeA))
	soa := missing.Ns[0].(*dns.SOA)
	if !found.Authoritative || !missing.Authoritative || found.Answer[0].Header().Ttl != 30 || soa.Hdr.Ttl != 30 ||
		soa.Minttl != 30 {
		t.Errorf("got\n%v\n%v", found, missing)
	}
}

func TestTheLongestZoneNameIsServed(t *testing.T) {
	name := strings.Repeat("abc.", 63) + "d"
	expectAll(t, Source{Config: envelope.DNS{Zone: name}}, Peers, []lookupCase{
		{name + ".", dns.TypeA, "NOERROR, (SOA " + name + ".)"},
	})
}

func TestABadUpdateKeepsTheLastGoodZones(t *testing.T) {
	s := New(Options{})
	address := serve(t, s, Peers)
	expect(t, address, "six.corp.test.", dns.TypeAAAA, "SERVFAIL")
	if err := s.Update(example(t)); err != nil {
		t.Fatal(err)
	}
	for want, config := range map[string]envelope.DNS{
		"not a DNS name":    {Zone: "a..test"},
		"given twice":       {Zone: "a.test", AliasZones: []string{"A.test."}},
		"the target of":     {Zone: "a.test", Records: []envelope.Record{{Name: "x.a.test"}}},
		"no upstreams":      forwarding().Config,
		"not an IP address": forwarding("resolver.test").Config,
	} {
		if err := s.Update(Source{Config: config}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	expect(t, address, "six.corp.test.", dns.TypeAAAA, "NOERROR, six.corp.test. AAAA fd00::2")
}

func TestAnAnswerNeverMixesTwoVersionsOfTheZone(t *testing.T) {
	version := func(n int) Source {
		target := fmt.Sprintf("v%d.corp.test", n)
		return Source{
			Config: envelope.DNS{
				Zone:    "corp.test",
				Records: []envelope.Record{{Name: "www.corp.test", Target: target}},
			},
			Hosts: mustHosts(t, "10.0.0.1 "+target),
		}
	}
	s := mustServer(t, Options{}, version(0))
	address := serve(t, s, Peers)
	serial := func() uint32 {
		return exchange(t, "udp", address, ask("corp.test.", dns.TypeSOA)).Answer[0].(*dns.SOA).Serial
	}
	before := serial()
	var updates sync.WaitGroup
	updates.Go(func() {
		for n := range 2000 {
			if err := s.Update(version(n)); err != nil {
				t.Error(err)
			}
		}
	})
	for range 200 {
		if reply := exchange(t, "udp", address, ask("www.corp.test.", dns.TypeA)); len(reply.Answer) != 2 {
			t.Errorf("got %s", describe(reply))
		}
	}
	updates.Wait()
	if after := serial(); after <= before {
		t.Errorf("the serial went from %d to %d", before, after)
	}
}

func BenchmarkAnswerAmong10000Names(b *testing.B) {
	var text strings.Builder
	var queries [][]byte
	for i := range 10000 {
		fmt.Fprintf(&text, "10.1.%d.%d host-%d.corp.test\n", i/256, i%256, i)
		packed, _ := ask(fmt.Sprintf("host-%d.corp.test.", i), dns.TypeA).Pack()
		queries = append(queries, packed)
	}
	sess := session{
		server: mustServer(
			b,
			Options{},
			Source{Config: envelope.DNS{Zone: "corp.test"}, Hosts: mustHosts(b, text.String())},
		),
	}
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		sess.handle(b.Context(), queries[i%len(queries)], func([]byte) {})
	}
}
