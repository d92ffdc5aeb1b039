package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/envelope"
)

// RouteKey names a route's backend in [Ingress.CABundles]. The index is that
// of the route in the envelope, and in the agent's status.
func RouteKey(expose string, index int) string { return fmt.Sprintf("%s/%d", expose, index) }

// caFileName is the file of an entry of CABundles. No expose's name has a dot.
func caFileName(key string) string { return strings.ReplaceAll(key, "/", ".") + ".pem" }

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

// exposeTarget returns an expose's target, without its names.
func exposeTarget(expose v1alpha1.Expose, namespace, clusterDomain string) envelope.Target {
	backend := func(key string, spec v1alpha1.Backend) envelope.Backend {
		b := envelope.Backend{
			// The final dot keeps the Pod's search domains out of the lookup.
			Address: fmt.Sprintf("%s.%s.svc.%s.:%d",
				spec.Service, cmp.Or(spec.Namespace, namespace), clusterDomain, spec.Port),
			HTTP2: spec.Protocol == v1alpha1.BackendHTTP2,
		}
		if spec.TLS != nil {
			b.TLS = &envelope.BackendTLS{ServerName: spec.TLS.ServerName, CAFile: dirBackendCA + "/" + caFileName(key)}
		}
		return b
	}
	target := envelope.Target{
		Name: expose.Name, Mode: envelope.ModeTCP, Port: uint16(expose.Port), Timeouts: exposeTimeouts(expose),
		RoutesOnly:    expose.Backend.Service == "",
		ProxyProtocol: expose.ProxyProtocol, IdentityHeaders: expose.IdentityHeaders,
		// The spec decides, not what is left of it: a host whose sources are all refused admits nobody.
		Restricted: len(expose.AllowFrom) > 0,
	}
	if !target.RoutesOnly {
		target.Backend = backend(expose.Name, expose.Backend)
	}
	switch {
	case isHTTP(expose):
		target.Mode = envelope.ModeHTTP
	case expose.Protocol == v1alpha1.ProtocolUDP:
		target.Mode = envelope.ModeUDP
	}
	for i, route := range sortedRoutes(expose) {
		target.Routes = append(target.Routes, envelope.PathRoute{
			Path:     route.Path,
			PathType: pathType(route),
			Backend:  backend(RouteKey(expose.Name, i), route.Backend),
		})
	}
	return target
}
