package ingress

import (
	"context"
	"fmt"

	"github.com/tailmoor/tailmoor/agent/internal/probe"
	"github.com/tailmoor/tailmoor/agent/internal/role"
	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy"
	"github.com/tailmoor/tailmoor/proxy/balance"
	"github.com/tailmoor/tailmoor/proxy/httpproxy"
	"github.com/tailmoor/tailmoor/proxy/tcpproxy"
)

// backendUse is how the routes use a backend.
type backendUse struct {
	// stream is set if some route connects to it over TCP. No datagram is one that
	// every server answers, so there is no probe for UDP.
	stream, proxyProtocol bool
	// groups are the further names that its probe is kicked by.
	groups []string
}

func serviceGroup(s envelope.Service) string { return "service " + s.Namespace + "/" + s.Name }

func targetGroup(target string) string { return "target " + target }

func (r *Role) probes(a *applied) []probe.Target {
	uses := map[string]backendUse{}
	for _, route := range a.long.Routes {
		protocol := a.listeners[route.Listeners[0]].Protocol
		for _, ref := range route.Backends {
			use := uses[ref.Name]
			use.stream = use.stream || protocol != envelope.ProtocolUDP
			use.proxyProtocol = use.proxyProtocol || route.ProxyProtocol
			if protocol == envelope.ProtocolTCP || protocol == envelope.ProtocolTLS {
				use.groups = append(use.groups, targetGroup(route.TargetName()))
			}
			uses[ref.Name] = use
		}
		for _, mirror := range route.Filters.Mirrors {
			use := uses[mirror.Backend]
			use.stream = true
			uses[mirror.Backend] = use
		}
	}
	var probes []probe.Target
	for _, backend := range a.long.Backends {
		probes = append(probes, r.probeOf(backend, uses[backend.Name], a.files))
	}
	return probes
}

func (r *Role) probeOf(backend envelope.Backend, use backendUse, all role.Files) probe.Target {
	p := probe.Target{Name: backend.Name, Groups: use.groups, Key: fmt.Sprintln(backend.Address, backend.HTTP2, use)}
	// The probe outlives this envelope, so it holds on to its own files alone.
	files := role.Files{}
	if spec := backend.TLS; spec != nil {
		p.Key += fmt.Sprintln(spec.ServerName, spec.AltNames)
		paths := []string{spec.CAFile}
		if spec.Client != nil {
			paths = append(paths, spec.Client.CertFile, spec.Client.KeyFile)
		}
		for _, path := range paths {
			files[path] = all[path]
			p.Key += fmt.Sprintln(path, all[path].Digest(), all[path].Err)
		}
	}
	if api := backend.Kubernetes; api != nil {
		token := all[api.TokenFile]
		files[api.TokenFile] = token
		// A rotation must not make the probe pending again.
		p.Key += fmt.Sprintln(token.Err, len(token.Content) == 0)
	}
	if backend.Service != nil {
		p.Key += fmt.Sprintln(*backend.Service)
		p.Groups = append(p.Groups, serviceGroup(*backend.Service))
	}
	if !use.stream {
		return p
	}
	p.Check = func(ctx context.Context) (envelope.Probe, error) {
		return r.probeMembers(ctx, backend, func(at envelope.Backend, dial proxy.DialFunc) (envelope.Probe, error) {
			if use.proxyProtocol {
				return tcpproxy.ProbeProxyProtocol(ctx, dial, at.Address)
			}
			return httpproxy.Probe(ctx, dial, at, files)
		})
	}
	return p
}

// noConnections is what a probe keeps for an endpoint.
type noConnections struct{}

func (noConnections) Retire() {}

// probeMembers tries the places that a request would, until one passes.
func (r *Role) probeMembers(
	ctx context.Context, backend envelope.Backend, check func(envelope.Backend, proxy.DialFunc) (envelope.Probe, error),
) (envelope.Probe, error) {
	group := balance.NewGroup(backend, &r.directory, func(balance.Endpoint) noConnections { return noConnections{} })
	defer group.Close()
	var tried []*balance.Member[noConnections]
	outcome := envelope.ProbeUnreachable
	err := balance.ErrNoEndpoint
	for m := group.Pick(nil); m != nil && err != nil && ctx.Err() == nil; m = group.Pick(tried) {
		backend.Address = m.Address
		outcome, err = check(backend, m.Dialer(r.dial))
		tried = append(tried, m)
	}
	return outcome, err
}
