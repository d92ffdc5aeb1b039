package envelope

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
)

// The names that [Envelope.LongForm] gives to what the short form has only one of.
const (
	ShortFormCertificate = "tls"
	ShortFormHTTPS       = "https"
	ShortFormHTTP        = "http"
)

// redirectPort is the port of Envelope.RedirectHTTP.
const redirectPort = 80

// IsIngress reports whether the envelope has that role, in either form.
func (e *Envelope) IsIngress() bool { return len(e.Targets) > 0 || len(e.Listeners) > 0 }

// LongForm returns the envelope with Targets, TLS, CertificateDNSNames and
// RedirectHTTP written as certificates, listeners, backends and routes, which
// behave the same. An envelope without targets is returned as it is. The result
// shares memory with e, such as each Access, but its four lists are new.
//
// Each route's Target is the name of its target. That is also the ID of the route
// that takes what no path does, and the name of the target's own backend. The route
// and the backend of a path are named by [Target.RouteName], and the redirect is
// NAME/redirect. The listener of a tcp or udp target is tcp/NAME or udp/NAME.
func (e Envelope) LongForm() Envelope {
	if len(e.Targets) == 0 {
		return e
	}
	long := e
	long.Targets = nil
	long.TLS = nil
	long.CertificateDNSNames = nil
	long.RedirectHTTP = false
	if e.TLS != nil {
		long.Certificates = []Certificate{{
			Name: ShortFormCertificate, CertFile: e.TLS.CertFile, KeyFile: e.TLS.KeyFile, Hosts: e.CertificateDNSNames,
		}}
	}
	for _, t := range e.Targets {
		if t.Mode != ModeHTTP {
			long.addPort(t)
			continue
		}
		long.addWebListener(ShortFormHTTPS, t.Port, ProtocolHTTPS)
		long.addSite(t)
		if e.RedirectHTTP {
			long.addWebListener(ShortFormHTTP, redirectPort, ProtocolHTTP)
			long.Routes = append(long.Routes, t.redirect())
		}
	}
	return long
}

// RouteName is the ID and the backend's name of one of the target's paths, in the long form.
func (t Target) RouteName(path PathRoute) string {
	return t.Name + "/" + string(path.PathType) + path.Path
}

func (e *Envelope) addWebListener(name string, port uint16, protocol Protocol) {
	if !slices.ContainsFunc(e.Listeners, func(l Listener) bool { return l.Name == name }) {
		listener := Listener{Name: name, Port: port, Protocol: protocol, Certificates: []string{ShortFormCertificate}}
		e.Listeners = append(e.Listeners, listener)
	}
}

func (e *Envelope) addPort(t Target) {
	listener := Listener{Name: string(t.Mode) + "/" + t.Name, Port: t.Port, Protocol: Protocol(t.Mode)}
	e.Listeners = append(e.Listeners, listener)
	e.addRoute(t.route(t.Name, listener.Name), t.Backend)
}

func (e *Envelope) addSite(t Target) {
	t.Timeouts.BackendRequest = cmp.Or(t.Timeouts.BackendRequest, new(Duration(DefaultBackendRequestTimeout)))
	for _, path := range slices.SortedStableFunc(slices.Values(t.Routes), byPrecedence) {
		route := t.route(t.RouteName(path), ShortFormHTTPS)
		route.Match = Match{Path: path.Path, PathType: path.PathType}
		e.addRoute(route, path.Backend)
	}
	rest := t.route(t.Name, ShortFormHTTPS)
	if !t.RoutesOnly {
		e.addRoute(rest, t.Backend)
		return
	}
	// A caller without access must not learn which paths there are.
	rest.Status = http.StatusNotFound
	e.Routes = append(e.Routes, rest)
}

func (e *Envelope) addRoute(route Route, backend Backend) {
	backend.Name = route.ID
	route.Backends = []BackendRef{{Name: backend.Name}}
	e.Backends = append(e.Backends, backend)
	e.Routes = append(e.Routes, route)
}

// byPrecedence puts exact paths first, and then prefixes from the longest.
func byPrecedence(a, b PathRoute) int {
	length := func(r PathRoute) int { return len(strings.TrimSuffix(r.Path, "/")) }
	return cmp.Or(cmp.Compare(a.PathType, b.PathType), cmp.Compare(length(b), length(a)))
}

func (t Target) route(id, listener string) Route {
	route := Route{
		ID: id, Target: t.Name, Listeners: []string{listener},
		Access: t.Access, Restricted: t.Restricted,
		IdentityHeaders: t.IdentityHeaders, ProxyProtocol: t.ProxyProtocol, Timeouts: t.Timeouts,
	}
	if t.DNSName != "" {
		route.Hosts = append([]string{t.DNSName}, t.DNSAliases...)
	}
	return route
}

func (t Target) redirect() Route {
	route := t.route(t.Name+"/redirect", ShortFormHTTP)
	route.Restricted = t.Restricted && t.Access != nil
	route.IdentityHeaders = false
	route.Timeouts = Timeouts{}
	route.Filters.Redirect = &Redirect{Status: http.StatusPermanentRedirect, Scheme: "https", Port: t.Port}
	return route
}
