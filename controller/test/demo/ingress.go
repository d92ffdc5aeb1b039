package demo

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/envelope"
)

// A served is a route of an ingress, with all that it takes to try it.
type served struct {
	envelope.Route
	listener envelope.Listener
	// backends are the route's. admitted means that the agent lets the user use it.
	backends []envelope.Backend
	admitted bool
}

func (d *demo) ingressChecks(a *access, m *member, in *plan.Ingress) []*check {
	var checks []*check
	address := d.node(m).Addresses[0]
	tried := map[string]bool{}
	for _, route := range m.planned.Routes {
		r := served{Route: route, listener: m.planned.Listener(route.Listeners[0])}
		r.admitted = d.agentAdmits(m, route, r.listener.Port, cmp.Or(in.HostsOf(route)...))
		var backend string
		for _, ref := range route.Backends {
			backend = ref.Name
			r.backends = append(r.backends, in.Backend(ref.Name).Backend)
		}
		proto := "tcp"
		if r.listener.Protocol == envelope.ProtocolUDP {
			proto = "udp"
		}
		for _, c := range d.servedChecks(a, m, r, in.HostsOf(route)) {
			// An earlier route takes the requests for that address.
			if tried[c.subject] {
				continue
			}
			tried[c.subject] = true
			try := c.try
			c.try = func(ctx context.Context) (string, error) {
				answer, err := try(context.WithValue(ctx, preferredAddress{}, address))
				return answer, m.explain(ctx, backend, err)
			}
			to := netip.AddrPortFrom(address, r.listener.Port)
			if !r.admitted && !r.listener.Protocol.IsHTTP() {
				c = d.expectingRefusal(proto, to, c)
			}
			checks = append(checks, d.expecting(proto, to, c))
		}
	}
	return checks
}

// backendsOf leaves out the shares of a route that have a status in place of a backend.
func backendsOf(in *plan.Ingress, route envelope.Route) (backends []envelope.Backend) {
	for _, ref := range route.Backends {
		if ref.Name != "" {
			backends = append(backends, in.Backend(ref.Name).Backend)
		}
	}
	return backends
}

// servedChecks has none for a route that no plain request is known to take.
func (d *demo) servedChecks(a *access, m *member, r served, hosts []string) (checks []*check) {
	address := net.JoinHostPort(cmp.Or(cmp.Or(hosts...), d.node(m).GivenName), strconv.Itoa(int(r.listener.Port)))
	switch match := r.Match; {
	case r.listener.Protocol == envelope.ProtocolUDP:
		return []*check{d.udpCheck(r, address)}
	case r.listener.Protocol == envelope.ProtocolTCP:
		return []*check{d.tcpCheck(a, r, address)}
	case match.PathType == envelope.PathRegex, len(match.Headers)+len(match.Cookies) > 0:
		return nil
	case r.listener.Protocol == envelope.ProtocolHTTP && match.Path != "" && match.Path != "/":
		return nil
	}
	for _, host := range hosts {
		name := strings.Replace(host, "*", "any", 1)
		// A grant may open only one of a route's names.
		r.admitted = d.agentAdmits(m, r.Route, r.listener.Port, name)
		if !r.admitted && r.listener.Protocol == envelope.ProtocolHTTP {
			continue
		}
		url := string(r.listener.Protocol) + "://" + name + cmp.Or(r.Match.Path, "/")
		checks = append(checks, d.pageCheck(a, r, url))
		if r.admitted && r.Match.PathType != envelope.PathExact && len(r.backends) == 1 &&
			r.backends[0].HTTP2 && d.echoes(r.backends[0]) && strings.HasSuffix(url, "/") {
			checks = append(checks, d.grpcCheck(a, url+"demo.Echo/Say"))
		}
	}
	return checks
}

// echoes reports whether the echo service stands in for a backend.
func (d *demo) echoes(b envelope.Backend) bool { return d.options.backends[backendName(b)] == "" }

func (d *demo) udpCheck(r served, address string) *check {
	c := &check{subject: "udp://" + address, try: untried("the demo does not know what to send to a real UDP backend")}
	if d.echoes(r.backends[0]) {
		c.try = func(ctx context.Context) (string, error) { return bounceOnceRouted(ctx, d.device.dial, address) }
	}
	return c
}

func (d *demo) tcpCheck(a *access, r served, address string) *check {
	url := "http://" + address + "/"
	c := &check{subject: "tcp://" + address, command: a.curl(url)}
	switch {
	case !d.echoes(r.backends[0]):
		c.command = a.curl("telnet://" + address)
		c.try = func(ctx context.Context) (string, error) { return knock(ctx, d.device.connect, address) }
	case r.ProxyProtocol:
		c.try = func(ctx context.Context) (string, error) {
			answer, err := get(ctx, d.device.connect, nil, url)
			return answer, cmp.Or(err, mentions(answer, "by PROXY v2 for "+d.device.peer.IPv4.String()+":"))
		}
	default:
		c.try = func(ctx context.Context) (string, error) { return exchange(ctx, d.device.connect, address) }
	}
	return c
}

func (d *demo) grpcCheck(a *access, url string) *check {
	return &check{subject: "gRPC to " + url, try: func(ctx context.Context) (string, error) {
		return call(ctx, d.device.connect, a.roots, url)
	}}
}

func (d *demo) pageCheck(a *access, r served, url string) *check {
	c := &check{subject: url, command: a.curl(url), denied: !r.admitted}
	if r.Filters.Redirect != nil {
		c.command += " --head"
	}
	c.try = func(ctx context.Context) (string, error) {
		answer, err := get(ctx, d.device.connect, a.roots, url)
		switch {
		case err != nil:
		case !r.admitted && !strings.HasPrefix(answer, strconv.Itoa(http.StatusForbidden)):
			err = fmt.Errorf("%w: %s", errAnswered, answer)
		case !r.admitted:
			answer = "403 Forbidden: the policy lets " + user + " connect, but the agent does not admit them to this "
			if r.listener.GatewayRules {
				answer += "route"
			} else {
				answer += "host"
			}
		case r.Filters.Redirect != nil:
			err = mentions(answer, strconv.Itoa(int(cmp.Or(r.Filters.Redirect.Status, http.StatusFound))))
		case r.Status != 0:
			err = mentions(answer, strconv.Itoa(int(r.Status)))
		case !slices.ContainsFunc(r.backends, func(b envelope.Backend) bool { return !d.echoes(b) }):
			err = mentions(answer, r.greeting()...)
		}
		return answer, err
	}
	return c
}

// greeting is what the echo service has to say if the agent did as it was told.
func (r served) greeting() []string {
	parts := []string{"Hello from "}
	if len(r.backends) == 1 {
		parts[0] += backendName(r.backends[0])
	}
	if len(r.backends) == 1 && r.backends[0].HTTP2 {
		parts = append(parts, ", in HTTP/2")
	}
	if r.IdentityHeaders {
		parts = append(parts, ", to "+strings.TrimSuffix(user, "@"))
	}
	return parts
}

func mentions(answer string, parts ...string) error {
	for _, part := range parts {
		if !strings.Contains(answer, part) {
			return fmt.Errorf("the answer lacks %q: %s", part, answer)
		}
	}
	return nil
}
