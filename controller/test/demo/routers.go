package demo

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"tailscale.com/net/tsaddr"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/envelope"
)

// router stands in for a subnet router outside the cluster. It is the agent in its gateway role.
type router struct {
	tag      string
	envelope envelope.Envelope
}

// missingRouters returns routers for the sites and the egress targets that no TailnetGateway serves, one for each tag.
func missingRouters(result *plan.Result, sites []*v1alpha1.TailnetSite) []router {
	routes := map[string][]netip.Prefix{}
	var all []netip.Prefix
	offer := func(tags []string, route netip.Prefix) {
		tag := "tag:router"
		if i := slices.IndexFunc(tags, func(tag string) bool { return strings.HasPrefix(tag, "tag:") }); i >= 0 {
			tag = tags[i]
		}
		routes[tag] = append(routes[tag], route)
		all = append(all, route)
	}
	for _, gw := range result.Routers {
		all = append(all, gw.Routes...)
	}
	approvers := result.Tailnet.Spec.Policy.RouteApprovers
	for _, site := range result.Sites {
		i := slices.IndexFunc(sites, func(s *v1alpha1.TailnetSite) bool { return s.Name == site.Ref.Name })
		tags := sites[i].Spec.AdvertisedBy.Tags
		if len(tags) == 0 {
			tags = approvers
		}
		for _, prefix := range lacking(site.Prefixes, all) {
			offer(tags, prefix)
		}
	}
	for _, eg := range result.Egresses {
		if eg.Workload() == nil {
			continue
		}
		for _, target := range eg.Workload().Envelope.Egress.Targets {
			if addr, ok := routedAddress(target); ok && !covered(all, addr) {
				offer(approvers, netip.PrefixFrom(addr, addr.BitLen()))
			}
		}
	}

	var routers []router
	for i, tag := range slices.Sorted(maps.Keys(routes)) {
		e := envelope.Envelope{
			Node: envelope.Node{
				Server: result.Tailnet.Spec.Server, InsecureHTTP: result.Tailnet.Spec.InsecureHTTP,
				Hostname: fmt.Sprintf("demo-router-%d", i+1),
				MTU:      int(result.Tailnet.Spec.Proxy.MTU),
				State:    envelope.State{Dir: "state"},
			},
			Gateway: &envelope.Gateway{Routes: routes[tag]},
		}
		e.Version = e.LowestVersion()
		routers = append(routers, router{tag, e})
	}
	return routers
}

// routedAddress returns the target's address if it is one that a subnet router could offer.
func routedAddress(target envelope.EgressTarget) (netip.Addr, bool) {
	addr, err := netip.ParseAddr(target.Address)
	return addr, err == nil && addr.IsGlobalUnicast() && !tsaddr.CGNATRange().Contains(addr) &&
		!tsaddr.TailscaleULARange().Contains(addr)
}

func covered(routes []netip.Prefix, addr netip.Addr) bool {
	return slices.ContainsFunc(routes, func(route netip.Prefix) bool { return route.Contains(addr) })
}
