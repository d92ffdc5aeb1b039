package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
)

type ingress struct {
	*Ingress
	object *v1alpha1.TailnetIngress
	// sources are the members of allowFrom that the Tailnet permits.
	sources []string
	// restricted has the exposes with an allowFrom of their own.
	restricted []restrictedHost
	// templateHostname is the one that it has unless its spec names another.
	templateHostname string
	// unresolved names the sources of its allowFrom lists that stand for nobody.
	unresolved Problem
	// awaitsReading means that some of its callers are not known without a reading of Headscale.
	awaitsReading bool
}

// restrictedTo returns the permitted sources of an expose's own allowFrom.
func (in *ingress) restrictedTo(expose string) []string {
	for _, host := range in.restricted {
		if host.expose == expose {
			return host.sources
		}
	}
	return nil
}

// A restrictedHost is an expose, with those of its sources that the Tailnet permits.
type restrictedHost struct {
	expose, field string
	sources       []string
}

func isHTTP(expose v1alpha1.Expose) bool { return expose.Mode == v1alpha1.ExposeModeHTTP }

// admitIngresses names each ingress, and withdraws those that may not contend.
func (p *planner) admitIngresses() {
	p.offLimits = p.tagsOffLimits()
	p.siblingTags = p.tagsOfSiblings()
	for _, in := range p.ingresses {
		in.setMarkers(p.tailnet)
		if !in.Withdrawn {
			p.admitIngress(in)
		}
	}
}

func (p *planner) admitIngress(in *ingress) {
	status := in.object.Status
	ownNodes := recordedNodes(status.NodeID, status.Replicas)
	p.identifyIngress(in)
	if wanted := in.object.Spec.TailnetRef.Name; wanted != p.tailnet.Name {
		in.Problem = noTailnet(wanted)
	}
	denial := cmp.Or(in.Problem, p.denyTag(in), p.takenTag(&in.Agent, ownNodes), p.denyBackends(in))
	if denial.Exists() {
		p.stopOrWithdraw(in, denial)
		return
	}
	in.Problem = in.name(p.tailnet.Spec.DNS)
	if in.Problem.Exists() {
		in.Names = sorted(p.held(status.Tailnet, status.Hosts...))
	} else if in.Markers.HTTPConfig != "" && in.Markers.TLSSource == "" {
		in.Problem = problemf(v1alpha1.ReasonTLSSecretMissing,
			"an HTTP expose needs a certificate; set spec.tls, or defaults.tls.issuerRef on the Tailnet")
	}
	invalid := in.checkHostname(p.held(status.Tailnet, status.Hostname))
	in.Problem = cmp.Or(invalid, p.yieldHostnames(&in.Agent, ownNodes), in.Problem)
	p.permitSources(in)
	if p.hasNode(in) {
		return
	}
	if refusal := p.refusesNewTag(in); refusal.Exists() {
		p.stopOrWithdraw(in, refusal)
		return
	}
	in.keepOutNewcomer(p.held(status.Tailnet, status.Tag))
	if in.Withdrawn {
		// It may have a node with another tag, which must not go for one that it does not get.
		p.stopOrWithdraw(in, in.Problem)
	}
}

// hasNode reports whether the ingress has a key or a node for its tag.
func (p *planner) hasNode(in *ingress) bool { return slices.Contains(p.tagHolders[in.Tag], in.Ref) }

// denyBackends keeps tenants from publishing the controller's namespace, which has the egresses'
// Services and the metrics.
func (p *planner) denyBackends(in *ingress) Problem {
	system := p.settings.Namespace
	for i, expose := range in.object.Spec.Exposes {
		inSystem := func(route v1alpha1.Route) bool { return route.Backend.Namespace == system }
		if in.Ref.Namespace != system &&
			(expose.Backend.Namespace == system || slices.ContainsFunc(expose.Routes, inSystem)) {
			return problemf(v1alpha1.ReasonInvalidSpec,
				"spec.exposes[%d] has a backend in the controller's namespace, %s; "+
					"only an ingress in that namespace may publish its Services", i, system)
		}
	}
	return Problem{}
}

