package gatewayapi

import (
	"cmp"
	"math"
	"net/http"
	"strings"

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
	// While a listener for HTTPS is down, the paths must not be served in plaintext.
	var httpsPort uint16
	a.refused = problemf(v1alpha1.ReasonNotExpressible,
		"the host %s is not published: the %s has no working listener for it that allows an HTTPRoute from this "+
			"namespace", guest.Host, g.ref.Title())
	for _, l := range g.listeners {
		own := l.planned.Hostname
		if l.owner != g.ref || !g.admits(l, KindHTTPRoute, a.source.Namespace) ||
			own != "" && !covers(own, guest.Host) {
			continue
		}
		if l.Protocol == gwv1.HTTPSProtocolType {
			httpsPort = cmp.Or(httpsPort, l.planned.Port)
		}
		if l.usable() && l.Protocol == gwv1.HTTPSProtocolType {
			secure = append(secure, l)
		} else if l.usable() {
			plain = append(plain, l)
		}
	}
	if len(secure) == 0 && (httpsPort != 0 || len(plain) == 0) {
		return
	}
	a.refused = g.claim(a.source.Namespace, guest.Host)
	if a.refused.Exists() {
		return
	}
	for _, backend := range guest.Backends {
		g.backends[backend.Name] = backend
		a.services = append(a.services, serviceOf(backend))
	}
	if len(secure) == 0 {
		a.addGuestRoutes(plan.ListenerHTTPS, plain, 0)
		return
	}
	a.places = []place{{hosts: []string{guest.Host}, listeners: secure}}
	a.readCertificate()
	a.addGuestRoutes(plan.ListenerHTTPS, secure, 0)
	a.addGuestRoutes(plan.ListenerHTTP, plain, httpsPort)
}

// readCertificate lets the holder of a host choose its certificate. Without one it has the listener's.
func (a *attachment) readCertificate() {
	g := a.gateway
	guest := a.guest
	namespace := a.source.Namespace
	if guest.Secret == "" || g.holders[guest.Host] != namespace ||
		strings.HasPrefix(guest.Host, "*") && !plan.HasAlone(g.DNS, namespace, guest.Host) {
		return
	}
	to := reference{Ref: plan.Ref{Kind: KindSecret, Namespace: namespace, Name: guest.Secret}}
	var err error
	if a.certificate, err = g.certificate(a.source, to); err != nil {
		a.unresolved = problemf(v1alpha1.ReasonTLSSecretInvalid,
			"the host %s has the Gateway's certificate, since the Secret %s %v", guest.Host, guest.Secret, err)
	}
}

// presentCertificate has the listeners present a guest's certificate, for the hosts that chose it and no others.
func (a *attachment) presentCertificate() {
	g := a.gateway
	name := "Ingress/" + a.certificate
	c, known := g.certificates[name]
	if !known {
		c = g.certificates[a.certificate]
		c.Name = name
	}
	c.Hosts = append(c.Hosts, a.guest.Host)
	g.certificates[name] = c
	for _, l := range a.places[0].listeners {
		if !l.presents(name) {
			l.planned.Certificates = append(l.planned.Certificates, name)
		}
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
