package diagnosis

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/cli/inquiry"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

// UnreachableBackends returns all backends of the exposes that failed their probe.
func (s *Snapshot) UnreachableBackends(ingress *v1alpha1.TailnetIngress) []inquiry.Backend {
	if routing := s.nodeFor(ingress).Routing; routing != nil && plan.HasRouting(ingress) {
		return unreachableOfRoutes(ingress, routing)
	}
	var found []inquiry.Backend
	add := func(b v1alpha1.Backend) {
		key := types.NamespacedName{Namespace: cmp.Or(b.Namespace, ingress.Namespace), Name: b.Service}
		found = append(found, inquiry.Backend{NamespacedName: key, Port: b.Port})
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

func unreachableOfRoutes(ingress *v1alpha1.TailnetIngress, routing *plan.Routing) (found []inquiry.Backend) {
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
			found = append(found, inquiry.Backend{NamespacedName: key, Port: int32(b.Service.Port)})
		}
	}
	return found
}

// backendFix says what is wrong with the first Service that something is wrong with.
func (s *Snapshot) backendFix(ingress *v1alpha1.TailnetIngress) string {
	for _, b := range s.UnreachableBackends(ingress) {
		if fault := s.Services[b.NamespacedName].Fault(b); fault != "" {
			return fault
		}
	}
	return ""
}
