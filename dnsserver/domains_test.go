package dnsserver

import (
	"strings"
	"testing"

	"github.com/miekg/dns"

	"github.com/tailmoor/tailmoor/envelope"
)

func TestADomainsHeldNamesAreAnsweredAndNoOtherIsDenied(t *testing.T) {
	config := envelope.DNS{Zone: "corp.test", Domains: []string{"shop.test", "apps.corp.test"}}
	hosts, err := ParseHosts([]byte(`
		10.0.0.1 www.shop.test shop.test outside.test own.apps.corp.test
		10.0.0.2 *.eu.shop.test *.apps.corp.test *.outside.test
		10.0.0.3 own.eu.shop.test`), 0, config.Domains...)
	if skipped := hosts.Skipped(); err != nil || !strings.Contains(skipped, `"*.outside.test"`) || hosts.skipped != 1 {
		t.Fatalf("got %v, and skipped %s", err, skipped)
	}
	address := serve(t, mustServer(t, Options{}, Source{Config: config, Hosts: hosts}), Peers)
	for name, want := range map[string]string{
		"WWW.shop.test.":      "NOERROR, WWW.shop.test. A 10.0.0.1",
		"shop.test.":          "NOERROR, shop.test. A 10.0.0.1",
		"a.eu.shop.test.":     "NOERROR, a.eu.shop.test. A 10.0.0.2",
		"own.eu.shop.test.":   "NOERROR, own.eu.shop.test. A 10.0.0.3",
		"mail.shop.test.":     "REFUSED",
		"eu.shop.test.":       "REFUSED",
		"a.b.eu.shop.test.":   "REFUSED",
		"outside.test.":       "REFUSED",
		".":                   "REFUSED",
		"a.apps.corp.test.":   "NOERROR, a.apps.corp.test. A 10.0.0.2",
		"own.apps.corp.test.": "NOERROR, own.apps.corp.test. A 10.0.0.1",
		"apps.corp.test.":     "NOERROR, (SOA corp.test.)",
		"other.corp.test.":    "NXDOMAIN, (SOA corp.test.)",
	} {
		expect(t, address, name, dns.TypeA, want)
	}
	expect(t, address, "www.shop.test.", dns.TypeAAAA, "NOERROR, (SOA shop.test.)")
}
