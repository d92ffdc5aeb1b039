package standard

import (
	"maps"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
)

const annotationLegacyClass = "kubernetes.io/ingress.class"

// ingress returns nil if nothing can be published.
func (d *draft) ingress(ingress *networkingv1.Ingress) *v1alpha1.TailnetIngressSpec {
	class := d.classOf(ingress)
	if d.Claimed = class != nil && class.Spec.Controller == Class; !d.Claimed {
		return nil
	}
	parameters := class.Spec.Parameters
	if parameters == nil || parameters.Kind != v1alpha1.KindTailnet || parameters.APIGroup == nil || *parameters.APIGroup != v1alpha1.Group {
		d.problem(v1alpha1.ReasonInvalidClass, "nothing is published: spec.parameters of the IngressClass %s must be {apiGroup: %s, kind: %s, name: <a Tailnet>}",
			class.Name, v1alpha1.Group, v1alpha1.KindTailnet)
		return nil
	}
	if understood := d.readAnnotations(class.Annotations); d.refuseGuards() || !understood {
		return nil
	}
	said := ingressSaid{ingress.Spec, readHints(ingress.Annotations)}
	if !join(d, said, parameters.Name, "spec.parameters of the IngressClass "+class.Name) {
		return nil
	}
	if d.tailnet.Spec.DNS.IngressNameTemplate == "" {
		d.problem(v1alpha1.ReasonInvalidDNSName, "nothing is published: an Ingress needs dns.ingressNameTemplate on the Tailnet %s", d.tailnet.Name)
		return nil
	}
	hosts := d.hosts(said.Spec)
	spec := d.options.Spec
	if spec.Exposes = d.exposes(hosts, said); len(spec.Exposes) == 0 || !d.restrictsOnlyItsHosts(hosts) {
		return nil
	}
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

// classOf returns nil if the class does not exist.
func (d *draft) classOf(ingress *networkingv1.Ingress) *networkingv1.IngressClass {
	name, named := ingress.Annotations[annotationLegacyClass]
	if ingress.Spec.IngressClassName != nil {
		name, named = *ingress.Spec.IngressClassName, true
	}
	class := d.cluster.classes[name]
	if !named {
		class = d.cluster.defaultClass()
	}
	switch _, meant := ingress.Annotations[annotationAllowFrom]; {
	case class != nil || !meant:
	case named:
		d.problem(v1alpha1.ReasonNotClaimed, "it has %s, but there is no IngressClass %q; create one with the controller %s, or correct spec.ingressClassName",
			annotationAllowFrom, name, Class)
	default:
		d.problem(v1alpha1.ReasonNotClaimed, "it has %s, but no class; set spec.ingressClassName to an IngressClass with the controller %s", annotationAllowFrom, Class)
	}
	return class
}

// defaultClass chooses among several as the API server does: the newest, and then the first by name.
func (c *cluster) defaultClass() (chosen *networkingv1.IngressClass) {
	for _, name := range slices.Sorted(maps.Keys(c.classes)) {
		class := c.classes[name]
		if class.Annotations[networkingv1.AnnotationIsDefaultIngressClass] == "true" && (chosen == nil || class.CreationTimestamp.After(chosen.CreationTimestamp.Time)) {
			chosen = class
		}
	}
	return chosen
}

// restrictsOnlyItsHosts catches the typing error that would leave a host open to all who may connect.
func (d *draft) restrictsOnlyItsHosts(hosts []*host) bool {
	var labels []string
	for _, h := range hosts {
		labels = append(labels, h.label)
	}
	for _, label := range slices.Sorted(maps.Keys(d.options.HostAllowFrom)) {
		if !slices.Contains(labels, label) {
			d.problem(v1alpha1.ReasonInvalidAnnotation, "nothing is published: the annotation %s%s must end in the label of one of its hosts, %q",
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
