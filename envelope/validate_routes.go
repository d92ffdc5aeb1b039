package envelope

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// maxNameLength bounds the names of routes, backends, listeners and certificates.
const maxNameLength = 2048

// Validate says what is wrong with a route of any protocol by itself, leaving out the names
// that it refers to. With it, one bad route need not cost a whole envelope.
func (r Route) Validate() error {
	var p problems
	p.route("route", r)
	if r.Access != nil && len(r.Access.RestrictedTo) > 0 && !r.Restricted {
		p.add("route.access.restrictedTo", "needs restricted: true")
	}
	if r.ProxyProtocol {
		p.portRoute("route", r)
	}
	return p.err()
}

// Validate says what is wrong with one of [Envelope.Backends] by itself.
func (b Backend) Validate() error {
	var p problems
	p.namedBackend("backend", b)
	return p.err()
}

// declared has what the routes of an envelope may refer to, by name.
type declared struct {
	listeners map[string]Listener
	backends  map[string]Backend
}

func (p *problems) longForm(e *Envelope) {
	p.holders(e)
	if len(e.Listeners) == 0 || len(e.Targets) > 0 {
		if len(e.Listeners)+len(e.Certificates)+len(e.Backends)+len(e.Routes)+len(e.ExcludedHosts) > 0 {
			p.add("listeners", "is required with certificates, backends, routes and excludedHosts, in place of targets")
		}
		return
	}
	certificates := p.certificates(e.Certificates)
	known := declared{listeners: p.listeners(e.Listeners, certificates), backends: map[string]Backend{}}
	names := map[string]string{}
	for i, b := range e.Backends {
		path := fmt.Sprintf("backends[%d]", i)
		p.namedBackend(path, b)
		p.unique(names, path+".name", b.Name)
		known.backends[b.Name] = b
	}
	ids := map[string]string{}
	uses := map[string]int{}
	for i, r := range e.Routes {
		path := fmt.Sprintf("routes[%d]", i)
		p.route(path, r)
		p.unique(ids, path+".id", r.ID)
		p.routeReferences(path, r, known)
		p.kubernetesRoute(path, r, known)
		for _, name := range r.Listeners {
			uses[name]++
		}
	}
	for i, l := range e.Listeners {
		if (l.Protocol == ProtocolTCP || l.Protocol == ProtocolUDP) && uses[l.Name] != 1 {
			p.add(fmt.Sprintf("listeners[%d]", i), "needs exactly one route, and has %d", uses[l.Name])
		}
	}
	for i, host := range e.ExcludedHosts {
		p.dnsName(fmt.Sprintf("excludedHosts[%d]", i), host)
	}
}

func (p *problems) name(path, name string) {
	if name == "" || len(name) > maxNameLength {
		p.add(path, "is required, with at most %d bytes", maxNameLength)
	}
}

func (p *problems) hostPatterns(path string, hosts []string) {
	seen := map[string]string{}
	for i, host := range hosts {
		path := fmt.Sprintf("%s[%d]", path, i)
		p.unique(seen, path, host)
		p.hostPattern(path, host)
	}
}

func (p *problems) hostPattern(path, host string) {
	if !isDNSName(strings.TrimPrefix(host, "*.")) {
		p.add(path, "%q is not a lower-case DNS name, or one with *. before it", host)
	}
}

func (p *problems) certificates(certificates []Certificate) (names map[string]string) {
	names = map[string]string{}
	for i, c := range certificates {
		path := fmt.Sprintf("certificates[%d]", i)
		p.name(path+".name", c.Name)
		p.unique(names, path+".name", c.Name)
		p.required(path+".certFile", c.CertFile)
		p.required(path+".keyFile", c.KeyFile)
		p.hostPatterns(path+".hosts", c.Hosts)
	}
	return names
}

func (p *problems) namedBackend(path string, b Backend) {
	p.name(path+".name", b.Name)
	p.backend(path, b)
	p.kubernetesBackend(path, b)
	if s := b.Service; s != nil {
		p.label(path+".service.namespace", s.Namespace)
		p.label(path+".service.name", s.Name)
		if s.PortName != "" {
			p.label(path+".service.portName", s.PortName)
		}
	}
	a := b.Affinity
	if a == nil {
		return
	}
	p.token(path+".affinity.cookie", a.Cookie)
	if a.Path != "" && (!strings.HasPrefix(a.Path, "/") || !isVisible(a.Path) || strings.Contains(a.Path, ";")) {
		p.add(path+".affinity.path", "%q is not a path such as /app", a.Path)
	}
	if !slices.Contains([]string{"", "Strict", "Lax", "None"}, a.SameSite) {
		p.add(path+".affinity.sameSite", "%q is none of Strict, Lax and None", a.SameSite)
	}
}

