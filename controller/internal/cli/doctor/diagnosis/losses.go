package diagnosis

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
	"github.com/tailmoor/tailmoor/envelope"
)

// A comparison holds today's policy against the access that an ingress's agent will have.
type comparison struct {
	policy *policy.Document
	// reading is nil if Headscale could not be asked.
	reading *plan.Headscale
	node    policy.Destination
	// ingressTags are those of all the Tailnet's ingresses.
	ingressTags map[string]bool
}

// lost lists who can use an expose today and will be refused: each source of a rule, and if
// Headscale was read, the users and tags for which it stands.
func (c comparison) lost(expose string, access plan.Access) (lost []string) {
	target := access.Routes[expose]
	var allowed []envelope.Callers
	for _, set := range access.Callers {
		if slices.Contains(target.Allow, set.Name) {
			allowed = append(allowed, set)
		}
	}
	// Of a host with a list of its own, only the holders of the capability get past the 403 today.
	getsIn := func(source string) bool { return !target.Restricted || c.policy.AllowsExpose(source, c.node, expose) }
	resolver := plan.NewResolver(c.policy, c.reading)
	for _, source := range c.policy.SourcesReaching(c.node, cmp.Or(target.Ports...)) {
		isSource := func(set envelope.Callers) bool {
			return plan.AdmissionOf(set).Source == source && set.Until.IsZero()
		}
		if slices.ContainsFunc(allowed, isSource) {
			continue
		}
		today, _ := resolver.Resolve(source)
		names := slices.DeleteFunc(c.refused(today, allowed), func(name string) bool { return !getsIn(name) })
		switch {
		case slices.Equal(names, []string{source}), c.reading == nil && getsIn(source):
			lost = append(lost, source)
		case len(names) > 0:
			lost = append(lost, source+" ("+strings.Join(names, ", ")+")")
		}
	}
	return lost
}

// refused names the users, tags and networks in today's set that none of the allowed sets has.
func (c comparison) refused(today envelope.Callers, allowed []envelope.Callers) (names []string) {
	if c.reading == nil {
		return nil
	}
	loses := func(in func(envelope.Callers) bool) bool { return in(today) && !slices.ContainsFunc(allowed, in) }
	for _, user := range c.reading.Users {
		if loses(func(set envelope.Callers) bool { return hasUser(set, user) }) {
			names = append(names, spelling(user))
		}
	}
	for _, node := range c.reading.Nodes {
		hasNode := func(set envelope.Callers) bool { return hasTagged(set, node) }
		if len(node.Tags) > 0 && !c.isIngress(node) && loses(hasNode) {
			names = append(names, node.Tags...)
		}
	}
	for _, prefix := range today.Prefixes {
		if prefix.Bits() > 0 && loses(func(set envelope.Callers) bool { return covers(set, prefix) }) {
			names = append(names, prefix.String())
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// isIngress reports whether the node is that of an ingress, which calls nobody.
func (c comparison) isIngress(node headscale.Node) bool {
	return slices.ContainsFunc(node.Tags, func(tag string) bool { return c.ingressTags[tag] })
}

func spelling(user headscale.User) string {
	name := cmp.Or(user.Name, user.Email, user.ProviderID)
	if !strings.Contains(name, "@") {
		name += "@"
	}
	return name
}

func hasUser(set envelope.Callers, user headscale.User) bool {
	everyAddress := netip.PrefixFrom(netip.IPv4Unspecified(), 0)
	return set.AnyUser || slices.Contains(set.Users, user.ID) || covers(set, everyAddress)
}

func hasTagged(set envelope.Callers, node headscale.Node) bool {
	hasTag := func(tag string) bool { return slices.Contains(set.Tags, tag) }
	hasAddress := func(addr netip.Addr) bool { return covers(set, netip.PrefixFrom(addr, addr.BitLen())) }
	return set.AnyTag || slices.ContainsFunc(node.Tags, hasTag) || slices.ContainsFunc(node.Addresses, hasAddress)
}

func covers(set envelope.Callers, network netip.Prefix) bool {
	return slices.ContainsFunc(set.Prefixes, func(prefix netip.Prefix) bool {
		return prefix.Bits() <= network.Bits() && prefix.Contains(network.Addr())
	})
}
