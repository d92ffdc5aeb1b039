package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/headscale"
)

type ingress struct {
	*Ingress
	object *v1alpha1.TailnetIngress
	// sources are the members of allowFrom that the Tailnet permits.
	sources []string
}

func isHTTP(expose v1alpha1.Expose) bool { return expose.Mode == v1alpha1.ExposeModeHTTP }

// admitIngresses names each ingress, and withdraws those that may not contend.
func (p *planner) admitIngresses() {
	spec := p.tailnet.Spec
	p.offLimits = p.tagsOffLimits()
	for _, in := range p.ingresses {
		in.Markers = ingressMarkers(in.object, p.tailnet)
		if in.Withdrawn {
			continue
		}
		in.identify(in.object.Spec.Tag, spec.IngressTagTemplate, in.object.Spec.Hostname, spec.IngressHostnameTemplate)
		if denial := p.denyTag(in); denial.Exists() {
			in.withdraw(denial)
		}
		if in.Withdrawn {
			continue
		}
		status := in.object.Status
		if in.Problem = in.name(spec.DNS); in.Problem.Exists() {
			in.Names = sorted(p.held(status.Tailnet, status.Hosts...))
		} else if in.Markers.HTTPConfig != "" && in.Markers.TLSSource == "" {
			in.Problem = problemf(v1alpha1.ReasonTLSSecretMissing,
				"an HTTP expose needs a certificate; set spec.tls, or defaults.tls.issuerRef on the Tailnet")
		}
		in.Problem = cmp.Or(in.checkHostname(p.held(status.Tailnet, status.Hostname)), in.Problem)
		p.permitSources(in)
		in.keepOutNewcomer(p.held(status.Tailnet, status.Tag))
	}
}

// tagsOffLimits returns the tags that give power, each with who has it.
func (p *planner) tagsOffLimits() map[string]string {
	tags := map[string]string{}
	mark := func(by string, list ...string) {
		for _, tag := range list {
			tags[tag] = cmp.Or(tags[tag], by)
		}
	}
	mark("the Tailnet's policy.tagOwners", p.tailnet.Spec.Policy.TagOwners...)
	mark("the Tailnet's policy.routeApprovers", p.tailnet.Spec.Policy.RouteApprovers...)
	for _, gw := range p.gateways {
		mark(gw.Ref.String(), slices.Concat(gw.Tags, gw.object.Spec.Tags)...)
	}
	for _, eg := range p.egresses {
		mark(eg.Ref.String(), eg.Tag)
	}
	for _, s := range p.sites {
		mark("the routers of "+s.Ref.String(), s.object.Spec.AdvertisedBy.Tags...)
	}
	for _, node := range p.nodes {
		// An ingress's own node does not become a router by saying so.
		if len(node.ApprovedRoutes) > 0 || len(node.AvailableRoutes) > 0 && !p.isIngress(node) {
			mark("a subnet router", node.Tags...)
		}
	}
	return tags
}

// isIngress reports whether a node is that of an ingress, or may be one that has just joined.
func (p *planner) isIngress(node headscale.Node) bool {
	return len(node.Tags) == 1 && slices.ContainsFunc(p.tagHolders[node.Tags[0]], func(ref Ref) bool {
		own := p.observed.Enrollments[ref].Addresses
		return ref.Kind == v1alpha1.KindTailnetIngress && (len(own) == 0 || slices.Contains(node.Addresses, own[0]))
	})
}

// tenantHolds reports whether some ingress may have a key or node with the tag.
func (p *planner) tenantHolds(tag string) bool {
	return slices.ContainsFunc(p.tagHolders[tag], func(ref Ref) bool { return ref.Kind == v1alpha1.KindTailnetIngress })
}

func (p *planner) denyTag(in *ingress) Problem {
	denied := func(why string) Problem {
		return problemf(v1alpha1.ReasonTagDenied, "%s %s; set another spec.tag", in.Tag, why)
	}
	if globs := p.ingressTagGlobs(in.Ref.Namespace); !matchAny(globs, in.Tag) {
		return denied(fmt.Sprintf("is outside the Tailnet's ingressTagAllowlist (%s)", strings.Join(globs, ", ")))
	}
	if by := p.offLimits[in.Tag]; by != "" {
		return denied("is used by " + by)
	}
	inBase := p.result.Policy != nil && p.result.Policy.Base != nil && p.result.Policy.Base.Privileged(in.Tag)
	// What we are about to overwrite gives no lasting power.
	willOverwrite := p.enforced && p.result.Policy.Base != nil
	if inBase || !willOverwrite && p.live != nil && p.live.Privileged(in.Tag) {
		return denied("is an owner or approver in the policy")
	}
	return Problem{}
}

