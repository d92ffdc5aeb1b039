package gatewayapi

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	gwv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/envelope"
)

// maxListeners bounds those of a Gateway and its ListenerSets together. No ListenerSet's namespace gets more
// than maxTenantListeners of them.
const (
	maxListeners       = 256
	maxTenantListeners = 32
)

// These bound the bytes that ListenerSets take of the envelope.
const maxListenersSize, maxTenantListenersSize = 64 << 10, 16 << 10

// A listener is one of a Gateway or of a ListenerSet.
type listener struct {
	gwv1.Listener
	owner plan.Ref
	// planned is what the envelope has, if the listener is usable.
	planned envelope.Listener
	kinds   []gwv1.RouteGroupKind
	// refused, conflict and unresolved are what its conditions say. broken means that it lacks a certificate.
	refused, conflict, unresolved plan.Problem
	broken                        bool
	// hasPort means that it keeps later objects' listeners out, even while a mistake keeps it from serving.
	hasPort  bool
	attached map[plan.Ref]bool
}

func (l *listener) usable() bool { return !l.refused.Exists() && !l.broken }

var protocols = map[gwv1.ProtocolType]struct {
	envelope.Protocol
	kinds []gwv1.Kind
}{
	gwv1.HTTPProtocolType:  {envelope.ProtocolHTTP, []gwv1.Kind{KindHTTPRoute, KindGRPCRoute}},
	gwv1.HTTPSProtocolType: {envelope.ProtocolHTTPS, []gwv1.Kind{KindHTTPRoute, KindGRPCRoute}},
	gwv1.TLSProtocolType:   {envelope.ProtocolTLS, []gwv1.Kind{KindTLSRoute}},
	gwv1.TCPProtocolType:   {envelope.ProtocolTCP, []gwv1.Kind{KindTCPRoute}},
	gwv1.UDPProtocolType:   {envelope.ProtocolUDP, []gwv1.Kind{KindUDPRoute}},
}

// addListeners returns those of one object. Listeners that were added before win a conflict.
func (g *gateway) addListeners(owner plan.Ref, specs []gwv1.Listener) (added []*listener) {
	for _, spec := range specs {
		l := &listener{Listener: spec, owner: owner, attached: map[plan.Ref]bool{}}
		l.planned = envelope.Listener{
			Name:     string(spec.Name),
			Port:     uint16(spec.Port),
			Protocol: protocols[spec.Protocol].Protocol,
		}
		if owner != g.ref {
			l.planned.Name = digest(owner.String(), l.planned.Name)
		}
		if l.byHost() {
			l.planned.GatewayRules = true
			l.planned.Hostname = string(ptr.Deref(spec.Hostname, ""))
		}
		l.chooseKinds()
		l.refused = cmp.Or(l.checkSpec(added), g.checkTenant(l))
		if !l.refused.Exists() {
			g.findConflict(l)
		}
		if !l.refused.Exists() {
			g.secure(l)
		}
		if !l.refused.Exists() {
			g.reserve(l)
		}
		added = append(added, l)
		g.listeners = append(g.listeners, l)
	}
	return added
}

func (l *listener) byHost() bool {
	return l.planned.Protocol.IsHTTP() || l.planned.Protocol == envelope.ProtocolTLS
}

// checkSpec has mostly what the CRD refuses too, but `controller render` does not have that.
func (l *listener) checkSpec(siblings []*listener) plan.Problem {
	switch host := l.planned.Hostname; {
	case l.planned.Protocol == "":
		return problemf(gwv1.ListenerReasonUnsupportedProtocol,
			"the protocol %.80q is none of HTTP, HTTPS, TLS, TCP and UDP", l.Protocol)
	case l.Port < 1 || l.Port > math.MaxUint16:
		return problemf(gwv1.ListenerReasonPortUnavailable, "there is no port %d", l.Port)
	case host != "" && !plan.IsHost(host):
		return problemf(gwv1.ListenerReasonUnsupportedValue, "the hostname %.80q is not a lower-case DNS name", host)
	case l.Name == "" || slices.ContainsFunc(siblings, func(other *listener) bool { return other.Name == l.Name }):
		return problemf(gwv1.ListenerReasonUnsupportedValue, "each listener needs a name of its own")
	}
	return plan.Problem{}
}

