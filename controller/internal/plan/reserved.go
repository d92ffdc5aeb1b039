package plan

import (
	"net/netip"
	"slices"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
)

// nodeRanges are where every tailnet's nodes have their addresses. Package envelope
// keeps a router's routes out of the same ones.
var nodeRanges = []netip.Prefix{netip.MustParsePrefix("100.64.0.0/10"), netip.MustParsePrefix("fd7a:115c:a1e0::/48")}

// reserved reports whether an address is a node's, or in a reserved network.
func (p *planner) reserved(addr netip.Addr) bool {
	return slices.ContainsFunc(p.reservations, func(r reservation) bool { return r.prefix.Contains(addr) }) ||
		slices.ContainsFunc(p.nodes, func(node headscale.Node) bool { return slices.Contains(node.Addresses, addr) })
}

// A reservation is a prefix that no site may claim, and its network's name.
type reservation struct {
	network string
	prefix  netip.Prefix
}

func reservations(networks []v1alpha1.ReservedNetwork) []reservation {
	var all []reservation
	for _, network := range networks {
		for _, prefix := range parsePrefixes(network.Prefixes...) {
			all = append(all, reservation{network.Name, prefix})
		}
	}
	for _, prefix := range nodeRanges {
		all = append(all, reservation{"tailnet addresses", prefix})
	}
	return all
}

func (p *planner) overlapsReserved(prefixes []netip.Prefix) Problem {
	for _, r := range p.reservations {
		if i := slices.IndexFunc(prefixes, r.prefix.Overlaps); i >= 0 {
			return problemf(v1alpha1.ReasonOverlapsReserved,
				"%s overlaps %s of the reserved network %q; correct the prefix", prefixes[i], r.prefix, r.network)
		}
	}
	return Problem{}
}
