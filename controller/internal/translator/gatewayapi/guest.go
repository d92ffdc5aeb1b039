package gatewayapi

import (
	"math"
	"net/http"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gwv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

// A Guest is what the Ingresses of one namespace have on one host of a Gateway.
type Guest struct {
	// Oldest and Object are the oldest of those Ingresses.
	Oldest plan.Ref
	Object metav1.Object
	Host   string
	// Routes are in order of precedence, and on the listeners that a node of their own would have.
	Routes   []plan.Route
	Backends []plan.Backend
	// Secret, if set, has the host's certificate.
	Secret string

	// Serve sets these.
	Served  bool
	Problem plan.Problem
}

// attachGuest puts the paths on each listener that would take an HTTPRoute for their host.
func (a *attachment) attachGuest() {
	g := a.gateway
	guest := a.guest
	var secure, plain []*listener
	a.refused = problemf(v1alpha1.ReasonNotExpressible,
		"the host %s is not published: the %s has no working listener for it that allows an HTTPRoute from this "+
			"namespace", guest.Host, g.ref.Title())
	for _, l := range g.listeners {
		own := l.planned.Hostname
		switch {
		case l.owner != g.ref || !l.usable() || !g.admits(l, KindHTTPRoute, a.source.Namespace):
		case own != "" && !covers(own, guest.Host):
		case l.Protocol == gwv1.HTTPSProtocolType:
			secure = append(secure, l)
		default:
			plain = append(plain, l)
		}
	}
	if len(secure)+len(plain) == 0 {
		return
	}
	a.refused = g.claim(a.source.Namespace, guest.Host)
	if a.refused.Exists() {
		return
	}
	a.places = []place{{hosts: []string{guest.Host}, listeners: slices.Concat(secure, plain)}}
	a.addCertificate(secure)
	for _, backend := range guest.Backends {
		g.backends[backend.Name] = backend
	}
	if len(secure) == 0 {
		a.addGuestRoutes(plan.ListenerHTTPS, plain, 0)
		return
	}
	a.addGuestRoutes(plan.ListenerHTTPS, secure, 0)
	a.addGuestRoutes(plan.ListenerHTTP, plain, secure[0].planned.Port)
}

// addCertificate lets the holder of a host choose its certificate. Without one it has the listener's.
func (a *attachment) addCertificate(listeners []*listener) {
	g := a.gateway
	guest := a.guest
	if guest.Secret == "" || len(listeners) == 0 || g.holders[guest.Host] != a.source.Namespace {
		return
	}
	to := reference{Ref: plan.Ref{Kind: KindSecret, Namespace: a.source.Namespace, Name: guest.Secret}}
	name, err := g.certificate(a.source, to, guest.Host)
	if err != nil {
		a.unresolved = problemf(v1alpha1.ReasonTLSSecretInvalid,
			"the host %s has the Gateway's certificate, since the Secret %s %v", guest.Host, guest.Secret, err)
		return
	}
	for _, l := range listeners {
		l.planned.Certificates = append(l.planned.Certificates, name)
	}
}

// addGuestRoutes moves the routes of one of a node's listeners to some of the Gateway's.
func (a *attachment) addGuestRoutes(from string, to []*listener, httpsPort uint16) {
	last := rank{path: math.MaxInt}
	for _, r := range a.guest.Routes {
		if r.Listeners[0] != from || len(to) == 0 {
			continue
		}
		r.ID = "Ingress/" + digest(a.source.Namespace, r.ID)
		r.Listeners = namesOf(to)
		if redirect := r.Filters.Redirect; redirect != nil && *redirect == plan.ToHTTPS {
			r.Filters.Redirect = new(plan.ToHTTPS)
			r.Filters.Redirect.Port = httpsPort
		}
		// Among HTTPRoutes they rank by their paths, but among each other they keep their order.
		last.path = min(last.path, rankOf(r.Match).path)
		if r.Status == http.StatusNotFound && r.Match.Path == "" {
			last.path = -1
		}
		a.add(r, r.AllowFrom, last)
	}
}