// checkTenant keeps a ListenerSet from crowding others out, and from taking the handshakes for their names.
func (g *gateway) checkTenant(l *listener) plan.Problem {
	namespace := l.owner.Namespace
	var all, own int
	for _, other := range g.listeners {
		if !other.refused.Exists() {
			all++
		}
		if !other.refused.Exists() && other.owner.Namespace == namespace {
			own++
		}
	}
	switch host := l.planned.Hostname; {
	case all >= maxListeners || namespace != g.ref.Namespace && own >= maxTenantListeners:
		return problemf(gwv1.ListenerEntryReasonTooManyListeners,
			"a Gateway may have %d listeners, and %d from one other namespace", maxListeners, maxTenantListeners)
	case namespace == g.ref.Namespace || host == "":
		return plan.Problem{}
	case strings.HasPrefix(host, "*") && !plan.HasAlone(g.DNS, namespace, host) && g.hasWiderListener(l):
		return problemf(gwv1.ListenerReasonUnsupportedValue, "it would get the requests for other namespaces' names "+
			"under %s; give each name a listener, or attach a route for the wildcard to the Gateway", host)
	}
	host := l.planned.Hostname
	why := g.claim(namespace, host)
	if holder := cmp.Or(g.holders[host], g.lastHolder(host)); !why.Exists() && holder != "" && holder != namespace {
		why.Message = fmt.Sprintf("only the namespace %s, which holds %s, may have a listener for it", holder, host)
	}
	if why.Message != "" {
		why.Reason = string(gwv1.ListenerReasonUnsupportedValue)
	}
	return why
}

// hasWiderListener reports whether a listener would take requests from one of another namespace.
func (g *gateway) hasWiderListener(l *listener) bool {
	return slices.ContainsFunc(g.listeners, func(other *listener) bool {
		host := other.planned.Hostname
		return other.Port == l.Port && other.owner.Namespace != l.owner.Namespace &&
			(host == "" || covers(host, l.planned.Hostname))
	})
}

// reserve refuses a ListenerSet's listener that has too many certificates for what is left of the envelope.
func (g *gateway) reserve(l *listener) {
	const perCertificate = 160
	encoded, _ := json.Marshal(l.planned) // These types always encode.
	size := len(encoded)
	for _, name := range l.planned.Certificates {
		if !slices.ContainsFunc(g.listeners, func(other *listener) bool { return other.presents(name) }) {
			size += len(name) + perCertificate
		}
	}
	if l.owner != g.ref && !g.listenersSize.take(l.owner.Namespace, size) {
		l.refused = problemf(gwv1.ListenerEntryReasonTooManyListeners,
			"there is no room for it beside the Gateway's other listeners and their certificates")
	}
}

func (l *listener) presents(certificate string) bool {
	return l.usable() && slices.Contains(l.planned.Certificates, certificate)
}

// findConflict lets listeners share a port if the Host or the SNI tells them apart.
func (g *gateway) findConflict(l *listener) {
	isUDP := func(l *listener) bool { return l.planned.Protocol == envelope.ProtocolUDP }
	isPlain := func(l *listener) bool { return l.planned.Protocol == envelope.ProtocolHTTP }
	for _, other := range g.listeners {
		if !other.hasPort || other.Port != l.Port || isUDP(other) != isUDP(l) {
			continue
		}
		switch {
		case !l.byHost() || !other.byHost() || isPlain(l) != isPlain(other):
			l.conflict = problemf(gwv1.ListenerReasonProtocolConflict,
				"the port %d also has the %s listener %s of the %s",
				l.Port, other.Protocol, other.Name, other.owner.Title())
		case l.planned.Hostname == other.planned.Hostname:
			l.conflict = problemf(gwv1.ListenerReasonHostnameConflict,
				"the listener %s of the %s has the same port and hostname", other.Name, other.owner.Title())
		default:
			continue
		}
		l.refused = l.conflict
		// Among the listeners of one object, the specification allows no winner.
		if other.owner == l.owner {
			other.conflict = l.conflict
			other.refused = l.conflict
			l.hasPort = true
		}
		return
	}
	l.hasPort = true
}

func (l *listener) chooseKinds() {
	possible := protocols[l.Protocol].kinds
	l.kinds = []gwv1.RouteGroupKind{}
	wanted := ptr.Deref(l.AllowedRoutes, gwv1.AllowedRoutes{}).Kinds
	if len(wanted) == 0 {
		for _, kind := range possible {
			wanted = append(wanted, gwv1.RouteGroupKind{Kind: kind})
		}
	}
	for _, kind := range wanted {
		if ptr.Deref(kind.Group, gwv1.GroupName) == gwv1.GroupName && slices.Contains(possible, kind.Kind) {
			l.kinds = append(l.kinds, gwv1.RouteGroupKind{Group: new(gwv1.Group(gwv1.GroupName)), Kind: kind.Kind})
		} else {
			l.unresolved = problemf(gwv1.ListenerReasonInvalidRouteKinds,
				"a listener with the protocol %s can't have routes of the kind %s", l.Protocol, kind.Kind)
		}
	}
}

