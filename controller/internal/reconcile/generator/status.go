package generator

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/translator"
)

// A kind is what differs between an Ingress and a Service.
type kind struct {
	name   string
	object func() client.Object
	list   func() client.ObjectList
	// addresses and setAddresses are those of status.loadBalancer.
	addresses    func(client.Object) []string
	setAddresses func(client.Object, []string)
}

var ingressKind = kind{
	name:   translator.KindIngress,
	object: func() client.Object { return &networkingv1.Ingress{} },
	list:   func() client.ObjectList { return &networkingv1.IngressList{} },
	addresses: func(o client.Object) (addresses []string) {
		for _, entry := range o.(*networkingv1.Ingress).Status.LoadBalancer.Ingress {
			addresses = append(addresses, entry.IP)
		}
		return addresses
	},
	setAddresses: func(o client.Object, addresses []string) {
		status := &o.(*networkingv1.Ingress).Status.LoadBalancer
		status.Ingress = nil
		for _, address := range addresses {
			status.Ingress = append(status.Ingress, networkingv1.IngressLoadBalancerIngress{
				IP: address, Ports: []networkingv1.IngressPortStatus{{Port: 443, Protocol: corev1.ProtocolTCP}},
			})
		}
	},
}

var serviceKind = kind{
	name:   translator.KindService,
	object: func() client.Object { return &corev1.Service{} },
	list:   func() client.ObjectList { return &corev1.ServiceList{} },
	addresses: func(o client.Object) (addresses []string) {
		for _, entry := range o.(*corev1.Service).Status.LoadBalancer.Ingress {
			addresses = append(addresses, entry.IP)
		}
		return addresses
	},
	setAddresses: func(o client.Object, addresses []string) {
		status := &o.(*corev1.Service).Status.LoadBalancer
		status.Ingress = nil
		for _, address := range addresses {
			// In any other mode kube-proxy would answer at the address itself, past the tailnet's policy.
			status.Ingress = append(status.Ingress, corev1.LoadBalancerIngress{
				IP:     address,
				IPMode: new(corev1.LoadBalancerIPModeProxy),
			})
		}
	},
}

// writeStatus gives a source the addresses of its generated ingress, which may be nil. They appear
// when the generated ingress is first ready, and stay while it is not, or external-dns would drop its
// records at each restart.
func (r *reconciler) writeStatus(
	ctx context.Context,
	source client.Object,
	claimed bool,
	generated *v1alpha1.TailnetIngress,
	before []v1alpha1.TailnetIngress,
) error {
	listed := r.kind.addresses(source)
	lists := func(ingress v1alpha1.TailnetIngress) bool {
		return slices.ContainsFunc(listed, func(address string) bool {
			return slices.Contains(addressesOf(&ingress, false), address)
		})
	}
	// The status of what is no longer ours may be another controller's by now.
	if !claimed && !slices.ContainsFunc(before, lists) {
		return nil
	}
	var addresses []string
	ready := readiness(generated)
	if generated != nil && (lists(*generated) || ready != nil && ready.Status == metav1.ConditionTrue) {
		addresses = addressesOf(generated, true)
		if len(addresses) == 0 {
			addresses = addressesOf(generated, false)
		}
	}
	after := source.DeepCopyObject().(client.Object)
	r.kind.setAddresses(after, addresses)
	return r.cluster.WriteStatus(ctx, source, after)
}

// addressesOf returns those of a generated ingress's replicas, or of its only node.
func addressesOf(generated *v1alpha1.TailnetIngress, onlyReady bool) (addresses []string) {
	if len(generated.Status.Replicas) == 0 {
		return generated.Status.TailnetIPs
	}
	for _, replica := range generated.Status.Replicas {
		if replica.Ready || !onlyReady {
			addresses = append(addresses, replica.TailnetIPs...)
		}
	}
	return addresses
}

// readiness returns nil unless there is a generated ingress, with a Ready condition for its present spec.
func readiness(generated *v1alpha1.TailnetIngress) *metav1.Condition {
	if generated == nil || generated.Status.ObservedGeneration != generated.Generation {
		return nil
	}
	return meta.FindStatusCondition(generated.Status.Conditions, v1alpha1.ConditionReady)
}
