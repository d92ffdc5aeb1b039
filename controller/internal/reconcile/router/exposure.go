package router

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/internal/kube"
)

// applyNetworkPolicy creates or repairs the policy, which only the first replica has.
func (r *replica) applyNetworkPolicy(ctx context.Context) error {
	planned := r.planned().NetworkPolicy
	if planned == nil {
		return nil
	}
	_, err := kube.Apply(ctx, r.Cluster, planned)
	return err
}

// removeNetworkPolicy leaves one that was not made for this router.
func (r *replica) removeNetworkPolicy(ctx context.Context) error {
	if r != r.first() {
		return nil
	}
	stored := &networkingv1.NetworkPolicy{}
	key := client.ObjectKey{Namespace: r.Cluster.Namespace, Name: r.names.NetworkPolicy}
	if err := r.Cluster.Live.Get(ctx, key, stored); err != nil || !madeFor(stored, r.router.UID) {
		return client.IgnoreNotFound(err)
	}
	return r.Cluster.Remove(ctx, stored)
}

// closeNodePorts takes from the load balancer's Service the node ports that
// Kubernetes allocated, unless the load balancer may be sending its traffic to
// them. Ports that an admin sets by number, with allocation off, stay.
func (r *replica) closeNodePorts(ctx context.Context) error {
	stored := ours[*corev1.Service](r, kindService, r.names.LoadBalancer)
	if stored == nil || !allocatesNodePorts(stored) ||
		slices.ContainsFunc(stored.Status.LoadBalancer.Ingress, isProxy) {
		return nil
	}
	service := stored.DeepCopy()
	service.Spec.AllocateLoadBalancerNodePorts = new(false)
	for i := range service.Spec.Ports {
		service.Spec.Ports[i].NodePort = 0
	}
	return r.write(ctx, kindService, service)
}

func allocatesNodePorts(service *corev1.Service) bool {
	allocates := service.Spec.AllocateLoadBalancerNodePorts
	return allocates == nil || *allocates
}

// isProxy reports whether traffic reaches the cluster under another address than the load balancer's.
func isProxy(ingress corev1.LoadBalancerIngress) bool {
	return ingress.IP == "" || ingress.IPMode != nil && *ingress.IPMode == corev1.LoadBalancerIPModeProxy
}

// nodePortsNotice continues a condition's message, if the Service still has allocated node ports.
func nodePortsNotice(service *corev1.Service) string {
	if !allocatesNodePorts(service) {
		return ""
	}
	const patch = `[{"op":"add","path":"/spec/allocateLoadBalancerNodePorts","value":false},` +
		`{"op":"remove","path":"/spec/ports/0/nodePort"},{"op":"remove","path":"/spec/ports/1/nodePort"}]`
	return fmt.Sprintf(". The Service %[1]s has node ports, which its load balancer may need. If it does not, run: "+
		"kubectl -n %[2]s patch service %[1]s --type json -p '%[3]s'", service.Name, service.Namespace, patch)
}
