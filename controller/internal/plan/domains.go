package plan

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
)

// MayUse reports whether the templates or a domain give a host to a namespace. A name that the name
// template gives to another namespace is that one's, unless a domain below the template's zone has it.
func MayUse(dns v1alpha1.TailnetDNS, namespace, host string) bool {
	if !IsHost(host) || IsNodeName(dns, host) {
		return false
	}
	if LabelIn(dns.IngressNameTemplate, namespace, host) != "" ||
		LabelIn(dns.IngressAliasTemplate, namespace, host) != "" {
		return true
	}
	template := dns.IngressNameTemplate
	anothers := strings.Contains(template, "{namespace}") &&
		fitsLabels(expand(template, "*", "*"), host) && !fitsLabels(expand(template, namespace, "*"), host)
	return slices.ContainsFunc(dns.Domains, func(domain v1alpha1.Domain) bool {
		return gives(domain, namespace, host) && (!anothers || len(domain.Name) > len(Zone(template)))
	})
}

// CanBeHeld reports whether a host is, or covers, a name that the Tailnet may give to some namespace.
func CanBeHeld(dns v1alpha1.TailnetDNS, host string) bool {
	parent, isWildcard := strings.CutPrefix(host, "*")
	zones := append(DomainNames(dns), Zone(dns.IngressNameTemplate), Zone(dns.IngressAliasTemplate))
	return slices.ContainsFunc(zones, func(zone string) bool {
		return zone != "" && (strings.HasSuffix("."+host, "."+zone) || isWildcard && strings.HasSuffix(zone, parent))
	})
}

// HasAlone reports whether no other namespace may use a name under a wildcard, at any depth.
func HasAlone(dns v1alpha1.TailnetDNS, namespace, wildcard string) bool {
	parent := strings.TrimPrefix(wildcard, "*")
	covers := func(zone string) bool { return zone != "" && strings.HasSuffix("."+zone, parent) }
	isShared := func(domain v1alpha1.Domain) bool {
		overlaps := covers(domain.Name) || strings.HasSuffix(parent, "."+domain.Name)
		return overlaps && !slices.Equal(domain.Namespaces, []string{namespace})
	}
	return !covers(Zone(dns.IngressNameTemplate)) && !covers(Zone(dns.IngressAliasTemplate)) &&
		!slices.ContainsFunc(dns.Domains, isShared)
}

// Shares reports whether a domain lets two namespaces have routes on one host.
func Shares(dns v1alpha1.TailnetDNS, a, b, host string) bool {
	return !IsNodeName(dns, host) && slices.ContainsFunc(dns.Domains, func(domain v1alpha1.Domain) bool {
		return domain.Shared && gives(domain, a, host) && gives(domain, b, host)
	})
}

// DomainsOf returns the names of the domains that a namespace may use.
func DomainsOf(dns v1alpha1.TailnetDNS, namespace string) (names []string) {
	for _, domain := range dns.Domains {
		if matchAny(domain.Namespaces, namespace) {
			names = append(names, domain.Name)
		}
	}
	return names
}

// DomainNames returns the names of all domains.
func DomainNames(dns v1alpha1.TailnetDNS) (names []string) {
	for _, domain := range dns.Domains {
		names = append(names, domain.Name)
	}
	return sorted(names)
}

func gives(domain v1alpha1.Domain, namespace, host string) bool {
	return strings.HasSuffix("."+host, "."+domain.Name) && matchAny(domain.Namespaces, namespace)
}

// fitsLabels is matchGlob, but no star stands for a dot.
func fitsLabels(pattern, name string) bool {
	return strings.Count(pattern, ".") == strings.Count(name, ".") && matchGlob(pattern, name)
}

// LabelIn returns the label for which a template gives the name to a namespace, or "".
func LabelIn(template, namespace, name string) string {
	places := strings.Count(template, "{name}")
	if places == 0 {
		return ""
	}
	before, _, _ := strings.Cut(template, "{name}")
	start := len(expand(before, namespace, ""))
	length := (len(name) - len(expand(template, namespace, ""))) / places
	if length <= 0 {
		return ""
	}
	label := name[start : start+length]
	if expand(template, namespace, label) == name && len(validation.IsDNS1123Label(label)) == 0 {
		return label
	}
	return ""
}

// IsHost reports whether the text is a DNS name or a wildcard. A last label of digits is a mistyped address.
func IsHost(host string) bool {
	name := strings.TrimPrefix(host, "*.")
	last := name[strings.LastIndex(name, ".")+1:]
	return isDNSName(name) && strings.Trim(last, "0123456789") != ""
}

// WildcardOf returns the wildcard host that matches a name.
func WildcardOf(name string) string {
	_, parent, _ := strings.Cut(name, ".")
	return "*." + parent
}

// maxExcludedHosts keeps the names of others from filling the envelope of a wildcard's holder.
const maxExcludedHosts = 500

// namesByWildcard lists the exact names that ingresses hold, under the wildcards that would match them.
func (p *planner) namesByWildcard() map[string][]string {
	names := map[string][]string{}
	for _, in := range p.ingresses {
		for _, name := range in.Names {
			if wildcard := WildcardOf(name); wildcard != name {
				names[wildcard] = append(names[wildcard], name)
			}
		}
	}
	return names
}

// excludedHosts returns the names that the ingress's wildcards must not match: those that other
// ingresses hold, and its own, which may have no routes just now.
func (in *ingress) excludedHosts(byWildcard map[string][]string) []string {
	excluded := slices.Clone(in.reserved)
	for _, name := range in.Names {
		excluded = append(excluded, byWildcard[name]...)
	}
	return sorted(excluded[:min(len(excluded), maxExcludedHosts)])
}
