package dnsserver

import (
	"fmt"
	"strings"

	"github.com/miekg/dns"
)

// within reports whether a name is domain or lies below it. Both end in a dot.
func within(name, domain string) bool {
	return name == domain || strings.HasSuffix(name, "."+domain)
}

// domainZones returns a zone for each domain. These only lend their SOA to empty
// answers, and are not in the table, so that they deny no name.
func domainZones(domains []string, nameServer string, serial uint32) ([]*zone, error) {
	var zones []*zone
	for _, domain := range domains {
		apex, err := canonical(domain)
		if err != nil {
			return nil, fmt.Errorf("domains: %w", err)
		}
		zones = append(zones, newZone(apex, nameServer, serial))
	}
	return zones, nil
}

// hold files a name of the hosts that the zones do not have: a wildcard, or a name
// outside all of them. It passes over one that lies in none of the domains.
func (t table) hold(name string, records []dns.RR, domains []*zone) {
	for _, domain := range domains {
		if !within(name, domain.apex) || t.held[name] != nil {
			continue
		}
		held := &node{zone: domain, records: records}
		// Inside a zone, an NXDOMAIN for a wildcard's parent would deny all below it.
		if parent := t.create(strings.TrimPrefix(name, "*.")); parent != nil && parent.zone.forwarder == nil {
			held.zone = parent.zone
		}
		t.held[name] = held
	}
}

// heldNode returns the node of a name in one of the domains, or that of its
// wildcard, whose star is exactly one label.
func (t table) heldNode(name string) *node {
	if len(t.held) == 0 {
		return nil
	}
	if n := t.held[name]; n != nil {
		return n
	}
	parent, _ := dns.NextLabel(name, 0)
	return t.held["*."+name[parent:]]
}
