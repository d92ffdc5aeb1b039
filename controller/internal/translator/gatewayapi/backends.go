package gatewayapi

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	gwv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/envelope"
)

// backendsOf returns none if no request could reach one. An invalid backend's share of the requests fails.
func (a *attachment) backendsOf(rule gwv1.HTTPRouteRule) ([]envelope.BackendRef, error) {
	affinity, err := affinityOf(rule.SessionPersistence)
	var refs []envelope.BackendRef
	reachable := false
	for _, spec := range rule.BackendRefs {
		weight := uint32(min(max(ptr.Deref(spec.Weight, 1), 0), envelope.MaxWeight))
		ref := envelope.BackendRef{Name: a.backendOf(spec.BackendObjectReference, affinity), Weight: weight}
		for _, filter := range spec.Filters {
			switch {
			case filter.RequestHeaderModifier != nil:
				ref.RequestHeaders = headersOf(filter.RequestHeaderModifier)
			case filter.ResponseHeaderModifier != nil:
				ref.ResponseHeaders = headersOf(filter.ResponseHeaderModifier)
			default:
				err = fmt.Errorf("has a backend with a filter of the type %.40s, which is only for rules", filter.Type)
			}
		}
		if ref.Name == "" {
			ref = envelope.BackendRef{Status: http.StatusInternalServerError, Weight: weight}
		}
		if weight > 0 {
			refs = append(refs, ref)
			reachable = reachable || ref.Name != ""
		}
	}
	if !reachable {
		return nil, err
	}
	if len(refs) == 1 {
		refs[0].Weight = 0
	}
	return refs, err
}

func affinityOf(spec *gwv1.SessionPersistence) (*envelope.Affinity, error) {
	if spec == nil {
		return nil, nil
	}
	if ptr.Deref(spec.Type, gwv1.CookieBasedSessionPersistence) != gwv1.CookieBasedSessionPersistence {
		return nil, errors.New("has a sessionPersistence that is not by cookie, which is not supported")
	}
	affinity := &envelope.Affinity{Cookie: ptr.Deref(spec.SessionName, "tailmoor-session")}
	lifetime, err := durationOf(spec.AbsoluteTimeout)
	if config := spec.CookieConfig; config != nil &&
		ptr.Deref(config.LifetimeType, "") == gwv1.PermanentCookieLifetimeType {
		affinity.MaxAge = ptr.Deref(lifetime, 0)
	}
	return affinity, err
}

// backendOf returns the name of a backend of the envelope. It is empty if the reference is invalid, which is noted.
func (a *attachment) backendOf(ref gwv1.BackendObjectReference, affinity *envelope.Affinity) string {
	to := plan.Ref{
		Kind:      string(ptr.Deref(ref.Kind, plan.KindService)),
		Namespace: string(ptr.Deref(ref.Namespace, gwv1.Namespace(a.source.Namespace))),
		Name:      string(ref.Name),
	}
	a.services = append(a.services, to.Name+"."+to.Namespace)
	backend, problem := a.resolve(ptr.Deref(ref.Group, ""), to, ptr.Deref(ref.Port, 0))
	if problem.Exists() {
		a.unresolved = cmp.Or(a.unresolved, problem)
		return ""
	}
	backend.Revocable = to.Namespace != a.source.Namespace
	backend.Affinity = affinity
	backend.Name = backend.Label
	// One port can be used in several ways.
	if backend.HTTP2 || backend.TLS != nil || backend.Revocable || affinity != nil || a.source.Kind == KindUDPRoute {
		way, _ := json.Marshal(backend.Backend) // These types always encode.
		backend.Name += "/" + digest(string(way))
	}
	if err := backend.Validate(); err != nil {
		a.unresolved = cmp.Or(a.unresolved,
			problemf(gwv1.RouteReasonBackendNotFound, "the %s: %.300v", to.Title(), err))
		return ""
	}
	a.gateway.backends[backend.Name] = backend
	return backend.Name
}

func (a *attachment) resolve(group gwv1.Group, to plan.Ref, number int32) (plan.Backend, plan.Problem) {
	g := a.gateway
	fail := func(reason gwv1.RouteConditionReason, format string, args ...any) (plan.Backend, plan.Problem) {
		return plan.Backend{}, problemf(reason, "the %s %s/%s %s", to.Kind, to.Namespace, to.Name,
			fmt.Sprintf(format, args...))
	}
	protocol := corev1.ProtocolTCP
	if a.source.Kind == KindUDPRoute {
		protocol = corev1.ProtocolUDP
	}
	service := g.services[keyOfRef(to)]
	port := plan.PortOf(service, number, protocol)
	switch {
	case group != "" || to.Kind != plan.KindService:
		return fail(gwv1.RouteReasonInvalidKind, "is not a Service")
	case !g.permits(a.source, to):
		return fail(gwv1.RouteReasonRefNotPermitted, "%v", errNotPermitted)
	case service == nil && g.AllServices:
		return fail(gwv1.RouteReasonBackendNotFound, "%v", errMissing)
	case service != nil && service.Spec.Type == corev1.ServiceTypeExternalName:
		return fail(gwv1.RouteReasonInvalidKind, "is an ExternalName, which could lead past a ReferenceGrant")
	case service != nil && port == nil, number == 0:
		return fail(gwv1.RouteReasonBackendNotFound, "has no %s port %d", protocol, number)
	}
	spec := v1alpha1.Backend{Service: to.Name, Port: number}
	backend := plan.NewBackend(to.Namespace, spec, protocol, service, g.ClusterDomain)
	if !a.route.isHTTP() && !a.terminates() {
		return backend, plan.Problem{}
	}
	port = cmp.Or(port, &corev1.ServicePort{})
	spoken := strings.ToLower(strings.TrimPrefix(ptr.Deref(port.AppProtocol, ""), "kubernetes.io/"))
	policy := g.policyFor(keyOfRef(to), port.Name)
	switch {
	case policy != nil && !a.route.isHTTP():
		return fail(gwv1.RouteReasonUnsupportedProtocol, "has a BackendTLSPolicy, which a TLSRoute can't follow")
	case policy != nil && (g.secured[policy] == nil || g.clientProblem.Exists()):
		return fail(gwv1.RouteReasonUnsupportedProtocol,
			"gets no requests: its BackendTLSPolicy %s, or the Gateway's client certificate, is invalid", policy.Name)
	case policy != nil:
		backend.TLS = g.secured[policy]
	case a.route.isHTTP() && slices.Contains([]string{"https", "wss", "grpcs", "tls"}, spoken):
		return fail(gwv1.RouteReasonUnsupportedProtocol, "speaks TLS on that port; give it a BackendTLSPolicy")
	}
	backend.HTTP2 = a.source.Kind == KindGRPCRoute ||
		a.route.isHTTP() && slices.Contains([]string{"h2c", "h2", "http2", "grpc", "grpcs"}, spoken)
	return backend, plan.Problem{}
}

// terminates reports whether a TLSRoute's backends get plaintext.
func (a *attachment) terminates() bool {
	terminating := func(l *listener) bool { return l.Protocol == gwv1.TLSProtocolType && !l.planned.Passthrough }
	return slices.ContainsFunc(a.places, func(p place) bool { return slices.ContainsFunc(p.listeners, terminating) })
}
