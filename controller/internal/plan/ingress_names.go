package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
)

// name works out the DNS names of the ingress and of each expose.
func (in *ingress) name(dns v1alpha1.TailnetDNS) Problem {
	if in.Gateway != nil {
		in.Names = slices.DeleteFunc(slices.Clone(in.Gateway.Hosts), in.hasLost)
		return Problem{}
	}
	if HasRouting(in.object) {
		in.nameHosts(dns)
		return Problem{}
	}
	invalid := func(format string, args ...any) Problem {
		in.Exposes = nil
		in.DNSName = ""
		return problemf(v1alpha1.ReasonInvalidDNSName, format, args...)
	}
	servedBy := map[string]string{}
	var names []string
	for i, expose := range in.object.Spec.Exposes {
		// Without a template, the node's name in MagicDNS is the ingress's own.
		named := dns.IngressNameTemplate != "" || dns.MagicDNSDomain != "" && expose.DNSLabel == ""
		switch denied := in.denyHosts(expose.Hosts, dns); {
		case denied != "":
			return invalid("spec.exposes[%d].hosts: %s", i, in.lost[denied].Message)
		case isHTTP(expose) && usesTemplate(expose) && !named:
			return invalid("spec.exposes[%d] is HTTP, which needs hosts, or dns.ingressNameTemplate on the Tailnet; "+
				"without a dnsLabel, dns.magicDNSDomain will do too", i)
		case expose.Alias && dns.IngressAliasTemplate == "":
			return invalid("spec.exposes[%d].alias needs dns.ingressAliasTemplate on the Tailnet", i)
		case expose.Alias && Zone(dns.IngressAliasTemplate) != Zone(dns.IngressNameTemplate):
			return invalid("spec.exposes[%d].alias: the Tailnet's dns.ingressAliasTemplate must end in the zone %s",
				i, Zone(dns.IngressNameTemplate))
		}
		planned := exposeNames(in.object, expose, dns)
		planned.DNSName = cmp.Or(planned.DNSName, NodeName(dns, in.Hostname))
		for _, name := range slices.Concat([]string{planned.DNSName}, planned.DNSAliases) {
			switch {
			case name == "":
				continue
			case !isDNSName(strings.TrimPrefix(name, "*.")):
				return invalid("spec.exposes[%d] would be named %q, which is not a valid DNS name; "+
					"use a shorter name or dnsLabel", i, name)
			case isHTTP(expose) && servedBy[name] != "":
				return invalid("the exposes %s and %s would both serve %s; change a dnsLabel or hosts",
					servedBy[name], expose.Name, name)
			case isHTTP(expose):
				servedBy[name] = expose.Name
			}
			names = append(names, name)
		}
		if in.DNSName == "" || expose.DNSLabel == "" && usesTemplate(expose) {
			in.DNSName = planned.DNSName
		}
		in.Exposes = append(in.Exposes, Expose{ExposeStatus: planned, NeedsCertificate: isHTTP(expose)})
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
	if len(expose.Hosts) == 0 {
		return planned
	}
	hosts := sorted(expose.Hosts)
	if !usesTemplate(expose) || planned.DNSName == "" {
		planned.DNSName = hosts[0]
	}
	all := sorted(slices.Concat(planned.DNSAliases, hosts))
	planned.DNSAliases = slices.DeleteFunc(all, func(name string) bool { return name == planned.DNSName })
	return planned
}

// usesTemplate reports whether an expose has the name that the Tailnet's template gives.
func usesTemplate(expose v1alpha1.Expose) bool {
	return len(expose.Hosts) == 0 || expose.DNSLabel != "" || expose.Alias
}

// denyHosts notes the hosts that the namespace may not use as lost, and returns the first.
func (in *ingress) denyHosts(hosts []string, dns v1alpha1.TailnetDNS) (first string) {
	for _, host := range hosts {
		switch {
		case host == NodeName(dns, in.Hostname), MayUse(dns, in.object.Namespace, host):
			continue
		case IsNodeName(dns, host):
			in.lose(host, in.denyNodeName(dns, host))
		default:
			in.lose(host, problemf(v1alpha1.ReasonHostOutsideTemplates,
				"the Tailnet gives no name %s to the namespace %s; ask for an entry in its dns.domains",
				host, in.object.Namespace))
		}
		first = cmp.Or(first, host)
	}
	return first
}

// nameHosts is name for an ingress with a Routing, which does without a host that it can't have.
func (in *ingress) nameHosts(dns v1alpha1.TailnetDNS) {
	hosts := sorted(in.object.Spec.Exposes[0].Hosts)
	in.denyHosts(hosts, dns)
	in.Names = slices.DeleteFunc(hosts, in.hasLost)
}

func (in *ingress) lose(name string, why Problem) {
	if in.lost == nil {
		in.lost = map[string]Problem{}
	}
	in.lost[name] = why
	in.Names = slices.DeleteFunc(in.Names, in.hasLost)
}

func (in *ingress) hasLost(name string) bool { return in.lost[name].Exists() }

// dropLostRoutes keeps each Routing to the hosts that its ingress holds, and lists those as its exposes.
func (p *planner) dropLostRoutes() {
	for _, in := range p.ingresses {
		if in.Gateway != nil {
			in.dropLostHosts()
		}
		if !HasRouting(in.object) || in.Gateway != nil {
			continue
		}
		targets := map[string]string{}
		for _, route := range in.routes {
			host := route.Hosts[0]
			targets[host] = cmp.Or(targets[host], route.Target)
			if in.hasLost(host) {
				in.tell(route.Source, Problem{in.lost[host].Reason, InSourceTerms(in.lost[host].Message)})
			}
		}
		in.keepRoutes(func(route Route) bool { return slices.Contains(in.Names, route.Hosts[0]) })
		in.DNSName = cmp.Or(in.Names...)
		// The main name is the one that the ingress's own name would give it.
		own := expand(p.tailnet.Spec.DNS.IngressNameTemplate, in.Ref.Namespace, in.Ref.Name)
		if slices.Contains(in.Names, own) {
			in.DNSName = own
		}
		for _, host := range sorted(in.object.Spec.Exposes[0].Hosts) {
			in.LostHost = cmp.Or(in.LostHost, in.lost[host])
			needed := !in.hasLost(host) && !in.secrets[host].Optional
			in.Exposes = append(in.Exposes, Expose{NeedsCertificate: needed, ExposeStatus: v1alpha1.ExposeStatus{
				Name:       cmp.Or(targets[host], host),
				ListenPort: httpsPort,
				DNSName:    host,
				Reason:     in.lost[host].Reason,
			}})
		}
	}
}

// nameFor returns the name or the wildcard under which the ingress serves a name, or "".
func (in *ingress) nameFor(name string) string {
	for _, held := range []string{name, WildcardOf(name)} {
		if _, has := slices.BinarySearch(in.Names, held); has {
			return held
		}
	}
	return ""
}
