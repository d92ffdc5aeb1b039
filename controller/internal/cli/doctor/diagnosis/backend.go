package diagnosis

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

// A Backend is one port of a Service.
type Backend struct {
	types.NamespacedName
	port int32
}

// UnreachableBackends returns all backends of the exposes that failed their probe.
func (s *Snapshot) UnreachableBackends(ingress *v1alpha1.TailnetIngress) []Backend {
	if routing := s.nodeFor(ingress).Routing; routing != nil && plan.HasRouting(ingress) {
		return unreachableOfRoutes(ingress, routing)
	}
	var found []Backend
	add := func(b v1alpha1.Backend) {
		key := types.NamespacedName{Namespace: cmp.Or(b.Namespace, ingress.Namespace), Name: b.Service}
		found = append(found, Backend{NamespacedName: key, port: b.Port})
	}
	for _, expose := range ingress.Spec.Exposes {
		if slices.ContainsFunc(ingress.Status.Exposes, func(status v1alpha1.ExposeStatus) bool {
			return status.Name == expose.Name && status.Reason == v1alpha1.ReasonUnreachable
		}) {
			if expose.Backend.Service != "" {
				add(expose.Backend)
			}
			for _, route := range expose.Routes {
				add(route.Backend)
			}
		}
	}
	return found
}

func unreachableOfRoutes(ingress *v1alpha1.TailnetIngress, routing *plan.Routing) (found []Backend) {
	failed := map[string]bool{}
	for _, route := range routing.Routes {
		unreachable := slices.ContainsFunc(ingress.Status.Exposes, func(status v1alpha1.ExposeStatus) bool {
			return status.DNSName == route.Hosts[0] && status.Reason == v1alpha1.ReasonUnreachable
		})
		for _, ref := range route.Backends {
			failed[ref.Name] = failed[ref.Name] || unreachable
		}
	}
	for _, b := range routing.Backends {
		if failed[b.Name] && b.Service != nil {
			key := types.NamespacedName{Namespace: b.Service.Namespace, Name: b.Service.Name}
			found = append(found, Backend{NamespacedName: key, port: int32(b.Service.Port)})
		}
	}
	return found
}

// backendFix says what is wrong with the first Service that something is wrong with.
func (s *Snapshot) backendFix(ingress *v1alpha1.TailnetIngress) string {
	for _, b := range s.UnreachableBackends(ingress) {
		if found, read := s.Services[b.NamespacedName]; read {
			if fix := found.fix(b); fix != "" {
				return fix
			}
		}
	}
	return ""
}

func (s Service) fix(b Backend) string {
	if s.Object == nil {
		return fmt.Sprintf("There is no Service %s. Create it, or correct the backend's `service` and `namespace`.",
			b.NamespacedName)
	}
	if s.Object.Spec.Type == corev1.ServiceTypeExternalName {
		return ""
	}
	var ports []int32
	for _, port := range s.Object.Spec.Ports {
		ports = append(ports, port.Port)
	}
	// A headless Service leads to its Pods on any port.
	if s.Object.Spec.ClusterIP != corev1.ClusterIPNone && !slices.Contains(ports, b.port) {
		return fmt.Sprintf("The Service %s has no port %d. Set the backend's `port` to one of %v.",
			b.NamespacedName, b.port, ports)
	}
	var endpoints []discoveryv1.Endpoint
	for _, slice := range s.Endpoints {
		endpoints = append(endpoints, slice.Endpoints...)
	}
	if len(endpoints) == 0 {
		return fmt.Sprintf("The Service %s leads to no Pod. Start the application, or correct the Service's selector.",
			b.NamespacedName)
	}
	ready := func(e discoveryv1.Endpoint) bool { return e.Conditions.Ready == nil || *e.Conditions.Ready }
	if !slices.ContainsFunc(endpoints, ready) {
		return fmt.Sprintf("No Pod of the Service %s is ready. Read their events and logs.", b.NamespacedName)
	}
	return ""
}
