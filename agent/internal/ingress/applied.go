package ingress

import (
	"cmp"
	"maps"
	"slices"

	"github.com/tailmoor/tailmoor/agent/internal/metrics"
	"github.com/tailmoor/tailmoor/agent/internal/role"
	"github.com/tailmoor/tailmoor/agent/internal/watch"
	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/envelope/pemfile"
	"github.com/tailmoor/tailmoor/proxy"
	"github.com/tailmoor/tailmoor/proxy/httpproxy"
)

// applied is the outcome of one Apply.
type applied struct {
	// given is the envelope as it came, and long the same in the long form.
	given *envelope.Envelope
	long  envelope.Envelope
	files role.Files

	// These go by name.
	listeners         map[string]envelope.Listener
	backends          map[string]envelope.Backend
	certificates      map[string]*httpproxy.Certificate
	certificateStatus map[string]envelope.FileStatus
	// clientCAs goes by the name of a listener.
	clientCAs map[string]envelope.FileStatus
	// bundles goes by the name of a backend.
	bundles map[string]envelope.FileStatus
	// portErr says which ports could not be opened.
	portErr error
}

// followedBy offers each certificate its files. One that keeps its name keeps its last good pair.
func (a *applied) followedBy(e *envelope.Envelope, files role.Files) *applied {
	next := &applied{
		given: e, long: e.LongForm(), files: files,
		listeners:         map[string]envelope.Listener{},
		backends:          map[string]envelope.Backend{},
		certificates:      map[string]*httpproxy.Certificate{},
		clientCAs:         map[string]envelope.FileStatus{},
		certificateStatus: map[string]envelope.FileStatus{},
	}
	for _, listener := range next.long.Listeners {
		next.listeners[listener.Name] = listener
		if listener.ClientCA != nil {
			next.clientCAs[listener.Name] = bundleStatus(files[listener.ClientCA.CAFile])
		}
	}
	for _, backend := range next.long.Backends {
		next.backends[backend.Name] = backend
	}
	for _, spec := range next.long.Certificates {
		c := cmp.Or(a.certificates[spec.Name], new(httpproxy.Certificate))
		_ = offer(c, spec, next.long.Listeners, files) // A refusal is in its status.
		next.certificates[spec.Name] = c
		next.certificateStatus[spec.Name] = c.Status().FileStatus
	}
	return next
}

// offer gives c the files of spec, under the rules of the listeners that present it.
func offer(c *httpproxy.Certificate, spec envelope.Certificate, listeners []envelope.Listener, files role.Files) error {
	isFallback := func(l envelope.Listener) bool { return l.GatewayRules && slices.Contains(l.Certificates, spec.Name) }
	if slices.ContainsFunc(listeners, isFallback) {
		return c.UpdateFallback(files[spec.CertFile], files[spec.KeyFile], spec.Hosts)
	}
	return c.Update(files[spec.CertFile], files[spec.KeyFile], spec.Hosts)
}

func bundleStatus(file proxy.File) envelope.FileStatus {
	_, err := pemfile.Bundle(file.Content)
	if err := cmp.Or(file.Err, err); err != nil {
		return envelope.FileStatus{Error: err.Error(), RejectedDigest: file.Digest()}
	}
	return envelope.FileStatus{Digest: file.Digest()}
}

func (a *applied) isShort() bool { return len(a.given.Targets) > 0 }

// sameInput reports whether both were made of the same envelope and files, as at most polls.
func (a *applied) sameInput(other *applied) bool {
	return a.given == other.given && maps.EqualFunc(a.files, other.files, watch.Same)
}

func (a *applied) webConfig(streams map[string]proxy.Destination) httpproxy.Config {
	return httpproxy.Config{Envelope: &a.long, Certificates: a.certificates, Bundles: a.files, Streams: streams}
}

func (a *applied) services() []envelope.Service {
	var services []envelope.Service
	for _, backend := range a.long.Backends {
		if backend.Service != nil {
			services = append(services, *backend.Service)
		}
	}
	return services
}

// count has traffic keep the series of these routes, and no others.
func (a *applied) count(traffic *metrics.Traffic) {
	var (
		web           []metrics.HTTPTarget
		all, tcp, udp []string
	)
	for _, route := range a.long.Routes {
		target := route.TargetName()
		all = append(all, target)
		switch a.listeners[route.Listeners[0]].Protocol {
		case envelope.ProtocolTCP, envelope.ProtocolTLS:
			tcp = append(tcp, target)
		case envelope.ProtocolUDP:
			udp = append(udp, target)
		case envelope.ProtocolHTTP, envelope.ProtocolHTTPS:
			web = append(web, metrics.HTTPTarget{Name: target, Source: route.Source})
		}
	}
	traffic.SetGuardedTargets(all)
	traffic.SetTargets(web, tcp)
	traffic.SetUDPTargets(udp)
}