func (p *problems) route(path string, r Route) {
	p.name(path+".id", r.ID)
	p.hostPatterns(path+".hosts", r.Hosts)
	p.match(path+".match", r.Match)
	p.filters(path+".filters", r.Filters, r.Match)
	if r.Retry != nil {
		p.retry(path+".retry", *r.Retry)
	}
	outcomes := 0
	for _, given := range []bool{r.Status != 0, r.Filters.Redirect != nil, len(r.Backends) > 0} {
		if given {
			outcomes++
		}
	}
	if outcomes != 1 {
		p.add(path, "exactly one of backends, status and filters.redirect is required")
	}
	p.fixedStatus(path+".status", r.Status)
	for i, ref := range r.Backends {
		p.backendRef(fmt.Sprintf("%s.backends[%d]", path, i), ref)
	}
	if len(r.Backends) > 1 && !slices.ContainsFunc(r.Backends, func(ref BackendRef) bool { return ref.Weight > 0 }) {
		p.add(path+".backends", "at least one of several needs a weight")
	}
}

func (p *problems) fixedStatus(path string, status uint16) {
	if status != 0 && (status < http.StatusBadRequest || status > 599) {
		p.add(path, "%d is outside 400 to 599", status)
	}
}

func (p *problems) backendRef(path string, ref BackendRef) {
	if (ref.Name == "") == (ref.Status == 0) {
		p.add(path, "exactly one of name and status is required")
	}
	if ref.Weight > MaxWeight {
		p.add(path+".weight", "%d is more than %d", ref.Weight, MaxWeight)
	}
	p.fixedStatus(path+".status", ref.Status)
	p.headerFilter(path+".requestHeaders", ref.RequestHeaders)
	p.headerFilter(path+".responseHeaders", ref.ResponseHeaders)
}

func (p *problems) retry(path string, r Retry) {
	if r.Attempts > MaxRetries {
		p.add(path+".attempts", "%d is more than %d", r.Attempts, MaxRetries)
	}
	if r.Backoff < 0 {
		p.add(path+".backoff", "is negative")
	}
	for i, code := range r.Codes {
		if code < http.StatusBadRequest || code > 999 {
			p.add(fmt.Sprintf("%s.codes[%d]", path, i), "%d is outside 400 to 999", code)
		}
	}
}

func (p *problems) routeReferences(path string, r Route, known declared) {
	if len(r.Listeners) == 0 {
		p.add(path+".listeners", "is required")
		return
	}
	protocol := known.listeners[r.Listeners[0]].Protocol
	for i, name := range r.Listeners {
		path := fmt.Sprintf("%s.listeners[%d]", path, i)
		switch l, ok := known.listeners[name]; {
		case !ok:
			p.add(path, "%q is not the name of one of listeners", name)
			return
		case l.Protocol != protocol && (!l.Protocol.IsHTTP() || !protocol.IsHTTP()):
			p.add(path, "a route cannot have both %s and %s listeners", protocol, l.Protocol)
		}
	}
	for i, ref := range r.Backends {
		path := fmt.Sprintf("%s.backends[%d].name", path, i)
		switch b, ok := known.backends[ref.Name]; {
		case ref.Name == "":
		case !ok:
			p.add(path, "%q is not the name of one of backends", ref.Name)
		case !protocol.IsHTTP() && (b.TLS != nil || b.HTTP2 || b.Affinity != nil):
			p.add(path, "%q has tls, http2 or affinity, which are only for http routes", ref.Name)
		}
	}
	for i, mirror := range r.Filters.Mirrors {
		if _, ok := known.backends[mirror.Backend]; !ok {
			path := fmt.Sprintf("%s.filters.mirrors[%d].backend", path, i)
			p.add(path, "%q is not the name of one of backends", mirror.Backend)
		}
	}
	if r.ProxyProtocol && protocol != ProtocolTCP && protocol != ProtocolTLS {
		p.add(path+".proxyProtocol", "is only for tcp and tls routes")
	}
	if protocol.IsHTTP() {
		return
	}
	if len(r.Hosts) > 0 && protocol != ProtocolTLS {
		p.add(path+".hosts", "is only for http routes and tls routes")
	}
	p.portRoute(path, r)
}

// portRoute refuses what a tcp, udp or tls route cannot do.
func (p *problems) portRoute(path string, r Route) {
	httpOnly := func(field string, set bool) {
		if set {
			p.add(path+"."+field, "is only for http routes")
		}
	}
	m := r.Match
	f := r.Filters
	httpOnly("match", m.Path != "" || m.Method != "" || len(m.Headers)+len(m.Cookies)+len(m.Query) > 0)
	httpOnly("filters", f.Redirect != nil || f.Rewrite != Rewrite{} || f.MaxBodyBytes > 0 || f.CORS != nil ||
		f.RequestHeaders.size()+f.ResponseHeaders.size()+len(f.Mirrors) > 0)
	httpOnly("timeouts", r.Timeouts != Timeouts{})
	httpOnly("retry", r.Retry != nil)
	httpOnly("identityHeaders", r.IdentityHeaders)
	httpOnly("backends", slices.ContainsFunc(r.Backends, func(ref BackendRef) bool {
		return ref.RequestHeaders.size()+ref.ResponseHeaders.size() > 0
	}))
}
