package translator

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

// A host is one name that an Ingress asks for, and that the Tailnet gives to its namespace.
type host struct {
	name string
	// written is the name in the Ingress. It differs for the other name of a label.
	written string
	// label fills {name} in one of the templates if templated is set, and else is the first of the name.
	label     string
	templated bool
	paths     []networkingv1.HTTPIngressPath
	// node is nil until the host is on one.
	node *node
}

// readHosts gathers the rules by host, in the order of their names.
func (d *draft) readHosts() {
	if d.tailnet == nil {
		return
	}
	paths := d.pathsByHost()
	dns := d.tailnet.Spec.DNS
	namespace := d.Source.Namespace
	hosts := map[string]*host{}
	for _, name := range slices.Sorted(maps.Keys(paths)) {
		if !plan.MayUse(dns, namespace, name) && !d.isNodeName(name) {
			d.problem(v1alpha1.ReasonHostOutsideTemplates,
				"the host %s is not published: the Tailnet %s gives no such name to this namespace; %s",
				name, d.tailnet.Name, d.suggestion(name))
			d.outside = append(d.outside, name)
			continue
		}
		h := &host{name: name, written: name, paths: paths[name]}
		h.label = cmp.Or(plan.LabelIn(dns.IngressNameTemplate, namespace, name),
			plan.LabelIn(dns.IngressAliasTemplate, namespace, name))
		h.templated = h.label != ""
		if !h.templated {
			h.label, _, _ = strings.Cut(name, ".")
		}
		hosts[name] = h
		// The label's other name is served alike, unless it has rules of its own.
		for _, other := range d.otherNames(h) {
			if _, has := paths[other]; !has {
				hosts[other] = &host{name: other, written: name, label: h.label, templated: true, paths: h.paths}
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(hosts)) {
		d.hosts = append(d.hosts, hosts[name])
	}
}

func (d *draft) pathsByHost() map[string][]networkingv1.HTTPIngressPath {
	paths := map[string][]networkingv1.HTTPIngressPath{}
	for _, rule := range d.ingress.Spec.Rules {
		var own []networkingv1.HTTPIngressPath
		if rule.HTTP != nil {
			own = rule.HTTP.Paths
		}
		paths[rule.Host] = append(paths[rule.Host], own...)
	}
	if anyHost, hostless := paths[""]; hostless || len(paths) == 0 {
		delete(paths, "")
		for _, name := range d.otherHosts(d.ingress.Spec, paths) {
			paths[name] = anyHost
		}
	}
	return paths
}

// otherNames returns the long name of an alias, and the alias of a long name if that is asked for.
func (d *draft) otherNames(h *host) []string {
	if !h.templated {
		return nil
	}
	names := namesOf(d.tailnet, d.Source.Namespace, h.label, true)
	// A malformed annotation must not cost the alias.
	keepsAlias := (d.options.leftOut[annotationAlias] || !d.understood()) && d.home != nil &&
		slices.Contains(d.home.liveHosts, names[len(names)-1])
	if d.options.Expose.Alias || keepsAlias {
		return names
	}
	return namesOf(d.tailnet, d.Source.Namespace, h.label, false)
}

func (d *draft) understood() bool { return d.digest != "" }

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
	// A node has one name in MagicDNS, and a host that asks for one comes first.
	ofNode := slices.DeleteFunc(slices.Sorted(maps.Keys(taken)), func(name string) bool { return !d.isNodeName(name) })
	own := cmp.Or(slices.Concat(namesOf(d.tailnet, d.Source.Namespace, d.name, false), ofNode)...)
	own = cmp.Or(own, d.ownNodeName())
	switch _, has := taken[own]; {
	case len(names) > 0:
	case own == "":
		d.problem(v1alpha1.ReasonInvalidDNSName,
			"what has no host is not published, since the Tailnet %s has no dns.ingressNameTemplate "+
				"or dns.magicDNSDomain; give it a host", d.tailnet.Name)
	case has:
		d.problem(v1alpha1.ReasonNotExpressible,
			"the rule without a host is not published, since %s has rules of its own; give it a host", own)
	default:
		names = []string{own}
	}
	return names
}

// suggestion says what would work in place of a host.
func (d *draft) suggestion(name string) string {
	label, _, _ := strings.Cut(name, ".")
	if len(validation.IsDNS1123Label(label)) > 0 {
		label = d.name
	}
	names := namesOf(d.tailnet, d.Source.Namespace, label, true)
	for _, domain := range plan.DomainsOf(d.tailnet.Spec.DNS, d.Source.Namespace) {
		names = append(names, label+"."+domain)
	}
	if d.ownNodeName() != "" {
		names = append(names, plan.NodeName(d.tailnet.Spec.DNS, label))
	}
	const ask = "ask for an entry in its dns.domains"
	if len(names) == 0 {
		return ask
	}
	return strings.Join(names[:min(len(names), 4)], " or ") + " would work, or " + ask
}

// namesOf returns the name that the templates give for a label, and then the alias, if that is wanted.
func namesOf(tailnet *v1alpha1.Tailnet, namespace, label string, alias bool) (names []string) {
	fill := strings.NewReplacer("{namespace}", namespace, "{name}", label).Replace
	dns := tailnet.Spec.DNS
	if dns.IngressNameTemplate != "" {
		names = append(names, fill(dns.IngressNameTemplate))
	}
	if alias && dns.IngressAliasTemplate != "" {
		names = append(names, fill(dns.IngressAliasTemplate))
	}
	return slices.Compact(names)
}