// secure gives an HTTPS or TLS listener its certificates, and its CA for those of clients.
func (g *gateway) secure(l *listener) {
	if l.Protocol != gwv1.HTTPSProtocolType && l.Protocol != gwv1.TLSProtocolType {
		return
	}
	config := ptr.Deref(l.TLS, gwv1.ListenerTLSConfig{})
	if l.Protocol == gwv1.TLSProtocolType && ptr.Deref(config.Mode, "") == gwv1.TLSModePassthrough {
		l.planned.Passthrough = true
		return
	}
	const invalid = string(gwv1.ListenerReasonInvalidCertificateRef)
	if len(config.CertificateRefs) == 0 {
		l.unresolved = problemf(invalid, "tls.certificateRefs must name a Secret")
	}
	for _, ref := range config.CertificateRefs {
		to := secretReference(l.owner.Namespace, ref)
		if name, err := g.certificate(l.owner, to); err != nil {
			l.unresolved = explain(to, err, invalid, invalid)
		} else if !slices.Contains(l.planned.Certificates, name) {
			l.planned.Certificates = append(l.planned.Certificates, name)
		}
	}
	l.broken = len(l.planned.Certificates) == 0
	if validation := g.clientValidation(l.Port); validation != nil {
		g.verifyClients(l, validation)
	}
}

// clientValidation returns nil if the clients of a port need no certificate.
func (g *gateway) clientValidation(port gwv1.PortNumber) *gwv1.FrontendTLSValidation {
	config := g.Gateway.Spec.TLS
	if config == nil || config.Frontend == nil {
		return nil
	}
	for _, own := range config.Frontend.PerPort {
		if own.Port == port {
			return own.TLS.Validation
		}
	}
	return config.Frontend.Default.Validation
}

func (g *gateway) verifyClients(l *listener, wanted *gwv1.FrontendTLSValidation) {
	if l.Protocol != gwv1.HTTPSProtocolType {
		return
	}
	var refs []reference
	for _, ref := range wanted.CACertificateRefs {
		namespace := string(ptr.Deref(ref.Namespace, gwv1.Namespace(g.ref.Namespace)))
		refs = append(refs,
			reference{ref.Group, plan.Ref{Kind: string(ref.Kind), Namespace: namespace, Name: string(ref.Name)}})
	}
	path, problem := g.bundle(g.ref, refs, string(gwv1.ListenerReasonInvalidCACertificateKind))
	l.unresolved = cmp.Or(problem, l.unresolved)
	if path == "" {
		l.refused = problemf(gwv1.ListenerReasonNoValidCACertificate, "there is no CA to verify clients with")
		return
	}
	l.planned.ClientCA = &envelope.ClientCA{CAFile: path, Optional: wanted.Mode == gwv1.AllowInsecureFallback}
}

// admits reports whether routes of a kind and a namespace may attach.
func (g *gateway) admits(l *listener, kind, namespace string) bool {
	allowed := ptr.Deref(ptr.Deref(l.AllowedRoutes, gwv1.AllowedRoutes{}).Namespaces, gwv1.RouteNamespaces{})
	from := ptr.Deref(allowed.From, gwv1.NamespacesFromSame)
	return slices.ContainsFunc(l.kinds, func(k gwv1.RouteGroupKind) bool { return string(k.Kind) == kind }) &&
		g.selects(from, allowed.Selector, l.owner.Namespace, namespace)
}

func (l *listener) status() gwv1.ListenerStatus {
	notProgrammed := l.conflict
	if !l.usable() {
		notProgrammed = cmp.Or(l.conflict, problemf(gwv1.ListenerReasonInvalid, "%s",
			cmp.Or(l.refused, l.unresolved).Message))
	}
	conflicted := newCondition(typeConflicted, l.conflict.Exists(),
		cmp.Or(l.conflict, problemf(gwv1.ListenerReasonNoConflicts, "")))
	return gwv1.ListenerStatus{
		Name:           l.Name,
		SupportedKinds: l.kinds,
		AttachedRoutes: int32(len(l.attached)),
		Conditions: []metav1.Condition{
			unless(typeAccepted, l.refused),
			unless(typeResolvedRefs, l.unresolved),
			unless(typeProgrammed, notProgrammed),
			conflicted,
		},
	}
}
