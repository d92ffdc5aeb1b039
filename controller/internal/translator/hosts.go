package translator

import (
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
)

// A host is one name that an Ingress asks for, and that the Tailnet's templates give.
type host struct {
	name string
	// label fills {name}: in the alias template if alias is set, and else in the name template.
	label string
	alias bool
	paths []networkingv1.HTTPIngressPath
}

// hosts gathers the rules by host, in the order of their names.
func (d *draft) hosts(spec networkingv1.IngressSpec) []*host {
	paths := map[string][]networkingv1.HTTPIngressPath{}
	var names []string
	for _, rule := range spec.Rules {
		paths[rule.Host] = append(paths[rule.Host], pathsOf(rule)...)
		if rule.Host != "" {
			names = append(names, rule.Host)
		}
	}
	if anyHost, hostless := paths[""]; hostless || len(names) == 0 {
		for _, name := range d.otherHosts(spec, paths) {
			names = append(names, name)
			paths[name] = anyHost
		}
	}
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	if len(names) > maxHosts {
		d.problem(v1alpha1.ReasonNotExpressible,
			"nothing is published: %d hosts are too many for one node; split the Ingress", len(names))
		return nil
	}
	var hosts []*host
	for _, name := range names {
		h := &host{name: name, paths: paths[name]}
		dns := d.tailnet.Spec.DNS
		h.label = d.labelIn(dns.IngressNameTemplate, name)
		if h.label == "" {
			h.label = d.labelIn(dns.IngressAliasTemplate, name)
			h.alias = true
		}
		if h.label == "" {
			d.problem(v1alpha1.ReasonHostOutsideTemplates,
				"the host %s is not published: the Tailnet %s gives no such name to this namespace; %s would work",
				name, d.tailnet.Name, d.suggestion(name))
			d.outside = append(d.outside, name)
			continue
		}
		hosts = append(hosts, h)
	}
	return hosts
}

// keepMistypedHosts adds the hosts that the generated ingress has and the Ingress has lost, if a host outside the
// templates came in their place. They serve nothing, but nobody else gets their names before the mistake is
// corrected.
func (d *draft) keepMistypedHosts(exposes []v1alpha1.Expose) []v1alpha1.Expose {
	if d.live == nil {
		return exposes
	}
	known := strings.Fields(d.live.Annotations[annotationOutside])
	if !slices.ContainsFunc(d.outside, func(name string) bool { return !slices.Contains(known, name) }) {
		return exposes
	}
	for _, live := range d.live.Spec.Exposes {
		i := slices.IndexFunc(exposes, func(e v1alpha1.Expose) bool { return e.Name == live.Name })
		switch {
		case i < 0:
			exposes = append(exposes, failing(live))
		case live.Alias && !exposes[i].Alias:
			exposes[i].Alias = true
		default:
			continue
		}
		// The new host is not noted, so that the next translation keeps these names too.
		d.outside = known
	}
	return exposes
}

// otherHosts returns the names under which what has no host is served. Other controllers serve it
// under any name, but on a tailnet each name has one owner.
func (d *draft) otherHosts(
	spec networkingv1.IngressSpec, taken map[string][]networkingv1.HTTPIngressPath,
) (names []string) {
	for _, entry := range spec.TLS {
		for _, name := range entry.Hosts {
			if _, has := taken[name]; !has && !strings.HasPrefix(name, "*") {
				names = append(names, name)
			}
		}
	}
	own := d.expand(d.tailnet.Spec.DNS.IngressNameTemplate, d.name)
	switch _, has := taken[own]; {
	case len(names) > 0:
	case has:
		d.problem(v1alpha1.ReasonNotExpressible,
			"the rule without a host is not published, since %s has rules of its own; give it a host", own)
	default:
		names = []string{own}
	}
	return names
}

// labelIn returns the label for which a template gives the name, or "".
func (d *draft) labelIn(template, name string) string {
	places := strings.Count(template, "{name}")
	if places == 0 {
		return ""
	}
	before, _, _ := strings.Cut(template, "{name}")
	start := len(d.expand(before, ""))
	length := (len(name) - len(d.expand(template, ""))) / places
	if length <= 0 {
		return ""
	}
	label := name[start : start+length]
	if len(validation.IsDNS1123Label(label)) == 0 && d.expand(template, label) == name {
		return label
	}
	return ""
}

// suggestion returns the names that the templates give for the first label of a host.
func (d *draft) suggestion(name string) string {
	label, _, _ := strings.Cut(name, ".")
	if len(validation.IsDNS1123Label(label)) > 0 {
		label = d.name
	}
	return strings.Join(d.namesOf(v1alpha1.Expose{DNSLabel: label, Alias: true}), " or ")
}

// namesOf returns the names that an expose serves.
func (d *draft) namesOf(expose v1alpha1.Expose) []string {
	dns := d.tailnet.Spec.DNS
	names := []string{d.expand(dns.IngressNameTemplate, expose.DNSLabel)}
	if expose.Alias && dns.IngressAliasTemplate != "" {
		names = append(names, d.expand(dns.IngressAliasTemplate, expose.DNSLabel))
	}
	return slices.Compact(names)
}
