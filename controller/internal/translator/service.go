package translator

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

// Concerns reports whether a Service is translated, or told why it is not. Of any other, a translation reads only
// what [AsBackend] keeps.
func Concerns(service *corev1.Service) bool {
	class := service.Spec.LoadBalancerClass
	return class != nil && meantForUs(*class) || hasAllowFrom(service)
}

// AsBackend returns the little of a Service that a route to it depends on.
func AsBackend(service *corev1.Service) *corev1.Service {
	annotations := maps.Clone(service.Annotations)
	maps.DeleteFunc(annotations, func(key, _ string) bool {
		return !ofController(plan.KindService, key) && protocolReader(key) == nil
	})
	return &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:       service.Namespace,
			Name:            service.Name,
			UID:             service.UID,
			ResourceVersion: service.ResourceVersion,
			Annotations:     annotations,
		},
		Spec: corev1.ServiceSpec{
			Type:            service.Spec.Type,
			Ports:           service.Spec.Ports,
			ClusterIP:       service.Spec.ClusterIP,
			SessionAffinity: service.Spec.SessionAffinity,
		},
	}
}

func (d *draft) readService(service *corev1.Service) {
	// A Service leaves our class by a change of its type. If it then names no other class and still says who may
	// connect, that may be a mistake.
	class := service.Spec.LoadBalancerClass
	d.Released = !Concerns(service) || class != nil && !meantForUs(*class)
	d.Claimed = service.Spec.Type == corev1.ServiceTypeLoadBalancer && class != nil && *class == Class
	if !d.Claimed {
		if Concerns(service) {
			d.problem(v1alpha1.ReasonNotClaimed, "it is not published on a tailnet, and %s restricts nobody, "+
				"unless it has type: LoadBalancer and loadBalancerClass: %s", annotationAllowFrom, Class)
		}
		return
	}
	defer d.checkNodePorts(service)
	understood := d.readAnnotations(nil)
	unguarded := d.checkForeign()
	if d.refuseSourceRanges(service) || !understood || !unguarded {
		return
	}
	tailnet := d.tailnetOfService()
	if tailnet == "" || !join(d, service.Spec.Ports, tailnet, "the annotation "+annotationTailnet) {
		return
	}
	d.exposes = d.ports(service)
	d.sound = len(d.exposes) > 0
	if service.Spec.LoadBalancerIP != "" {
		d.warn(v1alpha1.ReasonNotExpressible,
			"spec.loadBalancerIP has no effect, since Headscale chooses a node's address; remove it")
	}
}

// checkNodePorts tells of the ways to a Service past the tailnet, and how to close them.
func (d *draft) checkNodePorts(service *corev1.Service) {
	var steps []string
	for i, port := range service.Spec.Ports {
		if port.NodePort != 0 {
			steps = append(steps, fmt.Sprintf(`{"op":"remove","path":"/spec/ports/%d/nodePort"}`, i))
		}
	}
	if len(service.Spec.ExternalIPs) > 0 {
		steps = append(steps, `{"op":"remove","path":"/spec/externalIPs"}`)
	}
	if allocates := service.Spec.AllocateLoadBalancerNodePorts; len(steps) == 0 && allocates != nil && !*allocates {
		return
	}
	const advice = "whoever reaches the cluster's nodes can use its node ports or externalIPs, past the tailnet; " +
		"set spec.allocateLoadBalancerNodePorts: false, and give it no nodePort and no externalIPs"
	if service.UID == "" {
		// It is from a file, and the chart's admission policy would not let it be created.
		d.problem(v1alpha1.ReasonNodePortsOpen, advice)
		return
	}
	d.warn(v1alpha1.ReasonNodePortsOpen, advice)
	steps = slices.Insert(steps, 0, `{"op":"add","path":"/spec/allocateLoadBalancerNodePorts","value":false}`)
	d.CloseNodePorts = fmt.Sprintf("kubectl -n %s patch service %s --type=json -p '[%s]'",
		service.Namespace, service.Name, strings.Join(steps, ","))
}

// refuseSourceRanges reports whether the Service admits only some addresses.
func (d *draft) refuseSourceRanges(service *corev1.Service) bool {
	ranges := slices.Concat(service.Spec.LoadBalancerSourceRanges,
		strings.Split(service.Annotations[corev1.AnnotationLoadBalancerSourceRangesKey], ","))
	ranges = slices.DeleteFunc(ranges, func(text string) bool {
		return slices.Contains([]string{"", "0.0.0.0/0", "::/0"}, strings.TrimSpace(text))
	})
	if len(ranges) > 0 {
		d.problem(v1alpha1.ReasonNotExpressible,
			"nothing is published: the load balancer's source ranges %q would not be obeyed; "+
				"remove them, and say who may connect with %s", ranges, annotationAllowFrom)
	}
	return len(ranges) > 0
}

// tailnetOfService returns "" if there is no telling. A Service stays in the Tailnet that it is in
// when others come and go, since the same sources are other people there.
func (d *draft) tailnetOfService() string {
	names := slices.Sorted(maps.Keys(d.cluster.tailnets))
	switch {
	case d.options.Tailnet != "":
		return d.options.Tailnet
	case d.live != nil:
		return d.live.Spec.TailnetRef.Name
	case len(names) == 1:
		return names[0]
	case len(names) == 0:
		d.problem(v1alpha1.ReasonNoTailnet, "there is no Tailnet; create one")
	default:
		d.problem(v1alpha1.ReasonInvalidAnnotation,
			"nothing is published until the annotation %s names one of the Tailnets %s", annotationTailnet,
			strings.Join(names, ", "))
	}
	return ""
}

func (d *draft) ports(service *corev1.Service) []v1alpha1.Expose {
	var exposes []v1alpha1.Expose
	for _, port := range service.Spec.Ports {
		expose := d.options.Expose
		expose.Name = cmp.Or(port.Name, fmt.Sprintf("%s-%d", strings.ToLower(string(port.Protocol)), port.Port))
		expose.Mode = v1alpha1.ExposeModeL4
		expose.Port = port.Port
		expose.Backend = v1alpha1.Backend{Service: service.Name, Port: port.Port}
		switch port.Protocol {
		case corev1.ProtocolTCP:
		case corev1.ProtocolUDP:
			expose.Protocol = v1alpha1.ProtocolUDP
			expose.ProxyProtocol = false
		default:
			d.problem(v1alpha1.ReasonNotExpressible,
				"the port %d is not published: %s is neither TCP nor UDP", port.Port, port.Protocol)
			continue
		}
		exposes = append(exposes, expose)
	}
	if len(service.Spec.Ports) == 0 {
		d.problem(v1alpha1.ReasonNotExpressible, "nothing is published: it has no ports")
	}
	return exposes
}
