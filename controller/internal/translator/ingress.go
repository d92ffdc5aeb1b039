package translator

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

func (d *draft) readIngress(ingress *networkingv1.Ingress) {
	d.ingress = ingress
	class := d.classOf(ingress)
	if d.Released || class == nil && len(d.Problems) == 0 {
		return
	}
	d.readNginx(ingress.Annotations)
	d.reserveHosts()
	if class == nil || !d.understand(class) {
		// Its paths have to refuse everyone, or another Ingress of the same host would get their requests.
		said := len(d.Problems)
		d.tailnet = cmp.Or(d.tailnet, d.lastTailnet(class))
		d.readHosts()
		d.Problems = d.Problems[:said]
		return
	}
	d.readHosts()
	d.sound = d.restrictsOnlyItsHosts() && d.fitsANode()
}

func (d *draft) reserveHosts() {
	for _, rule := range d.ingress.Spec.Rules {
		if wildcard := plan.WildcardOf(rule.Host); wildcard != rule.Host && plan.IsHost(rule.Host) {
			key := types.NamespacedName{Namespace: d.Source.Namespace, Name: wildcard}
			d.cluster.underWildcard[key] = append(d.cluster.underWildcard[key], rule.Host)
		}
	}
}

func (d *draft) fitsANode() bool {
	written := len(d.outside)
	for _, h := range d.hosts {
		if h.name == h.written {
			written++
		}
	}
	if written > maxHosts {
		d.problem(v1alpha1.ReasonNotExpressible,
			"nothing is published: %d hosts are too many for one node; split the Ingress", written)
	}
	return written <= maxHosts
}

// understand reports whether all that may keep someone out is understood, and the Tailnet exists.
func (d *draft) understand(class *networkingv1.IngressClass) bool {
	if _, shared := class.Annotations[annotationGateway]; shared {
		return d.understandAsGuest(class)
	}
	if !namesTailnet(class) {
		d.problem(v1alpha1.ReasonInvalidClass,
			"nothing is published: spec.parameters of the IngressClass %s must be "+
				"{apiGroup: %s, kind: %s, name: <a Tailnet>}",
			class.Name, v1alpha1.Group, v1alpha1.KindTailnet)
		return false
	}
	understood := d.readAnnotations(class.Annotations)
	if unguarded := d.checkForeign(); !understood || !unguarded {
		return false
	}
	said := ingressSaid{d.ingress.Spec, readHints(d.ingress.Annotations)}
	return join(d, said, class.Spec.Parameters.Name, "spec.parameters of the IngressClass "+class.Name)
}

// lastTailnet returns the Tailnet that an Ingress which is not understood is in, or was meant for. It may be nil.
func (d *draft) lastTailnet(class *networkingv1.IngressClass) *v1alpha1.Tailnet {
	c := d.cluster
	if nodes := slices.Concat(c.founded[d.Source], c.owned[d.Source]); len(nodes) > 0 {
		return c.tailnets[nodes[0].tailnet]
	}
	if class != nil && namesTailnet(class) && c.tailnets[class.Spec.Parameters.Name] != nil {
		return c.tailnets[class.Spec.Parameters.Name]
	}
	for _, n := range c.nodes {
		listed := func(rule networkingv1.IngressRule) bool { return slices.Contains(n.liveHosts, rule.Host) }
		if n.name.Namespace == d.Source.Namespace && slices.ContainsFunc(d.ingress.Spec.Rules, listed) {
			return c.tailnets[n.tailnet]
		}
	}
	return nil
}

// ingressSaid is what an Ingress says besides our annotations.
type ingressSaid struct {
	Spec  networkingv1.IngressSpec
	Hints hints
}

// restrictsOnlyItsHosts catches the typing error that would leave a host open to all who may connect.
func (d *draft) restrictsOnlyItsHosts() bool {
	var labels []string
	for _, h := range d.hosts {
		labels = append(labels, h.label, h.name)
	}
	for _, name := range d.outside {
		label, _, _ := strings.Cut(name, ".")
		// If a served host starts the same, the list was probably meant for that one.
		if !slices.ContainsFunc(d.hosts, func(h *host) bool { return strings.HasPrefix(h.name, label+".") }) {
			labels = append(labels, label, name)
		}
	}
	for _, label := range slices.Sorted(maps.Keys(d.options.HostAllowFrom)) {
		if !slices.Contains(labels, label) {
			d.problem(v1alpha1.ReasonInvalidAnnotation,
				"nothing is published: the annotation %s%s must end in one of its hosts or their labels, %q",
				annotationHostAllowFrom, label, slices.Compact(slices.Sorted(slices.Values(labels))))
			return false
		}
	}
	return true
}
