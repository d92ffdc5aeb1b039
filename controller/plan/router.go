package plan

import (
	"cmp"
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/headscale"
)

type gateway struct {
	*Router
	object *v1alpha1.TailnetGateway
	// approvers are the tags that the render names for its routes.
	approvers []string
	// inPolicy are the routes that the render has for it.
	inPolicy []netip.Prefix
	// unnamed says which further replicas can't have their hostname.
	unnamed map[int32]Problem
}

func (p *planner) admitGateways() {
	for _, gw := range p.gateways {
		spec, status := gw.object.Spec, gw.object.Status
		gw.Active, gw.Hostname, gw.Tags = !spec.Suspended(), spec.Hostname, sorted(spec.Tags)
		if pinned := p.held(status.Tailnet, status.Tags...); len(pinned) > 0 {
			gw.Active, gw.Hostname, gw.Tags = true, status.Hostname, sorted(pinned)
		}
	}
}

func (gw *gateway) serving() bool { return gw.Active && !gw.Withdrawn }

func (p *planner) staticAddresses(name string) []netip.Addr {
	var addresses []netip.Addr
	for _, gw := range p.gateways {
		for _, record := range gw.staticRecords() {
			if record.Address.IsValid() && record.Name == name && gw.serving() {
				addresses = append(addresses, record.Address)
			}
		}
	}
	return addresses
}

// fixedDNSAddresses are those that the agent answers besides its own.
func (gw *gateway) fixedDNSAddresses() []netip.Addr {
	spec := gw.object.Spec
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

func (p *planner) routeGateways() {
	for _, gw := range p.gateways {
		if !gw.serving() {
			continue
		}
		spec := gw.object.Spec
		routes := parsePrefixes(spec.Routes.LAN...)
		if spec.Service != nil {
			routes = append(routes, parsePrefixes(spec.Service.TailnetLBCIDR)...)
		}
		if addr, err := netip.ParseAddr(spec.DNS.Address); err == nil {
			routes = append(routes, hostRoute(addr))
		}
		gw.Routes = sortedPrefixes(routes)
	}
	// Only the oldest takes the egress targets: two would each give way to the other.
	for _, gw := range p.gateways {
		if wanted := gw.object.Spec.Routes.AdvertiseEgressTargets; gw.serving() && wanted != nil && *wanted {
			unrouted := p.unroutedTargets()
			gw.Routes = sortedPrefixes(append(gw.Routes, unrouted...))
			gw.Provisional = len(unrouted) > 0 && p.observed.Headscale == nil
			break
		}
	}
	for _, gw := range p.gateways {
		if gw.serving() {
			p.settleEntries(gw)
		}
	}
}

// settleEntries works out what the policy has for the gateway: what its agents
// were given, and what they are about to be.
func (p *planner) settleEntries(gw *gateway) {
	applied := gw.object.Status.Applied
	// Its envelope is refused for such a route, and an approval is never taken back.
	refused := slices.ContainsFunc(gw.Routes, func(route netip.Prefix) bool { return slices.ContainsFunc(nodeRanges, route.Overlaps) })
	if !refused && (applied == nil || !gw.frozen()) {
		gw.inPolicy, gw.DNSAddresses = gw.Routes, gw.fixedDNSAddresses()
	}
	if applied != nil {
		gw.inPolicy = sortedPrefixes(slices.Concat(gw.inPolicy, parsePrefixes(applied.Routes...)))
		for _, text := range applied.DNSAddresses {
			if addr, err := netip.ParseAddr(text); err == nil && !slices.Contains(gw.DNSAddresses, addr) {
				gw.DNSAddresses = append(gw.DNSAddresses, addr)
			}
		}
	}
	for _, record := range gw.records() {
		for _, node := range p.nodes {
			if (node.ID == record.NodeID || p.outlives(gw, record, node)) && hasAny(node.Tags, gw.Tags) {
				gw.DNSAddresses = append(gw.DNSAddresses, node.Addresses...)
			}
		}
	}
}

// frozen reports whether the spec is kept from the gateway's agents.
func (gw *gateway) frozen() bool {
	ready := meta.FindStatusCondition(gw.object.Status.Conditions, v1alpha1.ConditionReady)
	return gw.object.Spec.Suspended() || ready != nil && ready.Reason == v1alpha1.ReasonIdentityChanged
}

// unroutedTargets returns a host route for each egress target that nothing
// else covers. Being narrower, it would take the traffic from what does.
func (p *planner) unroutedTargets() []netip.Prefix {
	var routed, unrouted []netip.Prefix
	for _, gw := range p.gateways {
		routed = append(routed, gw.Routes...)
	}
	for _, s := range p.sites {
		routed = append(routed, s.Prefixes...)
	}
	for _, node := range p.nodes {
		// An approval counts as well: a router that restarts advertises nothing for a moment.
		if !p.isGateway(node) && !slices.ContainsFunc(node.Tags, p.tenantHolds) {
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

func (p *planner) isGateway(node headscale.Node) bool {
	return slices.ContainsFunc(p.gateways, func(gw *gateway) bool {
		return gw.serving() && hasAny(node.Tags, gw.Tags) && slices.ContainsFunc(gw.records(), func(record v1alpha1.GatewayReplicaStatus) bool {
			// Its status names the node only some time after it has joined.
			return node.ID == record.NodeID || record.NodeID == "" && node.Name == gw.hostnameOf(record.Number)
		})
	})
}

func (p *planner) judgeGateways() {
	for _, gw := range p.gateways {
		if !gw.serving() {
			continue
		}
		var holders []Ref
		for _, tag := range gw.Tags {
			holders = append(holders, p.tagHolders[tag]...)
		}
		gw.KeyProblem = cmp.Or(predecessor(gw.Ref, slices.Concat(holders, p.hostnameHolders[gw.Hostname])), p.undeclared(gw.Tags...))
		if gw.object.Status.NodeID == "" {
			gw.KeyProblem = cmp.Or(gw.KeyProblem, p.unwritten(gw.Tags...))
		}
		if p.observed.Headscale != nil && !p.observed.Headscale.Stale {
			p.oweApprovals(p.nodes, gw.approvers, gw.inPolicy)
		}
	}
}
