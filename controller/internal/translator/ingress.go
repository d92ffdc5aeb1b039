package translator

import (
	"maps"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
)

// ingress returns nil if nothing can be published.
func (d *draft) ingress(ingress *networkingv1.Ingress) *v1alpha1.TailnetIngressSpec {
	class := d.claim(ingress)
	if class == nil {
		return nil
	}
	if !namesTailnet(class) {
		d.problem(v1alpha1.ReasonInvalidClass,
			"nothing is published: spec.parameters of the IngressClass %s must be "+
				"{apiGroup: %s, kind: %s, name: <a Tailnet>}",
			class.Name, v1alpha1.Group, v1alpha1.KindTailnet)
		return nil
	}
	understood := d.readAnnotations(class.Annotations)
	if unguarded := d.checkForeign(); !understood || !unguarded {
		return nil
	}
	said := ingressSaid{ingress.Spec, readHints(ingress.Annotations)}
	if !join(d, said, class.Spec.Parameters.Name, "spec.parameters of the IngressClass "+class.Name) {
		return nil
	}
	if d.tailnet.Spec.DNS.IngressNameTemplate == "" {
		d.problem(v1alpha1.ReasonInvalidDNSName,
			"nothing is published: an Ingress needs dns.ingressNameTemplate on the Tailnet %s", d.tailnet.Name)
		return nil
	}
	hosts := d.hosts(said.Spec)
	exposes := d.exposes(hosts, said.Spec.DefaultBackend)
	if len(exposes) == 0 || !d.restrictsOnlyItsHosts(hosts) {
		return nil
	}
	spec := d.options.Spec
	spec.Exposes = d.keepMistypedHosts(exposes)
	if spec.TLS == nil && !d.chooseCertificate(&spec, said) {
		return nil
	}
	return &spec
}

// ingressSaid is what an Ingress says besides our annotations.
type ingressSaid struct {
	Spec  networkingv1.IngressSpec
	Hints hints
}

// restrictsOnlyItsHosts catches the typing error that would leave a host open to all who may connect.
func (d *draft) restrictsOnlyItsHosts(hosts []*host) bool {
	var labels []string
	for _, h := range hosts {
		labels = append(labels, h.label)
	}
	for _, name := range d.outside {
		label, _, _ := strings.Cut(name, ".")
		// If a served host starts the same, the list was probably meant for that one.
		if !slices.ContainsFunc(hosts, func(h *host) bool { return strings.HasPrefix(h.name, label+".") }) {
			labels = append(labels, label)
		}
	}
	for _, label := range slices.Sorted(maps.Keys(d.options.HostAllowFrom)) {
		if !slices.Contains(labels, label) {
			d.problem(v1alpha1.ReasonInvalidAnnotation,
				"nothing is published: the annotation %s%s must end in the label of one of its hosts, %q",
				annotationHostAllowFrom, label, labels)
			return false
		}
	}
	return true
}

// BackendServices returns the names of the Services that an Ingress leads to.
func BackendServices(ingress *networkingv1.Ingress) []string {
	var names []string
	add := func(backend *networkingv1.IngressBackend) {
		if backend != nil && backend.Service != nil {
			names = append(names, backend.Service.Name)
		}
	}
	add(ingress.Spec.DefaultBackend)
	for _, rule := range ingress.Spec.Rules {
		for _, path := range pathsOf(rule) {
			add(&path.Backend)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

func pathsOf(rule networkingv1.IngressRule) []networkingv1.HTTPIngressPath {
	if rule.HTTP == nil {
		return nil
	}
	return rule.HTTP.Paths
}
