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
	"github.com/tailmoor/tailmoor/controller/internal/translator/gatewayapi"
)

// understandAsGuest is understand for an Ingress whose class puts it on a Gateway.
func (d *draft) understandAsGuest(class *networkingv1.IngressClass) bool {
	d.OnGateway = true
	named := strings.TrimSpace(class.Annotations[annotationGateway])
	namespace, name, _ := strings.Cut(named, "/")
	parent := d.cluster.drafts[plan.Ref{Kind: plan.KindGateway, Namespace: namespace, Name: name}]
	if parent == nil || !parent.Claimed || parent.tailnet == nil {
		d.problem(v1alpha1.ReasonInvalidClass, "nothing is published: the annotation %s of the IngressClass %s must "+
			"name a Gateway on a Tailnet, as NAMESPACE/NAME (got %.200q)", annotationGateway, class.Name, named)
		return false
	}
	d.parent = parent
	d.tailnet = parent.tailnet
	understood := d.readAnnotations(class.Annotations)
	if unguarded := d.checkForeign(); !understood || !unguarded {
		return false
	}
	if len(d.options.HostAllowFrom) > 0 {
		d.problem(v1alpha1.ReasonInvalidAnnotation, "nothing is published: on a Gateway, a host with a list of "+
			"its own needs an Ingress of its own, with %s", annotationAllowFrom)
		return false
	}
	for _, key := range []string{
		annotationName, annotationTag, annotationHostname, annotationReplicas,
		annotationIssuer, annotationClusterIssuer,
	} {
		if _, given := d.source.GetAnnotations()[key]; given {
			d.warn(v1alpha1.ReasonAnnotationIgnored, "the annotation %s has no effect on a Gateway", key)
		}
	}
	return join(d, d.ingress.Spec, d.tailnet.Name, "")
}

// lodgeGuests returns what the Ingresses on a Gateway have on each host. Those of one namespace are put together
// as on a node of their own.
func (d *draft) lodgeGuests() (all []*gatewayapi.Guest) {
	parts := map[string]*node{}
	for _, guest := range d.guests {
		namespace := guest.Source.Namespace
		if parts[namespace] == nil {
			parts[namespace] = &node{
				cluster: d.cluster,
				name:    types.NamespacedName{Namespace: namespace},
				guests:  map[string]*gatewayapi.Guest{},
			}
		}
		for _, h := range guest.hosts {
			parts[namespace].addHost(guest, h)
		}
	}
	for _, namespace := range slices.Sorted(maps.Keys(parts)) {
		part := parts[namespace]
		var chosen plan.Routing
		part.chooseCertificates(&chosen)
		byHost := part.pathsByHost(part.members)
		for _, host := range slices.Sorted(maps.Keys(byHost)) {
			paths := byHost[host]
			if len(paths) == 0 {
				continue
			}
			oldest := paths[0].from
			guest := &gatewayapi.Guest{Oldest: oldest.Source, Object: oldest.source, Host: host}
			guest.Secret = chosen.Secrets[host].Name
			guest.Routes = part.routesOf(paths)
			for _, p := range paths {
				guest.Backends = append(guest.Backends, p.backends...)
			}
			part.guests[host] = guest
			all = append(all, guest)
		}
	}
	return all
}

// noteOutcome tells an Ingress what its Gateway has made of its hosts.
func (d *draft) noteOutcome() {
	d.Nodes = nil
	if refusal := d.parent.served.Refusal; refusal.Exists() {
		d.problem(v1alpha1.ReasonInvalidClass, "nothing is published until the %s is accepted", d.parent.Source.Title())
		return
	}
	for _, h := range d.hosts {
		guest := cmp.Or(h.node.guests[h.name], &gatewayapi.Guest{})
		// Nobody asked for the other name of a label.
		if guest.Problem.Exists() && (h.name == h.written || d.options.Expose.Alias) {
			d.problem(guest.Problem.Reason, "%s", guest.Problem.Message)
		}
		if guest.Served {
			d.Nodes = slices.Clone(d.parent.Nodes)
		}
	}
}

// isServedByParent reports whether the Gateway's node is up, and has the host's routes. It gets the name only
// when the Ingress's former node has gone.
func (d *draft) isServedByParent(h *host) bool {
	guest := h.node.guests[h.name]
	live := d.parent.live
	return d.sound && live != nil && live.Status.ServedGeneration > 0 && !live.Suspended() &&
		(h.name != h.written || guest != nil && guest.Served)
}
