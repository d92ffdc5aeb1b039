package plan

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
	"github.com/tailmoor/tailmoor/controller/internal/texts"
)

// A destination is where an egress target leads, as far as the plan can tell.
// For a name that only split DNS knows, that is nowhere.
type destination struct {
	port policy.Port
	// literal is the target's own address, if it is not a name.
	literal netip.Addr
	// tag is that of the node that the name stands for.
	tag       string
	addresses []netip.Addr
}

func (d destination) grant(from string) policy.Grant {
	grant := policy.Grant{Src: []string{from}, Dst: texts.Of(d.addresses), IP: []string{d.port.String()}}
	if d.tag != "" {
		grant.Dst = []string{d.tag}
	}
	return grant
}

func (p *planner) resolveEgressTargets() {
	for _, eg := range p.egresses {
		if eg.Withdrawn {
			continue
		}
		ports := p.listenPorts(eg)
		for _, target := range eg.object.Spec.Targets {
			var to destination
			if addr, err := netip.ParseAddr(target.Address); err == nil {
				to = destination{literal: addr.Unmap(), addresses: []netip.Addr{addr.Unmap()}}
			} else {
				to = p.resolveName(target.Address)
				eg.Provisional = eg.Provisional || p.observed.Headscale == nil
			}
			to.port = policyPort(target.Protocol, target.Port)
			eg.destinations = append(eg.destinations, to)
			eg.Targets = append(eg.Targets, EgressTarget{Name: target.Name, ListenPort: ports[target.Name]})
		}
	}
}

// resolveName finds the node or record that a name stands for. Headscale does
// not tell its MagicDNS domain, so a node is known by the first label.
func (p *planner) resolveName(name string) destination {
	label, _, _ := strings.Cut(name, ".")
	var ownsHostname, ownsWildcard *ingress
	for _, in := range p.ingresses {
		// Any tenant can take the MagicDNS name of a node that has left.
		claims := !IsNodeName(p.tailnet.Spec.DNS, name) || p.trusts(in.Ref.Namespace)
		if claims && slices.Contains(in.Names, name) {
			return p.toIngress(in)
		}
		if claims && in.nameFor(name) != "" {
			ownsWildcard = in
		}
		if in.ownsHostnameOf(name) {
			ownsHostname = in
		}
	}
	if addresses := p.staticAddresses(name); len(addresses) > 0 {
		return destination{addresses: addresses}
	}
	if ownsWildcard != nil {
		return p.toIngress(ownsWildcard)
	}
	// A tenant's node may call itself anything, so only its claim counts.
	for _, node := range p.nodes {
		if node.GivenName == label && !slices.ContainsFunc(node.Tags, p.tenantMayHave) {
			to := destination{addresses: node.Addresses}
			if len(node.Tags) > 0 {
				to.tag = slices.Min(node.Tags)
			}
			return to
		}
	}
	if ownsHostname != nil {
		return p.toIngress(ownsHostname)
	}
	return destination{}
}

// toIngress leads nowhere while the tag's last holder may still have a node.
func (p *planner) toIngress(in *ingress) destination {
	if predecessor(in.Ref, p.tagHolders[in.Tag]).Exists() {
		return destination{}
	}
	return destination{tag: in.Tag, addresses: p.addressesOf(&in.Agent)}
}

// tenantMayHave reports whether some ingress has the tag, or could ask for it.
func (p *planner) tenantMayHave(tag string) bool {
	return p.tenantHolds(tag) || p.offLimits[tag] == "" && matchAny(p.ingressTagGlobs("*"), tag)
}

// diagnoseTargets says what Headscale has against each target.
func (p *planner) diagnoseTargets(eg *egress) {
	if p.live == nil {
		return
	}
	for i, to := range eg.destinations {
		target := &eg.Targets[i]
		target.Route, target.Problem = p.observed.Headscale.diagnose(eg.Tag, to)
	}
}

// DiagnoseTarget says what Headscale has against an egress with this tag
// reaching a target at an address. It is for the names that only the agent can resolve.
func (h *Headscale) DiagnoseTarget(tag string, target v1alpha1.Target, resolved netip.Addr) Problem {
	_, problem := h.diagnose(tag, destination{
		addresses: []netip.Addr{resolved.Unmap()},
		port:      policyPort(target.Protocol, target.Port),
	})
	return problem
}

func (h *Headscale) diagnose(from string, to destination) (route netip.Prefix, problem Problem) {
	if len(to.addresses) == 0 || h.Policy == nil {
		return route, problem
	}
	addr := to.addresses[0]
	reach := policy.Destination{Addrs: to.addresses}
	var advertised, approved []netip.Prefix
	for _, node := range h.Nodes {
		if slices.Contains(node.Addresses, addr) {
			reach.Tags = node.Tags
			approved = append(approved, hostRoute(addr))
		}
		advertised = append(advertised, node.AvailableRoutes...)
		approved = append(approved, served(node)...)
	}
	route = covering(approved, addr)
	switch offered := covering(advertised, addr); {
	case !route.IsValid() && offered.IsValid():
		return offered, problemf(v1alpha1.ReasonNotApproved,
			"%s is advertised, but not approved; declare a TailnetSite for it", offered)
	case !route.IsValid():
		return route, problemf(v1alpha1.ReasonNotAdvertised, "no node has %s or advertises a route to it", addr)
	case !h.Policy.Allows(from, reach, to.port):
		return route, h.noGrant(to.grant(from))
	}
	return route, problem
}

// served returns the routes that a node both advertises and is approved for.
func served(node headscale.Node) []netip.Prefix {
	return slices.DeleteFunc(slices.Clone(node.AvailableRoutes), func(route netip.Prefix) bool {
		return !slices.Contains(node.ApprovedRoutes, route)
	})
}
