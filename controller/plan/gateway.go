package plan

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/headscale"
)

type gateway struct {
	*Gateway
	object *v1alpha1.TailnetGateway
	// approvers are the tags that the render names for its routes.
	approvers []string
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

// staticNames returns the names of the gateways' own records.
func (p *planner) staticNames() map[string]Ref {
	names := map[string]Ref{}
	for _, gw := range p.gateways {
		for _, record := range gw.object.Spec.DNS.StaticRecords {
			if gw.serving() {
				names[record.Name] = cmp.Or(names[record.Name], gw.Ref)
			}
		}
	}
	return names
}

func (p *planner) staticAddresses(name string) []netip.Addr {
	var addresses []netip.Addr
	for _, gw := range p.gateways {
		for _, record := range gw.object.Spec.DNS.StaticRecords {
			if addr, err := netip.ParseAddr(record.Address); err == nil && record.Name == name && gw.serving() {
				addresses = append(addresses, addr)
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
		gw.Routes, gw.DNSAddresses = sortedPrefixes(routes), gw.fixedDNSAddresses()
		for _, node := range p.nodes {
			if (node.ID == gw.object.Status.NodeID || p.outlives(gw, node)) && hasAny(node.Tags, gw.Tags) {
				gw.DNSAddresses = append(gw.DNSAddresses, node.Addresses...)
			}
		}
	}
	// Only the oldest takes the egress targets: two would each give way to the other.
	for _, gw := range p.gateways {
		if wanted := gw.object.Spec.Routes.AdvertiseEgressTargets; gw.serving() && (wanted == nil || *wanted) {
			unrouted := p.unroutedTargets()
			gw.Routes = sortedPrefixes(append(gw.Routes, unrouted...))
			gw.Provisional = len(unrouted) > 0 && p.observed.Headscale == nil
			return
		}
	}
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
		// Its status names the node only some time after it has joined.
		id := gw.object.Status.NodeID
		return gw.serving() && hasAny(node.Tags, gw.Tags) && (node.ID == id || id == "" && node.Name == gw.Hostname)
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
			p.oweApprovals(p.nodes, gw.approvers, gw.Routes)
		}
	}
}
