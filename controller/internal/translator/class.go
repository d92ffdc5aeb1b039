package translator

import (
	"maps"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/manifest"
)

const annotationLegacyClass = "kubernetes.io/ingress.class"

// classOf returns the class of an Ingress if that is ours. The Ingress is released only if it names a class that
// exists and is plainly another controller's: anything else may be a mistake, or a restore that is under way.
func (d *draft) classOf(ingress *networkingv1.Ingress) *networkingv1.IngressClass {
	name, named := ingress.Annotations[annotationLegacyClass]
	if ingress.Spec.IngressClassName != nil {
		name = *ingress.Spec.IngressClassName
		named = true
	}
	class := d.cluster.classes[name]
	if !named {
		class = d.cluster.defaultClass()
	}
	switch {
	case class == nil:
	case class.Spec.Controller == Class:
		d.Claimed = true
		return class
	case meantForUs(class.Spec.Controller) ||
		namesTailnet(class) && strings.HasSuffix(class.Spec.Controller, "/ingress"):
		d.problem(v1alpha1.ReasonInvalidClass,
			"nothing is published: spec.controller of the IngressClass %s must be %s",
			class.Name, Class)
		return nil
	default:
		d.Released = named
	}
	switch restricted := hasAllowFrom(ingress); {
	case !restricted && (!d.hasNode() || d.Released):
	case class == nil && named:
		d.problem(v1alpha1.ReasonNotClaimed, "nothing is published: there is no IngressClass %q; "+
			"create one with the controller %s, or correct spec.ingressClassName", name, Class)
	case class == nil || !restricted:
		d.problem(v1alpha1.ReasonNotClaimed, "nothing is published: it names no class; "+
			"set spec.ingressClassName to an IngressClass with the controller %s", Class)
	default:
		d.problem(v1alpha1.ReasonNotClaimed, "%s restricts nobody, since the IngressClass %s is served by %s; "+
			"set spec.ingressClassName to an IngressClass with the controller %s, or remove the annotation",
			annotationAllowFrom, class.Name, class.Spec.Controller, Class)
	}
	return nil
}

func namesTailnet(class *networkingv1.IngressClass) bool {
	p := class.Spec.Parameters
	return p != nil && p.Kind == v1alpha1.KindTailnet && p.APIGroup != nil && *p.APIGroup == v1alpha1.Group
}

// hasAllowFrom reports whether a source says who may connect, to all of it or to one host.
func hasAllowFrom(source manifest.Object) bool {
	for key := range source.GetAnnotations() {
		if strings.HasPrefix(key, annotationAllowFrom) {
			return true
		}
	}
	return false
}

// defaultClass chooses among several as the API server does: the newest, and then the first by name.
func (c *cluster) defaultClass() (chosen *networkingv1.IngressClass) {
	for _, name := range slices.Sorted(maps.Keys(c.classes)) {
		class := c.classes[name]
		isDefault := class.Annotations[networkingv1.AnnotationIsDefaultIngressClass] == "true"
		if isDefault && (chosen == nil || class.CreationTimestamp.After(chosen.CreationTimestamp.Time)) {
			chosen = class
		}
	}
	return chosen
}
