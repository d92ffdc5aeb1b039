package envelope

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// maxNameLength bounds the names of routes, backends, listeners and certificates.
const maxNameLength = 2048

// Validate says what is wrong with an HTTP route by itself, leaving out the names
// that it refers to. With it, one bad route need not cost a whole envelope.
func (r Route) Validate() error {
	var p problems
	p.route("route", r)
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
		for _, name := range r.Listeners {
			uses[name]++
		}
	}
	for i, l := range e.Listeners {
		if !l.Protocol.IsHTTP() && uses[l.Name] != 1 {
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
		if !isDNSName(strings.TrimPrefix(host, "*.")) {
			p.add(path, "%q is not a lower-case DNS name, or one with *. before it", host)
		}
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

func (p *problems) listeners(listeners []Listener, certificates map[string]string) map[string]Listener {
	byName := map[string]Listener{}
	names := map[string]string{}
	ports := map[string]string{}
	for i, l := range listeners {
		path := fmt.Sprintf("listeners[%d]", i)
		p.name(path+".name", l.Name)
		p.unique(names, path+".name", l.Name)
		p.port(path+".port", l.Port)
		port := strconv.Itoa(int(l.Port))
		if l.Protocol == ProtocolUDP {
			port += "/udp"
		}
		p.unique(ports, path+".port", port)
		switch {
		case l.Protocol.IsHTTP():
			p.references(path+".certificates", l.Certificates, certificates, "certificates")
		case l.Protocol != ProtocolTCP && l.Protocol != ProtocolUDP:
			p.add(path+".protocol", "%q is none of http, https, tcp and udp", l.Protocol)
		case len(l.Certificates) > 0:
			p.add(path+".certificates", "is only for http and https listeners")
		}
		byName[l.Name] = l
	}
	return byName
}

func (p *problems) namedBackend(path string, b Backend) {
	p.name(path+".name", b.Name)
	p.backend(path, b)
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
	p.filters(path+".filters", r.Filters)
	outcomes := 0
	for _, given := range []bool{r.Status != 0, r.Filters.Redirect != nil, len(r.Backends) > 0} {
		if given {
			outcomes++
		}
	}
	if outcomes != 1 {
		p.add(path, "exactly one of backends, status and filters.redirect is required")
	}
	if r.Status != 0 && (r.Status < http.StatusBadRequest || r.Status > 599) {
		p.add(path+".status", "%d is outside 400 to 599", r.Status)
	}
	for i, ref := range r.Backends {
		if ref.Weight > MaxWeight {
			p.add(fmt.Sprintf("%s.backends[%d].weight", path, i), "%d is more than %d", ref.Weight, MaxWeight)
		}
	}
	if len(r.Backends) > 1 && !slices.ContainsFunc(r.Backends, func(ref BackendRef) bool { return ref.Weight > 0 }) {
		p.add(path+".backends", "at least one of several needs a weight")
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
		case !ok:
			p.add(path, "%q is not the name of one of backends", ref.Name)
		case !protocol.IsHTTP() && (b.TLS != nil || b.HTTP2 || b.Affinity != nil):
			p.add(path, "%q has tls, http2 or affinity, which are only for http routes", ref.Name)
		}
	}
	if r.ProxyProtocol && protocol != ProtocolTCP {
		p.add(path+".proxyProtocol", "is only for tcp routes")
	}
	if !protocol.IsHTTP() {
		p.portRoute(path, r)
	}
}

// portRoute refuses what a tcp or udp route cannot do.
func (p *problems) portRoute(path string, r Route) {
	httpOnly := func(field string, set bool) {
		if set {
			p.add(path+"."+field, "is only for http routes")
		}
	}
	f := r.Filters
	httpOnly("hosts", len(r.Hosts) > 0)
	httpOnly("match", r.Match.Path != "" || len(r.Match.Headers)+len(r.Match.Cookies) > 0)
	httpOnly("filters", f.Redirect != nil || f.Rewrite != Rewrite{} || len(f.RequestHeaders.Set) > 0 ||
		f.MaxBodyBytes > 0 || f.CORS != nil)
	httpOnly("timeouts", r.Timeouts != Timeouts{})
	httpOnly("identityHeaders", r.IdentityHeaders)
	httpOnly("restricted", r.Restricted)
}
