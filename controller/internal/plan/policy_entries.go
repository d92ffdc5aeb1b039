package plan

import (
	"net/netip"
	"slices"

	"github.com/tailmoor/tailmoor/controller/internal/policy"
	"github.com/tailmoor/tailmoor/controller/internal/texts"
	"github.com/tailmoor/tailmoor/envelope"
)

// entries returns what each included object adds.
func (r *render) entries() []PolicyEntries {
	var all []PolicyEntries
	add := func(part *Part, tags []string, fill func(*PolicyEntries)) {
		if !r.included(part) {
			return
		}
		entries := PolicyEntries{
			Ref:       part.Ref,
			Additions: policy.Additions{TagOwners: map[string][]string{}, Routes: map[netip.Prefix][]string{}},
		}
		for _, tag := range tags {
			entries.TagOwners[tag] = r.ownersOf(tag)
		}
		fill(&entries)
		all = append(all, entries)
	}
	for _, rt := range r.routers {
		if rt.Active {
			add(&rt.Part, rt.Tags, func(e *PolicyEntries) { r.routerEntries(rt, e) })
		}
	}
	for _, s := range r.sites {
		add(&s.Part, nil, func(e *PolicyEntries) { r.siteEntries(s, e) })
	}
	for _, eg := range r.egresses {
		add(&eg.Part, []string{eg.Tag}, func(e *PolicyEntries) { r.egressEntries(eg, e) })
	}
	for _, in := range r.ingresses {
		add(&in.Part, []string{in.Tag}, func(e *PolicyEntries) { r.ingressEntries(in, e) })
	}
	for _, g := range r.grants {
		add(&g.Part, nil, func(e *PolicyEntries) { r.grantEntries(g, e) })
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

func (in *ingress) grant(sources []string) policy.Grant {
	return policy.Grant{Src: sources, Dst: []string{in.Tag}, IP: texts.Of(in.ports())}
}

// hostGrant lets sources use one expose, once another grant lets them connect.
func (in *ingress) hostGrant(expose string, sources []string) policy.Grant {
	return policy.Grant{Src: sources, Dst: []string{in.Tag}, App: envelope.CapabilityValue{Exposes: []string{expose}}}
}

func (r *render) ingressEntries(in *ingress, e *PolicyEntries) {
	e.grant(in.grant(r.known(&in.Part, "spec.allowFrom", in.sources)))
	for _, route := range in.routes {
		if !HasRouting(in.object) || in.Gateway != nil {
			break
		}
		if _, unknown := r.partition(route.AllowFrom); len(unknown) > 0 {
			in.tell(route.Source, undeclaredSources(InSourceTerms("spec.allowFrom"), unknown))
		}
	}
	for _, host := range in.restricted {
		grant := in.hostGrant(host.expose, r.known(&in.Part, host.field, host.sources))
		if r.needsCapability(in, grant) {
			e.grant(grant)
		}
	}
	// Until the tag's last holder has lost its node, the grants would lead there.
	if predecessor(in.Ref, r.tagHolders[in.Tag]).Exists() {
		e.Grants = nil
	}
}

// needsCapability reports whether an agent that does not check its callers may still be serving.
// It knows a host's own list only by the capability. One that is being replaced serves on for a
// while, so the grant leaves the policy once all replicas have settled.
func (r *render) needsCapability(in *ingress, grant policy.Grant) bool {
	restarting := slices.ContainsFunc(in.Replicas, func(replica *Replica) bool {
		now, exists := r.observed.Deployments[replica.Ref]
		return exists && !now.Settled
	})
	return r.hasUnguarded(&in.Agent) || restarting && r.live != nil && r.live.Says(grant)
}

func (r *render) egressEntries(eg *egress, e *PolicyEntries) {
	if predecessor(eg.Ref, r.tagHolders[eg.Tag]).Exists() {
		return
	}
	for _, target := range eg.destinations {
		grant := target.grant(eg.Tag)
		// A node may carry a tag that the policy does not declare.
		if known, _ := r.partition(grant.Dst); len(known) == 0 {
			grant.Dst = texts.Of(target.addresses)
		}
		e.grant(grant)
		if addr := target.literal; addr.IsValid() && !r.reserved(addr) {
			e.approve(r.approvers, hostRoute(addr))
		}
	}
	if slices.ContainsFunc(eg.object.Spec.Targets, r.asksRouter) {
		for _, rt := range r.routers {
			e.grant(rt.dnsGrant([]string{eg.Tag}))
		}
	}
}

func (r *render) siteEntries(s *site, e *PolicyEntries) {
	approvers := r.approvers
	if tags := s.object.Spec.AdvertisedBy.Tags; len(tags) > 0 {
		approvers = slices.DeleteFunc(r.known(&s.Part, "spec.advertisedBy.tags", tags), r.tenantHolds)
	}
	r.routeApprovers[&s.Part] = approvers
	e.approve(approvers, s.Prefixes...)
}

func (r *render) routerEntries(rt *router, e *PolicyEntries) {
	approvers := slices.DeleteFunc(slices.Clone(rt.Tags), r.tenantHolds)
	r.routeApprovers[&rt.Part] = approvers
	e.approve(approvers, rt.inPolicy...)
	e.grant(rt.dnsGrant(r.known(&rt.Part, "spec.dns.allowFrom", rt.object.Spec.DNS.AllowFrom)))
}

// PortDNS is where a client asks a router first.
var PortDNS = policy.Port{Proto: "udp", Number: 53}

// dnsGrant lets sources query the router.
func (rt *router) dnsGrant(sources []string) policy.Grant {
	return policy.Grant{Src: sources, Dst: texts.Of(rt.DNSAddresses), IP: []string{"tcp:53", PortDNS.String()}}
}
