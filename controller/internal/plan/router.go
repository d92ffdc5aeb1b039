package plan

import (
	"cmp"
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
)

type router struct {
	*Router
	object *v1alpha1.TailnetGateway
	// inPolicy are the routes that the render has for it.
	inPolicy []netip.Prefix
	// unnamed says which further replicas can't have their hostname.
	unnamed map[int32]Problem
}

func (p *planner) admitRouters() {
	for _, rt := range p.routers {
		spec := rt.object.Spec
		status := rt.object.Status
		rt.Active = !spec.Suspended()
		rt.Hostname = spec.Hostname
		rt.Tags = sorted(spec.Tags)
		if pinned := p.held(status.Tailnet, status.Tags...); len(pinned) > 0 {
			rt.Active = true
			rt.Hostname = status.Hostname
			rt.Tags = sorted(pinned)
		}
	}
}

func (rt *router) serving() bool { return rt.Active && !rt.Withdrawn }

func (p *planner) staticAddresses(name string) []netip.Addr {
	var addresses []netip.Addr
	for _, rt := range p.routers {
		for _, record := range rt.staticRecords() {
			if record.Address.IsValid() && record.Name == name && rt.serving() {
				addresses = append(addresses, record.Address)
			}
		}
	}
	return addresses
}

// fixedDNSAddresses are those that the agent answers besides its own.
func (rt *router) fixedDNSAddresses() []netip.Addr {
	spec := rt.object.Spec
	candidates := []string{spec.DNS.Address}
	if spec.Service != nil {
		candidates = append(candidates, spec.Service.LoadBalancerIP)
	}
	var addresses []netip.Addr
	for _, text := range candidates {
		if addr, err := netip.ParseAddr(text); err == nil {
			addresses = append(addresses, addr)
		}
	}
	return slices.Compact(addresses)
}

func (p *planner) chooseRouterRoutes() {
	for _, rt := range p.routers {
		if !rt.serving() {
			continue
		}
		spec := rt.object.Spec
		routes := parsePrefixes(spec.Routes.LAN...)
		if spec.Service != nil {
			routes = append(routes, parsePrefixes(spec.Service.TailnetLBCIDR)...)
		}
		if addr, err := netip.ParseAddr(spec.DNS.Address); err == nil {
			routes = append(routes, hostRoute(addr))
		}
		rt.Routes = sortedPrefixes(routes)
	}
	// Only the oldest takes the egress targets: two would each give way to the other.
	for _, rt := range p.routers {
		if wanted := rt.object.Spec.Routes.AdvertiseEgressTargets; rt.serving() && wanted != nil && *wanted {
			unrouted := p.unroutedTargets()
			rt.Routes = sortedPrefixes(append(rt.Routes, unrouted...))
			rt.Provisional = len(unrouted) > 0 && p.observed.Headscale == nil
			break
		}
	}
	for _, rt := range p.routers {
		if rt.serving() {
			p.settleEntries(rt)
		}
	}
}

// settleEntries works out what the policy has for the router: what its agents
// were given, and what they are about to be.
func (p *planner) settleEntries(rt *router) {
	applied := rt.object.Status.Applied
	// Its envelope is refused for such a route, and an approval is never taken back.
	refused := slices.ContainsFunc(rt.Routes, func(route netip.Prefix) bool {
		return slices.ContainsFunc(nodeRanges, route.Overlaps)
	})
	if !refused && (applied == nil || !rt.frozen()) {
		rt.inPolicy = rt.Routes
		rt.DNSAddresses = rt.fixedDNSAddresses()
	}
	if applied != nil {
		rt.inPolicy = sortedPrefixes(slices.Concat(rt.inPolicy, parsePrefixes(applied.Routes...)))
		for _, text := range applied.DNSAddresses {
			if addr, err := netip.ParseAddr(text); err == nil && !slices.Contains(rt.DNSAddresses, addr) {
				rt.DNSAddresses = append(rt.DNSAddresses, addr)
			}
		}
	}
	for _, record := range rt.records() {
		for _, node := range p.nodes {
			if (node.ID == record.NodeID || p.outlives(rt, record, node)) && hasAny(node.Tags, rt.Tags) {
				rt.DNSAddresses = append(rt.DNSAddresses, node.Addresses...)
			}
		}
	}
}

// frozen reports whether the spec is kept from the router's agents.
func (rt *router) frozen() bool {
	ready := meta.FindStatusCondition(rt.object.Status.Conditions, v1alpha1.ConditionReady)
	return rt.object.Spec.Suspended() || ready != nil && ready.Reason == v1alpha1.ReasonIdentityChanged
}

// unroutedTargets returns a host route for each egress target that nothing
// else covers. Being narrower, it would take the traffic from what does.
func (p *planner) unroutedTargets() []netip.Prefix {
	var routed, unrouted []netip.Prefix
	for _, rt := range p.routers {
		routed = append(routed, rt.Routes...)
	}
	for _, s := range p.sites {
		routed = append(routed, s.Prefixes...)
	}
	for _, node := range p.nodes {
		// An approval counts as well: a router that restarts advertises nothing for a moment.
		if !p.isRouterNode(node) && !slices.ContainsFunc(node.Tags, p.tenantHolds) {
			routed = append(append(routed, node.AvailableRoutes...), node.ApprovedRoutes...)
		}
	}
	for _, eg := range p.egresses {
		for _, to := range eg.destinations {
			if addr := to.literal; addr.IsGlobalUnicast() && !p.reserved(addr) && !covers(routed, addr) {
				unrouted = append(unrouted, hostRoute(addr))
			}
		}
	}
	return unrouted
}

func (p *planner) isRouterNode(node headscale.Node) bool {
	return slices.ContainsFunc(p.routers, func(rt *router) bool {
		return rt.serving() && hasAny(node.Tags, rt.Tags) &&
			slices.ContainsFunc(rt.records(), func(record v1alpha1.GatewayReplicaStatus) bool {
				// Its status names the node only some time after it has joined.
				return node.ID == record.NodeID || record.NodeID == "" && node.Name == rt.hostnameOf(record.Number)
			})
	})
}

func (p *planner) setRouterConditions() {
	for _, rt := range p.routers {
		if !rt.serving() {
			continue
		}
		var holders []Ref
		for _, tag := range rt.Tags {
			holders = append(holders, p.tagHolders[tag]...)
		}
		rt.KeyProblem = cmp.Or(predecessor(rt.Ref, slices.Concat(holders, p.hostnameHolders[rt.Hostname])),
			p.undeclared(rt.Tags...))
		if rt.object.Status.NodeID == "" {
			rt.KeyProblem = cmp.Or(rt.KeyProblem, p.unwritten(rt.Tags...))
		}
		if p.observed.Headscale != nil && !p.observed.Headscale.Stale {
			p.oweApprovals(p.nodes, p.routeApprovers[&rt.Part], rt.inPolicy)
		}
	}
}
