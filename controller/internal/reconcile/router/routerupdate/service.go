package routerupdate

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/router/routerstate"
)

// PoolLabels gives the load balancer's Service the planned labels.
func PoolLabels(r *routerstate.Replica) *corev1.Service {
	stored := r.LoadBalancer()
	if stored == nil {
		return nil
	}
	service := withPoolLabels(stored, r.Planned().LoadBalancer)
	if maps.Equal(service.Labels, stored.Labels) && maps.Equal(service.Annotations, stored.Annotations) {
		return nil
	}
	return service
}

// withPoolLabels removes only those labels that were pool labels.
func withPoolLabels(stored, planned *corev1.Service) *corev1.Service {
	service := stored.DeepCopy()
	for key := range strings.SplitSeq(stored.Annotations[plan.AnnotationPoolLabels], ",") {
		delete(service.Labels, key)
	}
	for key, value := range planned.Labels {
		metav1.SetMetaDataLabel(&service.ObjectMeta, key, value)
	}
	metav1.SetMetaDataAnnotation(&service.ObjectMeta, plan.AnnotationPoolLabels,
		planned.Annotations[plan.AnnotationPoolLabels])
	return service
}

// CloseNodePorts takes from the load balancer's Service the node ports that
// Kubernetes allocated, unless the load balancer may be sending its traffic to
// them. Ports that an admin sets by number, with allocation off, stay.
func CloseNodePorts(r *routerstate.Replica) *corev1.Service {
	stored := r.LoadBalancer()
	if stored == nil || !allocatesNodePorts(stored) ||
		slices.ContainsFunc(stored.Status.LoadBalancer.Ingress, isProxy) {
		return nil
	}
	service := stored.DeepCopy()
	service.Spec.AllocateLoadBalancerNodePorts = new(false)
	for i := range service.Spec.Ports {
		service.Spec.Ports[i].NodePort = 0
	}
	return service
}

func allocatesNodePorts(service *corev1.Service) bool {
	allocates := service.Spec.AllocateLoadBalancerNodePorts
	return allocates == nil || *allocates
}

// isProxy reports whether traffic reaches the cluster under another address than the load balancer's.
func isProxy(ingress corev1.LoadBalancerIngress) bool {
	return ingress.IP == "" || ingress.IPMode != nil && *ingress.IPMode == corev1.LoadBalancerIPModeProxy
}

// NodePortsNotice continues a condition's message, if the Service still has allocated node ports.
func NodePortsNotice(service *corev1.Service) string {
	if !allocatesNodePorts(service) {
		return ""
	}
	const patch = `[{"op":"add","path":"/spec/allocateLoadBalancerNodePorts","value":false},` +
		`{"op":"remove","path":"/spec/ports/0/nodePort"},{"op":"remove","path":"/spec/ports/1/nodePort"}]`
	return fmt.Sprintf(". The Service %[1]s has node ports, which its load balancer may need. If it does not, run: "+
		"kubectl -n %[2]s patch service %[1]s --type json -p '%[3]s'", service.Name, service.Namespace, patch)
}
