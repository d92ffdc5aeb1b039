//go:build e2e

package coredns

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"

	"github.com/miekg/dns"

	"github.com/tailmoor/tailmoor/envelope"
)

// Few labels make names meet: as parents, siblings and CNAME targets.
var labels = []string{"a", "b", "c", "x-1"}

// zone is one set of records, in our form and as a zone file.
type zone struct {
	config envelope.DNS
	hosts  string
	file   string
	// owners have records, and aliases holds the CNAMEs among them. Names end in a dot.
	owners  []string
	aliases map[string]string
}

func (z *zone) apex() string { return z.config.Zone + "." }

func (z *zone) randomName(r *rand.Rand, maxDepth int) string {
	name := z.apex()
	for range 1 + r.IntN(maxDepth) {
		name = labels[r.IntN(len(labels))] + "." + name
	}
	return name
}

func generate(r *rand.Rand, apex string) *zone {
	z := &zone{config: envelope.DNS{Zone: apex}, aliases: map[string]string{}}
	z.file = fmt.Sprintf("$ORIGIN %s.\n$TTL 30\n@ SOA ns hostmaster 1 7200 1800 86400 30\n@ NS ns\n", apex)
	if r.IntN(2) == 0 {
		z.config.WildcardAddress = randomAddress(r, 0)
		z.addLine("*", z.config.WildcardAddress)
	}
	for range r.IntN(12) {
		name := z.randomName(r, 3)
		if r.IntN(20) == 0 {
			name = z.apex()
		}
		if !slices.Contains(z.owners, name) {
			z.add(r, name)
		}
	}
	return z
}

func (z *zone) add(r *rand.Rand, name string) {
	z.owners = append(z.owners, name)
	bare := strings.TrimSuffix(name, ".")
	kind := r.IntN(3)
	if kind == 0 && name != z.apex() {
		target := []string{z.randomName(r, 2), z.owners[r.IntN(len(z.owners))], "outside.example."}[r.IntN(5)/2]
		z.aliases[name] = target
		z.config.Records = append(
			z.config.Records,
			envelope.Record{Name: bare, Target: strings.TrimSuffix(target, ".")},
		)
		z.file += name + " CNAME " + target + "\n"
		return
	}
	for i := range 1 + r.IntN(3) {
		address := randomAddress(r, byte(i))
		z.addLine(name, address)
		if kind == 1 {
			z.hosts += address.String() + " " + bare + "\n"
		} else {
			z.config.Records = append(z.config.Records, envelope.Record{Name: bare, Address: address})
		}
	}
}

func (z *zone) addLine(name string, address netip.Addr) {
	z.file += fmt.Sprintf("%s %s %s\n", name, map[bool]string{true: "A", false: "AAAA"}[address.Is4()], address)
}

func randomAddress(r *rand.Rand, last byte) netip.Addr {
	if r.IntN(3) == 0 {
		return netip.AddrFrom16([16]byte{0xfd, byte(r.Uint()), 15: last})
	}
	return netip.AddrFrom4([4]byte{10, byte(r.Uint()), 0, last})
}

func (z *zone) randomQuery(r *rand.Rand) *dns.Msg {
	name := z.randomName(r, 4)
	switch pick := r.IntN(10); {
	case pick == 0:
		name = z.apex()
	case pick < 5 && len(z.owners) > 0:
		name = z.owners[r.IntN(len(z.owners))]
	}
	if r.IntN(4) == 0 {
		name = strings.ToUpper(name)
	}
	types := []uint16{
		dns.TypeA,
		dns.TypeA,
		dns.TypeAAAA,
		dns.TypeCNAME,
		dns.TypeTXT,
		dns.TypeNS,
		dns.TypeSOA,
		dns.TypeANY,
	}
	query := new(dns.Msg).SetQuestion(name, types[r.IntN(len(types))])
	if r.IntN(2) == 0 {
		query.SetEdns0(1232, false)
	}
	return query
}

// exists is true for a name that has records, or names below it.
func (z *zone) exists(name string) bool {
	return name == z.apex() ||
		slices.ContainsFunc(z.owners, func(owner string) bool { return dns.IsSubDomain(name, owner) })
}

// encloser returns the longest name that exists among name and its parents.
func (z *zone) encloser(name string) string {
	for !z.exists(name) {
		_, name, _ = strings.Cut(name, ".")
	}
	return name
}

// follow returns the name at which the CNAMEs from name end, or "" for a loop.
func (z *zone) follow(name string) string {
	for range len(z.aliases) + 1 {
		if z.aliases[name] == "" {
			return name
		}
		name = z.aliases[name]
	}
	return ""
}
