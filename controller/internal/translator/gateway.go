package translator

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	gwv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/manifest"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/translator/gatewayapi"
)

// readGateway releases a Gateway only if its class exists and is plainly another controller's.
func (d *draft) readGateway() {
	name := string(d.gateway.Spec.GatewayClassName)
	class := d.cluster.gatewayClasses[name]
	if class == nil || class.Spec.ControllerName != gatewayapi.ControllerName {
		d.Released = class != nil && !meantForUs(string(class.Spec.ControllerName))
		if hasAllowFrom(d.gateway) || !d.Released && (class != nil || d.hasNode()) {
			d.problem(v1alpha1.ReasonNotClaimed, "it is not published on a tailnet: there is no GatewayClass %q with "+
				"the controllerName %s; create one, or correct spec.gatewayClassName", name, gatewayapi.ControllerName)
		}
		return
	}
	d.Claimed = true
	d.exposes = []v1alpha1.Expose{
		{Name: "gateway", Mode: v1alpha1.ExposeModeHTTP, Port: httpsPort, RoutesFrom: plan.KindGateway},
	}
	tailnet := gatewayapi.TailnetOf(class)
	d.tailnet = d.cluster.tailnets[tailnet]
	d.sound = d.readAnnotations(class.Annotations) &&
		join(d, name, tailnet, "spec.parametersRef of the GatewayClass "+name)
}

// parseSources reads the list of a route as it would that of an Ingress.
func (c *cluster) parseSources(text string) ([]string, error) {
	var parsed options
	allowFrom, err := findAnnotation(plan.KindGateway, annotationAllowFrom, true)
	if err == nil {
		err = c.readValue(allowFrom, &parsed, strings.TrimSpace(text))
	}
	return parsed.Spec.AllowFrom, err
}

// serveGateways translates what attaches to our Gateways, once each has its node.
func (c *cluster) serveGateways(drafts []*draft) {
	for _, class := range c.gatewayClasses {
		if class.Spec.ControllerName == gatewayapi.ControllerName {
			c.gateways.AcceptClass(class, c.tailnets[gatewayapi.TailnetOf(class)] != nil)
		}
	}
	for _, d := range drafts {
		if d.gateway != nil && d.Claimed {
			d.serveGateway()
		}
	}
}

func (d *draft) serveGateway() {
	parent := gatewayapi.Parent{
		Gateway:   d.gateway,
		AllowFrom: d.options.Spec.AllowFrom,
		Replicas:  max(1, int(d.options.Spec.Replicas)),
		DNS:       cmp.Or(d.tailnet, &v1alpha1.Tailnet{}).Spec.DNS,
		Guests:    d.lodgeGuests(),
	}
	if !d.sound || d.home == nil {
		parent.Refusal = d.Status().Problem
	}
	if d.live != nil {
		parent.Record = d.live.Annotations[annotationRecord]
	}
	d.served = d.cluster.gateways.Serve(parent)
	if refusal := d.served.Refusal; refusal.Exists() && !parent.Refusal.Exists() {
		d.problem(refusal.Reason, "nothing is published: %s", refusal.Message)
	}
	for _, guest := range d.guests {
		guest.noteOutcome()
	}
}

// WithGatewayObjects returns the Sources, and a Translation for each other object of Gateway API that concerns us.
// Their Problems are those that their statuses would have, but for what only a plan can know.
func (r Result) WithGatewayObjects(objects []manifest.Object) []Translation {
	all := slices.Clone(r.Sources)
	places := map[plan.Ref]int{}
	for i, t := range all {
		places[t.Source] = i
	}
	for _, object := range objects {
		t := Translation{Source: gatewayapi.RefOf(object)}
		status := r.Statuses[t.Source]
		i, isSource := places[t.Source]
		if status == nil {
			if t.Problems = Unattached(object); len(t.Problems) > 0 {
				all = append(all, t)
			}
			continue
		}
		written := object.DeepCopyObject().(manifest.Object)
		status.Write(written, func(gateway types.NamespacedName) gatewayapi.Node {
			at, exists := places[plan.Ref{Kind: plan.KindGateway, Namespace: gateway.Namespace, Name: gateway.Name}]
			if exists {
				t.Nodes = append(t.Nodes, all[at].Nodes...)
			}
			return gatewayapi.Node{}
		})
		t.Problems = gatewayapi.Problems(written)
		if !isSource {
			all = append(all, t)
		} else if len(all[i].Problems) == 0 || all[i].Problems[0].Reason == string(gwv1.GatewayReasonInvalid) ||
			all[i].Problems[0].Reason == string(gwv1.GatewayReasonListenersNotValid) {
			all[i].Problems = t.Problems
		}
	}
	return all
}

// Unattached is for an object of which we have said nothing. It has a problem if it is a route with a list.
func Unattached(object manifest.Object) []plan.Problem {
	if !strings.HasSuffix(gatewayapi.RefOf(object).Kind, "Route") || !hasAllowFrom(object) {
		return nil
	}
	return []plan.Problem{{
		Reason: v1alpha1.ReasonNotClaimed,
		Message: annotationAllowFrom + " restricts nobody, since none of its parentRefs is a Gateway whose class has " +
			"the controllerName " + string(gatewayapi.ControllerName),
	}}
}
