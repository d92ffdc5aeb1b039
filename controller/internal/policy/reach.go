package policy

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// Destination is a node or a routed host, by all that a rule could call it.
type Destination struct {
	Tags  []string
	Addrs []netip.Addr
}

// Port is a port of one protocol.
type Port struct {
	Proto  string // "tcp" or "udp"
	Number uint16
}

// String returns the port as a grant's ip has it, such as "tcp:443".
func (p Port) String() string { return p.Proto + ":" + strconv.Itoa(int(p.Number)) }

// Allows reports whether the policy lets all of source reach the destination on the port. The
// source is written as in a rule. A rule counts if it names the source itself or something that
// includes it: "*", a user's group, an autogroup, a wider prefix. An Open policy allows everything.
func (d *Document) Allows(source string, dst Destination, port Port) bool {
	if d.Open() {
		return true
	}
	port.Proto = strings.ToLower(port.Proto)
	return d.admitsAll(d.reach().rulesTo(dst, func(r *rule) bool { return r.opens(port) }), source)
}

// AllowsAny is Allows for one caller, whom each of the sources stands for.
func (d *Document) AllowsAny(sources []string, dst Destination, port Port) bool {
	return slices.ContainsFunc(sources, func(source string) bool { return d.Allows(source, dst, port) })
}

// admitsAll reports whether the rules admit the source itself, or each member of a group.
func (d *Document) admitsAll(rules []*reachRule, source string) bool {
	source = normalAlias(source)
	if d.admits(rules, source) {
		return true
	}
	members := d.names().members[source]
	return len(members) > 0 && !slices.ContainsFunc(members, func(user string) bool { return !d.admits(rules, user) })
}

func (d *Document) admits(rules []*reachRule, source string) bool {
	wider := []string{source, autogroupAll}
	if source != autogroupAll {
		wider = append(wider, everyone)
	}
	switch classify(source) {
	case aliasUser:
		wider = append(append(wider, autogroupMember), d.names().groups[source]...)
	case aliasGroup:
		wider = append(wider, autogroupMember)
	case aliasTag:
		wider = append(wider, autogroupTagged)
	default:
	}
	network, isNetwork := d.names().network(source)
	return slices.ContainsFunc(rules, func(r *reachRule) bool {
		return slices.ContainsFunc(wider, func(alias string) bool { return r.sources[alias] }) ||
			isNetwork && slices.ContainsFunc(r.networks, func(p netip.Prefix) bool {
				return p.Bits() <= network.Bits() && p.Contains(network.Addr())
			})
	})
}

// reach indexes the rules by destination.
type reach struct {
	byAlias   map[string][]*reachRule
	byNetwork map[netip.Prefix][]*reachRule
	lengths   []int // of the keys of byNetwork
}

type reachRule struct {
	*rule
	sources  map[string]bool
	networks []netip.Prefix // the sources that are addresses
}

func indexRules(root *value, n *names) *reach {
	index := &reach{byAlias: map[string][]*reachRule{}, byNetwork: map[netip.Prefix][]*reachRule{}}
	for _, r := range slices.Concat(aclRules(root.get(keyACLs)), grantRules(root.get(keyGrants))) {
		if r.terms != "" && !r.via {
			continue // It holds on terms that we do not understand, so nobody can count on it.
		}
		indexed := &reachRule{rule: r, sources: make(map[string]bool, len(r.src))}
		for _, src := range r.src {
			indexed.sources[src] = true
			if network, ok := n.network(src); ok {
				indexed.networks = append(indexed.networks, network)
			}
		}
		for _, dst := range r.dst {
			if network, ok := n.network(dst); ok {
				index.byNetwork[network] = append(index.byNetwork[network], indexed)
				index.lengths = append(index.lengths, network.Bits())
			} else {
				index.byAlias[dst] = append(index.byAlias[dst], indexed)
			}
		}
	}
	slices.Sort(index.lengths)
	index.lengths = slices.Compact(index.lengths)
	return index
}

// rulesTo returns the rules that give somebody the wanted service of the destination.
func (x *reach) rulesTo(dst Destination, wanted func(*rule) bool) []*reachRule {
	rules := slices.Clone(x.byAlias[everyone])
	if len(dst.Tags) > 0 {
		rules = append(rules, x.byAlias[autogroupTagged]...)
	}
	for _, tag := range dst.Tags {
		rules = append(rules, x.byAlias[tag]...)
	}
	for _, addr := range dst.Addrs {
		for _, bits := range x.lengths {
			if network, err := addr.Unmap().Prefix(bits); err == nil {
				rules = append(rules, x.byNetwork[network]...)
			}
		}
	}
	// A grant with via leads through a router, and so never to a tagged node itself.
	return slices.DeleteFunc(rules, func(r *reachRule) bool { return r.via && len(dst.Tags) > 0 || !wanted(r.rule) })
}
