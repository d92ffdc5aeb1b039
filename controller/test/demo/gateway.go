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

	"github.com/miekg/dns"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/envelope"
)

// gatewayChecks try each route of a Gateway on each of its listeners, and then look its names up.
func (d *demo) gatewayChecks(a *access, m *member, in *plan.Ingress) []*check {
	var checks []*check
	tried := map[string]bool{}
	for _, route := range m.planned.Routes {
		for _, listener := range route.Listeners {
			r := served{
				Route:    route,
				listener: m.planned.Listener(listener),
				backends: backendsOf(in, route),
			}
			for _, host := range hostsToTry(m.planned, in, r) {
				r.admitted = d.agentAdmits(m, route, r.listener.Port, host)
				c := d.gatewayCheck(a, m, r, host)
				// An earlier route takes the requests for that address.
				if c == nil || tried[c.subject] {
					continue
				}
				tried[c.subject] = true
				c.subject += fmt.Sprintf(" (%s %s/%s)", r.Source.Kind, r.Source.Namespace, r.Source.Name)
				checks = append(checks, c)
			}
		}
	}
	return append(checks, d.nameChecks(a, in.Names, d.node(m).Addresses)...)
}

// hostsToTry gives a route without hosts one that no other route has.
func hostsToTry(e envelope.Envelope, in *plan.Ingress, r served) []string {
	hasHosts := func(other envelope.Route) bool {
		return len(other.Hosts) > 0 && slices.Contains(other.Listeners, r.listener.Name)
	}
	switch {
	case len(r.Hosts) > 0:
		return r.Hosts
	case r.listener.Hostname != "":
		return []string{r.listener.Hostname}
	case r.Filters.Redirect != nil && r.Source.Namespace == e.TrustedNamespace && len(in.Names) > 0 &&
		!slices.ContainsFunc(e.Routes, hasHosts):
		return in.Names[:1]
	}
	return []string{e.Node.Hostname}
}

// gatewayCheck is nil if no plain request for the host is known to take the route.
func (d *demo) gatewayCheck(a *access, m *member, r served, pattern string) *check {
	host := strings.Replace(pattern, "*", "any", 1)
	if !r.takes(m.planned, pattern, host) {
		return nil
	}
	c := d.listenerCheck(a, r, host)
	madeUp := !slices.Contains(r.Hosts, host)
	why := d.whyUntried(r)
	if len(r.listener.Certificates) > 0 && madeUp && !m.canProve(r.listener, host) {
		why = "the route has no exact host, and the listener's certificates do not cover " + host
	}
	if why != "" {
		return &check{subject: c.subject, try: untried(why)}
	}

	to := netip.AddrPortFrom(d.node(m).Addresses[0], r.listener.Port)
	if _, known := d.device.names[host]; !known && c.command != "" {
		c.command += " --connect-to " + shellWord("::"+to.String())
	}
	var backend string
	if len(r.backends) > 0 {
		backend = r.backends[0].Name
	}
	try := c.try
	c.try = func(ctx context.Context) (string, error) {
		answer, err := try(context.WithValue(ctx, fixedAddress{}, to.Addr()))
		return answer, m.explain(ctx, backend, err)
	}
	proto := "tcp"
	if r.listener.Protocol == envelope.ProtocolUDP {
		proto = "udp"
	}
	if !r.admitted && (r.listener.Protocol == envelope.ProtocolTCP || proto == "udp") {
		return d.expectingRefusal(proto, to, c)
	}
	return d.expecting(proto, to, c)
}

func (d *demo) listenerCheck(a *access, r served, host string) *check {
	protocol := r.listener.Protocol
	address := net.JoinHostPort(host, strconv.Itoa(int(r.listener.Port)))
	switch {
	case protocol.IsHTTP():
		usual := map[envelope.Protocol]string{envelope.ProtocolHTTP: ":80", envelope.ProtocolHTTPS: ":443"}
		origin := string(protocol) + "://" + strings.TrimSuffix(address, usual[protocol])
		return d.pageCheck(a, r, origin+cmp.Or(r.Match.Path, "/"))
	case len(r.backends) == 0:
		return &check{subject: string(protocol) + "://" + address}
	case protocol == envelope.ProtocolUDP:
		return d.udpCheck(r, address)
	case protocol == envelope.ProtocolTCP:
		return d.tcpCheck(a, r, address)
	}
	return d.tlsCheck(a, r, address)
}