// name works out the DNS names of the ingress and of each expose.
func (in *ingress) name(dns v1alpha1.TailnetDNS) Problem {
	invalid := func(format string, args ...any) Problem {
		in.Exposes, in.DNSName = nil, ""
		return problemf(v1alpha1.ReasonInvalidDNSName, format, args...)
	}
	servedBy := map[string]string{}
	var names []string
	for i, expose := range in.object.Spec.Exposes {
		switch {
		case isHTTP(expose) && dns.IngressNameTemplate == "":
			return invalid("spec.exposes[%d] is HTTP, which needs dns.ingressNameTemplate on the Tailnet", i)
		case expose.Alias && dns.IngressAliasTemplate == "":
			return invalid("spec.exposes[%d].alias needs dns.ingressAliasTemplate on the Tailnet", i)
		case expose.Alias && Zone(dns.IngressAliasTemplate) != Zone(dns.IngressNameTemplate):
			return invalid("spec.exposes[%d].alias: the Tailnet's dns.ingressAliasTemplate must end in the zone %s", i, Zone(dns.IngressNameTemplate))
		}
		planned := exposeNames(in.object, expose, dns)
		for _, name := range slices.Concat([]string{planned.DNSName}, planned.DNSAliases) {
			switch {
			case name == "":
				continue
			case !isDNSName(name):
				return invalid("spec.exposes[%d] would be named %q, which is not a valid DNS name; use a shorter name or dnsLabel", i, name)
			case isHTTP(expose) && servedBy[name] != "":
				return invalid("the exposes %s and %s would both serve %s; change a dnsLabel", servedBy[name], expose.Name, name)
			case isHTTP(expose):
				servedBy[name] = expose.Name
			}
			names = append(names, name)
		}
		if in.DNSName == "" || expose.DNSLabel == "" {
			in.DNSName = planned.DNSName
		}
		in.Exposes = append(in.Exposes, planned)
	}
	in.Names = sorted(names)
	return Problem{}
}

func exposeNames(object *v1alpha1.TailnetIngress, expose v1alpha1.Expose, dns v1alpha1.TailnetDNS) v1alpha1.ExposeStatus {
	label := cmp.Or(expose.DNSLabel, object.Name)
	backend := expose.Backend
	planned := v1alpha1.ExposeStatus{
		Name: expose.Name, ListenPort: expose.Port,
		Backend: fmt.Sprintf("%s.%s:%d", backend.Service, cmp.Or(backend.Namespace, object.Namespace), backend.Port),
		DNSName: expand(dns.IngressNameTemplate, object.Namespace, label),
	}
	if alias := expand(dns.IngressAliasTemplate, object.Namespace, label); expose.Alias && alias != planned.DNSName {
		planned.DNSAliases = []string{alias}
	}
	return planned
}

// permitSources holds allowFrom against the Tailnet's allowlist.
func (p *planner) permitSources(in *ingress) {
	allowlist := p.tailnet.Spec.Policy.IngressSourceAllowlist
	var denied []string
	for _, source := range sorted(in.object.Spec.AllowFrom) {
		if p.result.Policy == nil || source != "*" && matchAny(allowlist, source) {
			in.sources = append(in.sources, source)
		} else {
			denied = append(denied, source)
		}
	}
	if len(denied) > 0 {
		in.PolicyProblem = problemf(v1alpha1.ReasonPolicyDenied,
			"spec.allowFrom has %q, outside the Tailnet's policy.ingressSourceAllowlist %q; remove it, or ask for the list to be extended", denied, allowlist)
	}
}

// ports returns the ingress's tailnet ports in order.
func (in *ingress) ports() []int32 {
	var ports []int32
	for _, expose := range in.object.Spec.Exposes {
		ports = append(ports, expose.Port)
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}
