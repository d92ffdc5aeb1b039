package acl

import (
	"net/netip"
	"slices"
	"strings"

	"go4.org/netipx"
	"tailscale.com/net/tsaddr"
)

// Node is what a policy can see of a node.
type Node struct {
	// User is the owner's name, and empty for a tagged node.
	User string
	Tags []string
	// Addresses are its own, as host prefixes.
	Addresses []netip.Prefix
	// Subnets are the routes that are both advertised and approved.
	Subnets []netip.Prefix
}

// reach is all that lies at or behind the node.
func (n Node) reach() []netip.Prefix { return slices.Concat(n.Addresses, n.Subnets) }

var everything = []netip.Prefix{tsaddr.AllIPv4(), tsaddr.AllIPv6()}

// covers reports whether an alias for a user, group, tag or autogroup includes the node.
func (d *document) covers(alias string, node Node) bool {
	switch {
	case alias == members:
		return node.User != ""
	case alias == tagged:
		return len(node.Tags) > 0
	case isUser(alias):
		return node.User != "" && node.User == strings.TrimSuffix(alias, "@")
	case strings.HasPrefix(alias, "group:"):
		return slices.ContainsFunc(d.Groups[alias], func(user string) bool { return d.covers(user, node) })
	}
	return slices.Contains(node.Tags, alias)
}

func (d *document) resolve(alias string, nodes []Node) []netip.Prefix {
	if alias == "*" || alias == anywhere {
		return everything
	}
	if address, ok := d.Hosts[alias]; ok {
		alias = address
	}
	if prefix, ok := parseAddress(alias); ok {
		return []netip.Prefix{prefix}
	}
	var prefixes []netip.Prefix
	for _, node := range nodes {
		if d.covers(alias, node) {
			prefixes = append(prefixes, node.Addresses...)
		}
	}
	return prefixes
}

// sources differs from resolve in "*", which as a source is only the tailnet and its subnets.
func (d *document) sources(aliases []string, nodes []Node) *netipx.IPSet {
	var prefixes []netip.Prefix
	for _, alias := range aliases {
		if alias != "*" {
			prefixes = append(prefixes, d.resolve(alias, nodes)...)
			continue
		}
		prefixes = append(prefixes, tsaddr.CGNATRange(), tsaddr.TailscaleULARange())
		for _, node := range nodes {
			prefixes = append(prefixes, node.Subnets...)
		}
	}
	return setOf(prefixes)
}

// Approves reports whether autoApprovers lets the node serve the route.
func (p Policy) Approves(node Node, route netip.Prefix) bool {
	approver := func(alias string) bool { return p.doc.covers(alias, node) }
	if tsaddr.IsExitRoute(route) {
		return slices.ContainsFunc(p.doc.AutoApprovers.ExitNode, approver)
	}
	for prefix, approvers := range p.doc.AutoApprovers.Routes {
		if prefix.Bits() <= route.Bits() && prefix.Overlaps(route) && slices.ContainsFunc(approvers, approver) {
			return true
		}
	}
	return false
}

func setOf(prefixes []netip.Prefix) *netipx.IPSet {
	var builder netipx.IPSetBuilder
	for _, prefix := range prefixes {
		builder.AddPrefix(prefix)
	}
	set, _ := builder.IPSet() // only an invalid prefix is an error, and the set leaves it out
	return set
}

func overlaps(set *netipx.IPSet, prefixes []netip.Prefix) bool {
	return slices.ContainsFunc(prefixes, set.OverlapsPrefix)
}
