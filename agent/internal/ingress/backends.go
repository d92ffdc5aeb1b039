package ingress

import (
	"context"
	"fmt"
	"time"

	"github.com/tailmoor/tailmoor/agent/internal/probe"
	"github.com/tailmoor/tailmoor/agent/internal/role"
	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy"
	"github.com/tailmoor/tailmoor/proxy/httpproxy"
	"github.com/tailmoor/tailmoor/proxy/tcpproxy"
)

// backend is that of a target, or of one of its routes.
type backend struct {
	envelope.Backend
	// key names its probe, and its bundle in the result of HTTPServer.Update.
	key string
	// field is its place in the target, and label names it for people.
	field, label string
}

// backendsOf lists t's own backend, and then those of its routes.
func backendsOf(t envelope.Target) []backend {
	backends := []backend{{Backend: t.Backend, key: t.Name, field: "backend", label: "target " + t.Name}}
	for i, route := range t.Routes {
		backends = append(backends, backend{
			Backend: route.Backend, key: httpproxy.RouteKey(t.Name, i),
			field: fmt.Sprintf("routes[%d].backend", i), label: fmt.Sprintf("target %s, route %q", t.Name, route.Path),
		})
	}
	return backends
}

func (r *Role) probes(e *envelope.Envelope, files role.Files) []probe.Target {
	var probes []probe.Target
	for _, t := range e.Targets {
		for _, b := range backendsOf(t) {
			probes = append(probes, r.probeOf(t, b, files))
		}
	}
	return probes
}

func (r *Role) probeOf(t envelope.Target, b backend, files role.Files) probe.Target {
	p := probe.Target{
		Name:  b.key,
		Group: t.Name,
		Key:   fmt.Sprintln(b.Address, b.HTTP2, t.ProxyProtocol, t.Mode == envelope.ModeUDP),
	}
	var bundle proxy.File
	if b.TLS != nil {
		bundle = files[b.TLS.CAFile]
		p.Key += fmt.Sprintln(b.TLS.ServerName, envelope.Digest(bundle.Content), bundle.Err)
	}
	switch {
	case t.Mode == envelope.ModeUDP: // No datagram is one that every server answers.
	case b.Address == "": // The target has only routes.
	case t.ProxyProtocol:
		p.Check = func(ctx context.Context) (envelope.Probe, error) {
			return tcpproxy.ProbeProxyProtocol(ctx, r.dial, b.Address)
		}
	default:
		p.Check = func(ctx context.Context) (envelope.Probe, error) {
			return httpproxy.Probe(ctx, r.dial, b.Backend, bundle)
		}
	}
	return p
}

// statusOf needs r.mu.
func (r *Role) statusOf(t envelope.Target) envelope.TargetStatus {
	var statuses []envelope.TargetStatus
	for _, b := range backendsOf(t) {
		status := r.prober.Status(b.key)
		if b.TLS != nil {
			status.CABundle = new(r.current.bundles[b.key])
		}
		statuses = append(statuses, status)
	}
	target := statuses[0]
	target.AdmitsNobody = t.Access != nil && len(r.current.envelope.SetsInForce(t.Access.Allow, time.Now())) == 0
	for i, route := range statuses[1:] {
		route.Name = t.Routes[i].Path
		target.Routes = append(target.Routes, route)
	}
	return target
}