// name works out the DNS names of the ingress and of each expose.
func (in *ingress) name(dns v1alpha1.TailnetDNS) Problem {
	invalid := func(format string, args ...any) Problem {
		in.Exposes = nil
		in.DNSName = ""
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
			return invalid("spec.exposes[%d].alias: the Tailnet's dns.ingressAliasTemplate must end in the zone %s",
				i, Zone(dns.IngressNameTemplate))
		}
		planned := exposeNames(in.object, expose, dns)
		for _, name := range slices.Concat([]string{planned.DNSName}, planned.DNSAliases) {
			switch {
			case name == "":
				continue
			case !isDNSName(name):
				return invalid("spec.exposes[%d] would be named %q, which is not a valid DNS name; "+
					"use a shorter name or dnsLabel", i, name)
			case isHTTP(expose) && servedBy[name] != "":
				return invalid("the exposes %s and %s would both serve %s; change a dnsLabel",
					servedBy[name], expose.Name, name)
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

func exposeNames(
	object *v1alpha1.TailnetIngress, expose v1alpha1.Expose, dns v1alpha1.TailnetDNS,
) v1alpha1.ExposeStatus {
	label := cmp.Or(expose.DNSLabel, object.Name)
	planned := v1alpha1.ExposeStatus{
		Name: expose.Name, ListenPort: expose.Port,
		DNSName: expand(dns.IngressNameTemplate, object.Namespace, label),
	}
	if backend := expose.Backend; backend.Service != "" {
		planned.Backend = fmt.Sprintf("%s.%s:%d",
			backend.Service, cmp.Or(backend.Namespace, object.Namespace), backend.Port)
	}
	if alias := expand(dns.IngressAliasTemplate, object.Namespace, label); expose.Alias && alias != planned.DNSName {
		planned.DNSAliases = []string{alias}
	}
	return planned
}

// permitSources holds each allowFrom against the Tailnet's allowlist.
func (p *planner) permitSources(in *ingress) {
	in.sources = p.permitted(in, "spec.allowFrom", in.object.Spec.AllowFrom)
	for i, expose := range in.object.Spec.Exposes {
		if len(expose.AllowFrom) > 0 {
			field := fmt.Sprintf("spec.exposes[%d].allowFrom", i)
			in.restricted = append(in.restricted, restrictedHost{
				expose:  expose.Name,
				field:   field,
				sources: p.permitted(in, field, expose.AllowFrom),
			})
		}
	}
}

func (p *planner) permitted(in *ingress, field string, sources []string) (permitted []string) {
	allowlist := p.tailnet.Spec.Policy.IngressSourceAllowlist
	unlimited := p.result.Policy == nil && len(allowlist) == 0
	var denied []string
	for _, source := range sorted(sources) {
		if unlimited || source != "*" && matchAny(allowlist, source) {
			permitted = append(permitted, source)
		} else {
			denied = append(denied, source)
		}
	}
	if len(denied) > 0 && !in.PolicyProblem.Exists() {
		in.PolicyProblem = problemf(v1alpha1.ReasonPolicyDenied,
			"%s has %q, outside the Tailnet's policy.ingressSourceAllowlist %q; "+
				"remove it, or ask for the list to be extended", field, denied, allowlist)
	}
	return permitted
}

// ports returns the ingress's tailnet ports in order.
func (in *ingress) ports() []policy.Port {
	var ports []policy.Port
	if in.object.Spec.RedirectHTTP {
		ports = append(ports, policyPort(v1alpha1.ProtocolTCP, redirectPort))
	}
	for _, expose := range in.object.Spec.Exposes {
		ports = append(ports, policyPort(expose.Protocol, expose.Port))
	}
	slices.SortFunc(ports, func(a, b policy.Port) int {
		return cmp.Or(cmp.Compare(a.Proto, b.Proto), cmp.Compare(a.Number, b.Number))
	})
	return slices.Compact(ports)
}
