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

func (d *demo) ingressChecks(a *access, m *member, in *plan.Ingress) []*check {
	var checks []*check
	node := d.node(m)
	for _, expose := range in.Exposes {
		target := targetOf(m.planned, expose.Name)
		admitted := d.agentAdmits(m, target)
		add := func(proto string, port uint16, c *check) {
			try := c.try
			c.try = func(ctx context.Context) (string, error) {
				answer, err := try(context.WithValue(ctx, preferredAddress{}, node.Addresses[0]))
				return answer, m.explain(ctx, target.Name, err)
			}
			to := netip.AddrPortFrom(node.Addresses[0], port)
			if !admitted && target.Mode != envelope.ModeHTTP {
				c = d.expectingRefusal(proto, to, c)
			}
			checks = append(checks, d.expecting(proto, to, c))
		}
		name := cmp.Or(expose.DNSName, node.GivenName)
		address := net.JoinHostPort(name, strconv.Itoa(int(target.Port)))
		switch target.Mode {
		case envelope.ModeUDP:
			add("udp", target.Port, d.udpCheck(target, address))
		case envelope.ModeTCP:
			add("tcp", target.Port, d.tcpCheck(a, target, address))
		case envelope.ModeHTTP:
			for _, c := range d.hostChecks(a, target, admitted, name, expose.DNSAliases) {
				add("tcp", target.Port, c)
			}
			if m.planned.RedirectHTTP && admitted {
				add("tcp", 80, d.redirectCheck(a, name))
			}
		}
	}
	return checks
}

func targetOf(e envelope.Envelope, name string) envelope.Target {
	return e.Targets[slices.IndexFunc(e.Targets, func(t envelope.Target) bool { return t.Name == name })]
}

// echoes reports whether the echo service stands in for a backend.
func (d *demo) echoes(b envelope.Backend) bool { return d.options.backends[backendName(b)] == "" }

func (d *demo) udpCheck(target envelope.Target, address string) *check {
	c := &check{subject: "udp://" + address, try: untried("the demo does not know what to send to a real UDP backend")}
	if d.echoes(target.Backend) {
		c.try = func(ctx context.Context) (string, error) { return bounceOnceRouted(ctx, d.device.dial, address) }
	}
	return c
}

func (d *demo) tcpCheck(a *access, target envelope.Target, address string) *check {
	url := "http://" + address + "/"
	c := &check{subject: "tcp://" + address, command: a.curl(url)}
	switch {
	case !d.echoes(target.Backend):
		c.command = a.curl("telnet://" + address)
		c.try = func(ctx context.Context) (string, error) { return knock(ctx, d.device.connect, address) }
	case target.ProxyProtocol:
		c.try = func(ctx context.Context) (string, error) {
			answer, err := get(ctx, d.device.connect, nil, url)
			return answer, cmp.Or(err, mentions(answer, "by PROXY v2 for "+d.device.peer.IPv4.String()+":"))
		}
	default:
		c.try = func(ctx context.Context) (string, error) { return exchange(ctx, d.device.connect, address) }
	}
	return c
}

// hostChecks ask for the top of each name, and for each route.
func (d *demo) hostChecks(a *access, target envelope.Target, admitted bool, name string, aliases []string) []*check {
	var checks []*check
	for _, host := range slices.Concat([]string{name}, aliases) {
		checks = append(checks, d.pageCheck(a, target, admitted, host, "/"))
	}
	paths := []string{"/"}
	for _, route := range target.Routes {
		if !slices.Contains(paths, route.Path) {
			paths = append(paths, route.Path)
			checks = append(checks, d.pageCheck(a, target, admitted, name, route.Path))
		}
	}
	const method = "/demo.Echo/Say"
	if b := backendFor(target, method); admitted && b.HTTP2 && d.echoes(b) {
		url := "https://" + name + method
		checks = append(checks, &check{subject: "gRPC to " + url, try: func(ctx context.Context) (string, error) {
			return call(ctx, d.device.connect, a.roots, url)
		}})
	}
	return checks
}

func (d *demo) pageCheck(a *access, target envelope.Target, admitted bool, host, path string) *check {
	url := "https://" + host + path
	c := &check{subject: url, command: a.curl(url), denied: !admitted}
	c.try = func(ctx context.Context) (string, error) {
		answer, err := get(ctx, d.device.connect, a.roots, url)
		switch b := backendFor(target, path); {
		case err != nil:
		case !admitted && !strings.HasPrefix(answer, strconv.Itoa(http.StatusForbidden)):
			err = fmt.Errorf("%w: %s", errAnswered, answer)
		case !admitted:
			answer = "403 Forbidden: the policy lets " + user +
				" connect, but the agent does not admit them to this host"
		case b.Address == "":
			err = mentions(answer, strconv.Itoa(http.StatusNotFound))
		case d.echoes(b):
			err = mentions(answer, greeting(target, b)...)
		}
		return answer, err
	}
	return c
}

// greeting is what the echo service has to say if the agent did as it was told.
func greeting(target envelope.Target, b envelope.Backend) []string {
	parts := []string{"Hello from " + backendName(b)}
	if b.HTTP2 {
		parts = append(parts, ", in HTTP/2")
	}
	if target.IdentityHeaders {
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

// backendFor returns the backend that a plain path should lead to.
func backendFor(target envelope.Target, path string) envelope.Backend {
	backend, longest := target.Backend, -1
	for _, route := range target.Routes {
		prefix := strings.TrimSuffix(route.Path, "/") + "/"
		switch {
		case route.PathType == envelope.PathExact && route.Path == path:
			return route.Backend
		case route.PathType == envelope.PathPrefix && strings.HasPrefix(path+"/", prefix) && len(prefix) > longest:
			backend = route.Backend
			longest = len(prefix)
		}
	}
	return backend
}

func (d *demo) redirectCheck(a *access, name string) *check {
	url := "http://" + name + "/"
	return &check{subject: url, command: a.curl(url) + " --head", try: func(ctx context.Context) (string, error) {
		answer, err := get(ctx, d.device.connect, nil, url)
		return answer, cmp.Or(err, mentions(answer, "308 Permanent Redirect to https://"+name+"/"))
	}}
}
