package policy

import (
	"errors"
	"maps"
	"net/netip"
	"slices"
	"strings"
)

// Members are those for whom a source stands.
type Members struct {
	// Users are spelled as in the policy, such as alice@.
	Users    []string
	Tags     []string
	Prefixes []netip.Prefix
	// AnyUser stands for every node that has no tag, and AnyTag for every node that has one.
	AnyUser, AnyTag bool
}

// ErrNeedsPolicy means that only a policy can say whom a source stands for.
var ErrNeedsPolicy = errors.New("the policy is not known")

var allAddresses = []netip.Prefix{netip.MustParsePrefix("0.0.0.0/0"), netip.MustParsePrefix("::/0")}

// MembersOf expands a source of a rule. The document declares groups and hosts, and may be nil.
func MembersOf(source string, d *Document) (Members, error) {
	source = normalAlias(source)
	switch kind := classify(source); {
	case kind == aliasEveryone || source == autogroupAll:
		return Members{Prefixes: allAddresses}, nil
	case kind == aliasUser:
		return Members{Users: []string{source}}, nil
	case kind == aliasTag:
		return Members{Tags: []string{source}}, nil
	case kind == aliasNetwork:
		prefix, _ := parseNetwork(source)
		return networkMembers(prefix)
	case source == autogroupMember:
		return Members{AnyUser: true}, nil
	case source == autogroupTagged:
		return Members{AnyTag: true}, nil
	case kind == aliasAutogroup:
		return Members{}, errors.New("no such autogroup can be a source")
	case d == nil:
		return Members{}, ErrNeedsPolicy
	case !d.Declares(source):
		return Members{}, errors.New("the policy does not declare it")
	case kind == aliasGroup:
		return Members{Users: d.names().members[source]}, nil
	}
	return networkMembers(d.names().hosts[source])
}

func networkMembers(prefix netip.Prefix) (Members, error) {
	if !prefix.IsValid() || prefix.Addr().Is4In6() {
		return Members{}, errors.New("it is not an IPv4 or IPv6 network")
	}
	return Members{Prefixes: []netip.Prefix{prefix.Masked()}}, nil
}

// SourcesNaming returns, sorted, the sources of the rules that open the port and have the very tag
// among their destinations. A wildcard, an autogroup or an address does not count.
func (d *Document) SourcesNaming(tag string, port Port) []string {
	return sourcesOf(slices.DeleteFunc(slices.Clone(d.reach().byAlias[tag]), func(r *reachRule) bool {
		return r.via || !r.opens(port)
	}))
}

// SourcesReaching returns, sorted, the sources of all rules that open the port of the destination,
// whatever they call it. For an Open policy that is "*".
func (d *Document) SourcesReaching(dst Destination, port Port) []string {
	if d.Open() {
		return []string{everyone}
	}
	return sourcesOf(d.reach().rulesTo(dst, func(r *rule) bool { return r.opens(port) }))
}

// Sources returns those of all acls and grants, sorted.
func (d *Document) Sources() (all []string) {
	for _, r := range slices.Concat(aclRules(d.root.get(keyACLs)), grantRules(d.root.get(keyGrants))) {
		all = append(all, r.src...)
	}
	return slices.Compact(slices.Sorted(slices.Values(all)))
}

func sourcesOf(rules []*reachRule) []string {
	sources := map[string]bool{}
	for _, r := range rules {
		maps.Copy(sources, r.sources)
	}
	return slices.Sorted(maps.Keys(sources))
}

// A Wildcard is a source that takes in any new node with a tag, and a destination that it may reach.
type Wildcard struct{ Source, Destination string }

// In reports whether the grant has both the source and the destination.
func (w Wildcard) In(g Grant) bool {
	return slices.Contains(normalAliases(g.Src), w.Source) && slices.Contains(normalAliases(g.Dst), w.Destination)
}

// nodeRanges are those from which Headscale gives out addresses.
var nodeRanges = []netip.Prefix{netip.MustParsePrefix("100.64.0.0/10"), netip.MustParsePrefix("fd7a:115c:a1e0::/48")}

// Wildcards lists where a node can go although no rule names its tag. An Open policy has one, from
// "*" to "*".
func (d *Document) Wildcards() []Wildcard {
	if d.Open() {
		return []Wildcard{{everyone, everyone}}
	}
	var found []Wildcard
	for _, r := range slices.Concat(aclRules(d.root.get(keyACLs)), grantRules(d.root.get(keyGrants))) {
		for _, src := range r.src {
			if !d.takesInNewNodes(src) || !slices.ContainsFunc(r.services, opensPort) {
				continue
			}
			for _, dst := range r.dst {
				// A node with a tag has no user, and so no nodes of its own to reach.
				if dst != autogroupSelf {
					found = append(found, Wildcard{src, dst})
				}
			}
		}
	}
	return found
}

func (d *Document) takesInNewNodes(source string) bool {
	if network, ok := d.names().network(source); ok {
		return !network.IsSingleIP() && slices.ContainsFunc(nodeRanges, network.Overlaps)
	}
	return source == everyone || source == autogroupTagged || source == autogroupAll
}

// LeadsInto reports whether some rule opens a port in a routed network, other than a rule for just one of the
// networks that are excepted.
func (d *Document) LeadsInto(route netip.Prefix, except []netip.Prefix) bool {
	if d.Open() {
		return true
	}
	rules := slices.Clone(d.reach().byAlias[everyone])
	for network, others := range d.reach().byNetwork {
		if network.Overlaps(route) && !slices.Contains(except, network) {
			rules = append(rules, others...)
		}
	}
	return slices.ContainsFunc(rules, func(r *reachRule) bool {
		return len(r.src) > 0 && slices.ContainsFunc(r.services, opensPort)
	})
}

func opensPort(service string) bool { return !strings.HasPrefix(service, appService) }