// whyUntried is empty if the demo knows what a route should answer.
func (d *demo) whyUntried(r served) string {
	stream := !r.listener.Protocol.IsHTTP()
	isReal := func(b envelope.Backend) bool { return !d.echoes(b) }
	unprovable := func(b envelope.Backend) bool {
		return d.echoes(b) && b.TLS != nil &&
			(b.TLS.SystemRoots || len(b.TLS.AltNames) > 0 && len(dnsNames(b.TLS.AltNames)) == 0)
	}
	switch ca := r.listener.ClientCA; {
	case ca != nil && !ca.Optional:
		return "the listener requires a client certificate, and the demo has none"
	case stream && len(r.backends) == 0:
		return "it has no backend, so it refuses every connection"
	case len(r.backends) < len(r.Backends):
		return "one of its backends is invalid, so a share of its traffic fails"
	case r.listener.Protocol == envelope.ProtocolTLS && slices.ContainsFunc(r.backends, isReal):
		return "the demo does not know what to send to a real backend of a TLSRoute"
	case stream && slices.ContainsFunc(r.backends, isReal) && slices.ContainsFunc(r.backends, d.echoes):
		return "only some of its backends are real, so the demo does not know what will answer"
	case r.admitted && slices.ContainsFunc(r.backends, unprovable):
		return "the echo service has no certificate from a public CA or for a URI; name a real one with --backend"
	}
	return ""
}

// tlsCheck asks the echo service for a page. The agent can refuse only once it has seen the handshake's name.
func (d *demo) tlsCheck(a *access, r served, address string) *check {
	url := "https://" + address + "/"
	c := &check{subject: "tls://" + address, command: a.curl(url), denied: !r.admitted}
	c.try = func(ctx context.Context) (string, error) {
		connected := false
		answer, err := get(ctx, func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := d.device.connect(ctx, network, address)
			connected = err == nil
			return conn, err
		}, a.roots, url)
		switch {
		case r.admitted || !connected:
			return answer, cmp.Or(err, mentions(answer, "Hello from "))
		case err == nil:
			return "", fmt.Errorf("%w: %s", errAnswered, answer)
		}
		return "closed: the policy lets " + user + " connect, but the agent does not admit them to this host", nil
	}
	return c
}

// takes reports whether a plain GET for host, which stands for pattern, comes to this route on its listener.
func (r served) takes(e envelope.Envelope, pattern, host string) bool {
	if !isPlain(r.Match) || r.Match.PathType == envelope.PathRegex {
		return false
	}
	for _, l := range e.Listeners {
		if l.Port == r.listener.Port && fit(l.Hostname, host) > fit(r.listener.Hostname, host) &&
			r.listener.Protocol != envelope.ProtocolUDP {
			return false
		}
	}
	for _, earlier := range e.Routes {
		if earlier.ID == r.ID {
			break
		}
		sameHost := slices.Contains(earlier.Hosts, pattern) || len(earlier.Hosts)+len(r.Hosts) == 0
		if sameHost && slices.Contains(earlier.Listeners, r.listener.Name) && isPlain(earlier.Match) &&
			earlier.Match.PathType == envelope.PathRegex {
			if path, err := earlier.Match.PathRegexp(); err == nil && path.MatchString(cmp.Or(r.Match.Path, "/")) {
				return false
			}
		}
	}
	return true
}

// isPlain reports whether a match asks nothing of a GET but its path.
func isPlain(match envelope.Match) bool {
	return len(match.Headers)+len(match.Cookies)+len(match.Query) == 0 &&
		cmp.Or(match.Method, http.MethodGet) == http.MethodGet
}

// fit is greater the more closely a listener's hostname describes a host, and negative if it does not.
func fit(hostname, host string) int {
	suffix, wildcard := strings.CutPrefix(hostname, "*")
	switch {
	case hostname == "":
		return 0
	case hostname == host, wildcard && strings.HasSuffix(host, suffix):
		return len(suffix)
	}
	return -1
}

// nameChecks ask for a node's published names, each at the first router that has its zone and admits the user.
func (d *demo) nameChecks(a *access, names []string, addresses []netip.Addr) []*check {
	var checks []*check
	for _, host := range d.plan.Hosts {
		if !slices.Contains(names, host.Name) || !slices.Contains(addresses, host.Address) || !host.Address.Is4() {
			continue
		}
		host.Name = strings.Replace(host.Name, "*", "any", 1)
		inZone := func(zone string) bool { return dns.IsSubDomain(zone+".", host.Name+".") }
		i := slices.IndexFunc(d.device.resolvers, func(r resolver) bool {
			return r.open && slices.ContainsFunc(r.zones, inZone)
		})
		if i < 0 {
			continue
		}
		r := d.device.resolvers[i]
		c := &check{subject: fmt.Sprintf("DNS for %s at %s", host.Name, r.address.Addr())}
		if server, port, _ := net.SplitHostPort(a.DNS); i == 0 {
			c.command = fmt.Sprintf("dig @%s -p %s %s A", server, port, host.Name)
		}
		c.try = func(ctx context.Context) (string, error) { return d.device.ask(ctx, r, host) }
		checks = append(checks, c)
	}
	return checks
}
