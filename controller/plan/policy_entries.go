package plan

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/tailmoor/tailmoor/controller/policy"
)

// entries returns what each included object adds.
func (r *render) entries() []PolicyEntries {
	var all []PolicyEntries
	add := func(part *Part, tags []string, fill func(*PolicyEntries)) {
		if !r.included(part) {
			return
		}
		entries := PolicyEntries{Ref: part.Ref, Additions: policy.Additions{TagOwners: map[string][]string{}, Routes: map[netip.Prefix][]string{}}}
		for _, tag := range tags {
			entries.TagOwners[tag] = r.ownersOf(tag)
		}
		fill(&entries)
		all = append(all, entries)
	}
	for _, gw := range r.gateways {
		if gw.Active {
			add(&gw.Part, gw.Tags, func(e *PolicyEntries) { r.gatewayEntries(gw, e) })
		}
	}
	for _, s := range r.sites {
		add(&s.Part, nil, func(e *PolicyEntries) { r.siteEntries(s, e) })
	}
	for _, eg := range r.egresses {
		add(&eg.Part, []string{eg.Tag}, func(e *PolicyEntries) { r.egressEntries(eg, e) })
	}
	for _, in := range r.ingresses {
		add(&in.Part, []string{in.Tag}, func(e *PolicyEntries) {
			// Until the tag's last holder has lost its node, the grant would lead there.
			if sources := r.known(&in.Part, "spec.allowFrom", in.sources); !predecessor(in.Ref, r.tagHolders[in.Tag]).Exists() {
				e.grant(in.grant(sources))
			}
		})
	}
	return all
}

func (e *PolicyEntries) grant(grant policy.Grant) {
	if len(grant.Src) > 0 && len(grant.Dst) > 0 {
		e.Grants = append(e.Grants, grant)
	}
}

func (e *PolicyEntries) approve(approvers []string, routes ...netip.Prefix) {
	for _, route := range routes {
		if len(approvers) > 0 {
			e.Routes[route] = approvers
		}
	}
}

func tcp(port int32) string { return fmt.Sprintf("tcp:%d", port) }

func (in *ingress) grant(sources []string) policy.Grant {
	grant := policy.Grant{Src: sources, Dst: []string{in.Tag}}
	for _, port := range in.ports() {
		grant.IP = append(grant.IP, tcp(port))
	}
	return grant
}

func (r *render) egressEntries(eg *egress, e *PolicyEntries) {
	if predecessor(eg.Ref, r.tagHolders[eg.Tag]).Exists() {
		return
	}
	for _, target := range eg.destinations {
		grant := target.grant(eg.Tag)
		// A node may carry a tag that the policy does not declare.
		if known, _ := r.partition(grant.Dst); len(known) == 0 {
			grant.Dst = texts(target.addresses)
		}
		e.grant(grant)
		if addr := target.literal; addr.IsValid() && !r.reserved(addr) {
			e.approve(r.approvers, hostRoute(addr))
		}
	}
}

func (r *render) siteEntries(s *site, e *PolicyEntries) {
	s.approvers = r.approvers
	if tags := s.object.Spec.AdvertisedBy.Tags; len(tags) > 0 {
		s.approvers = slices.DeleteFunc(r.known(&s.Part, "spec.advertisedBy.tags", tags), r.tenantHolds)
	}
	e.approve(s.approvers, s.Prefixes...)
}

func (r *render) gatewayEntries(gw *gateway, e *PolicyEntries) {
	// Its envelope is refused for such a route, and an approval is never taken back.
	if slices.ContainsFunc(gw.Routes, func(route netip.Prefix) bool { return slices.ContainsFunc(nodeRanges, route.Overlaps) }) {
		return
	}
	gw.approvers = slices.DeleteFunc(slices.Clone(gw.Tags), r.tenantHolds)
	e.approve(gw.approvers, gw.Routes...)
	e.grant(policy.Grant{
		Src: r.known(&gw.Part, "spec.dns.allowFrom", gw.object.Spec.DNS.AllowFrom),
		Dst: texts(gw.DNSAddresses),
		IP:  []string{"tcp:53", "udp:53"},
	})
}
