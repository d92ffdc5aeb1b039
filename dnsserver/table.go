package dnsserver

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/miekg/dns"

	"github.com/tailmoor/tailmoor/envelope"
)

// ttl is that of every record of ours, and of negative answers, in seconds.
const ttl = 30

// zone is one of the configured zones.
type zone struct {
	apex    string
	soa, ns dns.RR
	// wildcard answers the names whose closest encloser is the apex.
	wildcard *node
	// forwarder is set for an extra zone.
	forwarder *forwarder
}

// node is a name that exists. One without records only has names below it.
type node struct {
	zone    *zone
	records []dns.RR
}

// table is all that one view sees, by lower-case name. Once built it is never written.
type table struct {
	// nodes has every apex, and every name between a name and the topmost apex above it.
	nodes map[string]*node
	// held has the wildcards of the domains, and their names outside every zone.
	held map[string]*node
}

// closest returns the node of name or else that of its closest encloser, and
// the name that it is filed under. The node is nil outside every zone.
func (t table) closest(name string) (*node, string) {
	for offset, end := 0, false; !end; offset, end = dns.NextLabel(name, offset) {
		if n := t.nodes[name[offset:]]; n != nil {
			return n, name[offset:]
		}
	}
	return nil, ""
}

// create makes name exist in the innermost zone around it, if there is one.
func (t table) create(name string) *node {
	encloser, found := t.closest(name)
	if encloser == nil {
		return nil
	}
	for offset := 0; name[offset:] != found; offset, _ = dns.NextLabel(name, offset) {
		t.nodes[name[offset:]] = &node{zone: encloser.zone}
	}
	return t.nodes[name]
}

// newTable files the records of layers under zones. A name belongs whole to
// the first layer that has it.
func newTable(zones, domains []*zone, layers ...layer) table {
	t := table{nodes: map[string]*node{}, held: map[string]*node{}}
	// Outer zones go first, so that the way down to an inner one exists.
	outerFirst := func(a, b *zone) int { return len(a.apex) - len(b.apex) }
	for _, z := range slices.SortedFunc(slices.Values(zones), outerFirst) {
		t.create(z.apex)
		t.nodes[z.apex] = &node{zone: z}
	}
	for _, l := range layers {
		for name, records := range l {
			var n *node
			if !strings.HasPrefix(name, "*.") {
				n = t.create(name)
			}
			if n == nil {
				t.hold(name, records, domains)
			} else if n.records == nil {
				n.records = records
			}
		}
	}
	for _, z := range zones {
		if z.forwarder == nil {
			t.nodes[z.apex].records = append([]dns.RR{z.soa, z.ns}, t.nodes[z.apex].records...)
		}
	}
	return t
}

// layer holds the records of one source, by name.
type layer map[string][]dns.RR

func hostsLayer(h Hosts) layer {
	l := make(layer, len(h.addresses))
	for name, addresses := range h.addresses {
		for _, addr := range addresses {
			l[name] = append(l[name], addressRecord(name, addr))
		}
	}
	return l
}

func staticLayer(records []envelope.Record) (layer, error) {
	l := layer{}
	for _, r := range records {
		name, err := canonical(r.Name)
		if err != nil {
			return nil, fmt.Errorf("records: %w", err)
		}
		if r.Address.IsValid() {
			l.add(addressRecord(name, r.Address))
			continue
		}
		target, err := canonical(r.Target)
		if err != nil {
			return nil, fmt.Errorf("the target of %s: %w", r.Name, err)
		}
		l.add(&dns.CNAME{Hdr: header(name, dns.TypeCNAME), Target: target})
	}
	return l, nil
}

func (l layer) add(record dns.RR) {
	name := record.Header().Name
	if !slices.ContainsFunc(l[name], func(have dns.RR) bool { return dns.IsDuplicate(have, record) }) {
		l[name] = append(l[name], record)
	}
}

func newZone(apex, nameServer string, serial uint32) *zone {
	return &zone{
		apex: apex,
		ns:   &dns.NS{Hdr: header(apex, dns.TypeNS), Ns: nameServer},
		soa: &dns.SOA{
			Hdr: header(apex, dns.TypeSOA), Ns: nameServer, Mbox: below("hostmaster", apex),
			Serial: serial, Refresh: 7200, Retry: 1800, Expire: 86400, Minttl: ttl,
		},
	}
}

// below returns label.apex, or the apex if that would be too long for DNS.
func below(label, apex string) string {
	if len(label)+len(apex) > maxNameLength {
		return apex
	}
	return label + "." + apex
}

func addressRecord(name string, addr netip.Addr) dns.RR {
	addr = addr.Unmap()
	if addr.Is4() {
		return &dns.A{Hdr: header(name, dns.TypeA), A: addr.AsSlice()}
	}
	return &dns.AAAA{Hdr: header(name, dns.TypeAAAA), AAAA: addr.AsSlice()}
}

func header(name string, rrtype uint16) dns.RR_Header {
	return dns.RR_Header{Name: name, Rrtype: rrtype, Class: dns.ClassINET, Ttl: ttl}
}
