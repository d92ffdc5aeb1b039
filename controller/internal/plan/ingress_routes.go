package plan

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
	"github.com/tailmoor/tailmoor/envelope"
)

// A table is what an ingress serves, whichever way its routes were written.
type table struct {
	listeners []envelope.Listener
	routes    []Route
	backends  []Backend
	// These are those of its Routing.
	namesSource map[string]bool
	secrets     map[string]TLSSecret
	reserved    []string
}

func (p *planner) tableOf(in *ingress) table {
	if HasRouting(in.object) {
		return attachedTable(cmp.Or(p.objects.Routings[in.Ref], &Routing{}))
	}
	object := in.object
	long := shortForm(object, p.tailnet.Spec.DNS, "").LongForm()
	t := table{listeners: long.Listeners}
	exposes := map[string]v1alpha1.Expose{}
	for _, expose := range sortedExposes(object) {
		exposes[expose.Name] = expose
		for _, b := range backendsOf(expose) {
			service := types.NamespacedName{Namespace: cmp.Or(b.Namespace, object.Namespace), Name: b.Service}
			backend := NewBackend(object.Namespace, b.Backend, kubeProtocol(expose.Protocol),
				p.objects.Services[service], p.settings.ClusterDomain)
			backend.Name = b.name
			if backend.TLS != nil && !in.live() {
				backend.TLS.CAFile = dirBackendCA + "/" + b.caFile
			}
			t.backends = append(t.backends, backend)
		}
	}
	source := cmp.Or(in.Source, in.Ref)
	for _, route := range long.Routes {
		route.Source = envelope.Source{Kind: source.Kind, Namespace: source.Namespace, Name: source.Name}
		// With an Access, the redirect of a restricted host is restricted too.
		route.Restricted = len(exposes[route.Target].AllowFrom) > 0
		t.routes = append(t.routes,
			Route{Route: route, AllowFrom: object.Spec.AllowFrom, HostAllowFrom: exposes[route.Target].AllowFrom})
	}
	if ServesKubernetesAPI(object) {
		t.leadToKubernetes(object.Spec.Exposes[0], p.settings.ClusterDomain)
	}
	return t
}

func attachedTable(routing *Routing) table {
	t := table{
		listeners:   []envelope.Listener{{Name: ListenerHTTPS, Port: httpsPort, Protocol: envelope.ProtocolHTTPS}},
		routes:      slices.Clone(routing.Routes),
		backends:    slices.Clone(routing.Backends),
		secrets:     routing.Secrets,
		namesSource: routing.NamesSource,
		reserved:    routing.Reserved,
	}
	if slices.ContainsFunc(t.routes, func(route Route) bool { return route.Listeners[0] == ListenerHTTP }) {
		plain := envelope.Listener{Name: ListenerHTTP, Port: httpPort, Protocol: envelope.ProtocolHTTP}
		t.listeners = append(t.listeners, plain)
	}
	return t
}

// BackendsOf returns the names of those that a route sends requests to, mirrors included.
func BackendsOf(route envelope.Route) (names []string) {
	for _, ref := range route.Backends {
		if ref.Name != "" {
			names = append(names, ref.Name)
		}
	}
	for _, mirror := range route.Filters.Mirrors {
		names = append(names, mirror.Backend)
	}
	return names
}

// keepRoutes drops the other routes, and the backends that only they use.
func (t *table) keepRoutes(keep func(Route) bool) {
	t.routes = slices.DeleteFunc(t.routes, func(route Route) bool { return !keep(route) })
	used := map[string]bool{}
	for _, route := range t.routes {
		for _, name := range BackendsOf(route.Route) {
			used[name] = true
		}
	}
	t.backends = slices.DeleteFunc(t.backends, func(b Backend) bool { return !used[b.Name] })
}

// ports returns the tailnet ports in order.
func (t *table) ports() (ports []policy.Port) {
	for _, listener := range t.listeners {
		ports = append(ports, ListenerPort(listener.Protocol, listener.Port))
	}
	return sortedPorts(ports)
}

func sortedPorts(ports []policy.Port) []policy.Port {
	slices.SortFunc(ports, func(a, b policy.Port) int {
		return cmp.Or(cmp.Compare(a.Proto, b.Proto), cmp.Compare(a.Number, b.Number))
	})
	return slices.Compact(ports)
}

// ListenerPort returns a listener's port as the policy names it.
func ListenerPort(protocol envelope.Protocol, number uint16) policy.Port {
	if protocol == envelope.ProtocolUDP {
		return policyPort(v1alpha1.ProtocolUDP, int32(number))
	}
	return policyPort(v1alpha1.ProtocolTCP, int32(number))
}

// portsOfRoute returns those of the route's listeners, in order.
func portsOfRoute(listeners []envelope.Listener, route envelope.Route) (ports []policy.Port) {
	for _, listener := range listeners {
		if slices.Contains(route.Listeners, listener.Name) {
			ports = append(ports, ListenerPort(listener.Protocol, listener.Port))
		}
	}
	return sortedPorts(ports)
}

// An exposeBackend is a backend of a spec, with its name in the envelope and the file of its CA.
type exposeBackend struct {
	v1alpha1.Backend
	name, caFile string
}

// backendsOf returns an expose's own backend, if it has one, and then those of its routes.
func backendsOf(expose v1alpha1.Expose) (all []exposeBackend) {
	if expose.Backend.Service != "" {
		all = append(all, exposeBackend{Backend: expose.Backend, name: expose.Name, caFile: expose.Name + ".pem"})
	}
	for i, route := range sortedRoutes(expose) {
		all = append(all, exposeBackend{
			Backend: route.Backend,
			name:    envelope.Target{Name: expose.Name}.RouteName(pathOf(route)),
			// No expose's name has a dot.
			caFile: fmt.Sprintf("%s.%d.pem", expose.Name, i),
		})
	}
	return all
}

// BackendServices returns the Services that the spec of an ingress leads to.
func BackendServices(object *v1alpha1.TailnetIngress) (all []types.NamespacedName) {
	for _, expose := range object.Spec.Exposes {
		for _, b := range backendsOf(expose) {
			all = append(all, types.NamespacedName{Namespace: cmp.Or(b.Namespace, object.Namespace), Name: b.Service})
		}
	}
	return all
}

func sortedExposes(object *v1alpha1.TailnetIngress) []v1alpha1.Expose {
	return slices.SortedFunc(slices.Values(object.Spec.Exposes), func(a, b v1alpha1.Expose) int {
		return cmp.Compare(a.Name, b.Name)
	})
}

func pathOf(route v1alpha1.Route) envelope.PathRoute {
	return envelope.PathRoute{Path: route.Path, PathType: pathType(route)}
}

// sortedRoutes has the envelope's order, which the spec's does not change.
func sortedRoutes(expose v1alpha1.Expose) []v1alpha1.Route {
	return slices.SortedFunc(slices.Values(expose.Routes), func(a, b v1alpha1.Route) int {
		return cmp.Or(cmp.Compare(a.Path, b.Path), cmp.Compare(pathType(a), pathType(b)))
	})
}

func pathType(route v1alpha1.Route) envelope.PathType {
	if route.PathType == v1alpha1.PathTypeExact {
		return envelope.PathExact
	}
	return envelope.PathPrefix
}

// hasNamedRoutes is false if the only HTTP expose serves every name that its certificate covers.
func (t *table) hasNamedRoutes() bool {
	return slices.ContainsFunc(t.routes, func(route Route) bool { return len(route.Hosts) > 0 })
}
