package acl

import (
	"net/netip"
	"slices"
	"strings"

	"go4.org/netipx"
	"tailscale.com/tailcfg"
)

// Rules is a policy resolved against one set of nodes.
type Rules []rule

// rule gives its sources either ports or capabilities at its destinations.
type rule struct {
	src, dst  *netipx.IPSet
	protocols []int
	ports     []tailcfg.PortRange
	caps      tailcfg.PeerCapMap
}

// Compile resolves the policy. One with neither acls nor grants allows everything.
func (p Policy) Compile(nodes []Node) Rules {
	d := &p.doc
	if d.ACLs == nil && d.Grants == nil {
		return Rules{{src: setOf(everything), dst: setOf(everything), ports: []tailcfg.PortRange{tailcfg.PortRangeAny}}}
	}
	// Parse has seen every error that is dropped below.
	var rules Rules
	for _, e := range d.ACLs {
		protocols, _ := parseProtocol(strings.ToLower(e.Proto))
		for _, dst := range e.Dst {
			alias, ports, _ := parseDestination(dst)
			rules = append(rules, d.expand(rule{protocols: protocols, ports: ports}, e.Src, alias, nodes)...)
		}
	}
	for _, g := range d.Grants {
		for _, dst := range g.Dst {
			for _, service := range g.IP {
				protocols, ports, _ := parseService(service)
				rules = append(rules, d.expand(rule{protocols: protocols, ports: ports}, g.Src, dst, nodes)...)
			}
			if len(g.App) > 0 {
				rules = append(rules, d.expand(rule{caps: g.App}, g.Src, dst, nodes)...)
			}
		}
	}
	return slices.DeleteFunc(rules, func(r rule) bool { return len(r.src.Ranges()) == 0 })
}

// expand fills in the two ends of r. For autogroup:self that takes one rule for each source node.
func (d *document) expand(r rule, src []string, dst string, nodes []Node) []rule {
	sources := d.sources(src, nodes)
	if dst != self {
		r.src = sources
		r.dst = setOf(d.resolve(dst, nodes))
		return []rule{r}
	}
	var rules []rule
	for _, node := range nodes {
		if node.User != "" && overlaps(sources, node.Addresses) {
			r.src = setOf(node.Addresses)
			r.dst = setOf(d.resolve(node.User+"@", nodes))
			rules = append(rules, r)
		}
	}
	return rules
}

// Filter returns the packet filter that the node enforces. It is never nil,
// which a client would read as "unchanged".
func (rules Rules) Filter(node Node) []tailcfg.FilterRule {
	filter, reach := []tailcfg.FilterRule{}, setOf(node.reach())
	for _, r := range rules {
		if !r.dst.Overlaps(reach) {
			continue
		}
		out := tailcfg.FilterRule{IPProto: r.protocols}
		for _, src := range r.src.Prefixes() {
			out.SrcIPs = append(out.SrcIPs, src.String())
		}
		destinations := slices.DeleteFunc(r.dst.Prefixes(), func(dst netip.Prefix) bool {
			return !reach.OverlapsPrefix(dst)
		})
		for _, dst := range destinations {
			for _, ports := range r.ports {
				out.DstPorts = append(out.DstPorts, tailcfg.NetPortRange{IP: dst.String(), Ports: ports})
			}
		}
		if r.caps != nil {
			out.CapGrant = []tailcfg.CapGrant{{Dsts: destinations, CapMap: r.caps}}
		}
		filter = append(filter, out)
	}
	return filter
}

// Peers reports whether the two nodes are told of each other.
func (rules Rules) Peers(a, b Node) bool {
	return rules.connect(a.reach(), b.reach())
}

// ShowsRoute reports whether the node is told of another's route. Access to any
// part of the route shows all of it.
func (rules Rules) ShowsRoute(node Node, route netip.Prefix) bool {
	return rules.connect(node.reach(), []netip.Prefix{route})
}

// connect reports whether some rule leads from either side to the other.
func (rules Rules) connect(a, b []netip.Prefix) bool {
	return slices.ContainsFunc(rules, func(r rule) bool {
		return overlaps(r.src, a) && overlaps(r.dst, b) || overlaps(r.src, b) && overlaps(r.dst, a)
	})
}
