package httpproxy

import (
	"cmp"
	"crypto/x509"
	"errors"
	"time"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy"
	"github.com/tailmoor/tailmoor/proxy/access"
	"github.com/tailmoor/tailmoor/proxy/balance"
	"github.com/tailmoor/tailmoor/proxy/internal/health"
	"github.com/tailmoor/tailmoor/proxy/internal/paths"
)

// Config is what a [Server] serves.
type Config struct {
	// Envelope is valid and in the long form. Its tcp and udp routes are passed over.
	Envelope *envelope.Envelope
	// Certificates has those of the envelope by name. They may be updated at any time.
	Certificates map[string]*Certificate
	// Bundles has the CA bundles under each backend's CAFile.
	Bundles map[string]proxy.File
}

// route is an [envelope.Route], ready for requests.
type route struct {
	id, target string
	source     envelope.Source

	path       paths.Pattern
	conditions []condition

	rule            access.Rule
	identityHeaders bool

	filters filters
	status  int

	requestTimeout, readTimeout, sendTimeout time.Duration
	// headerTimeout bounds the wait for an answer to begin.
	headerTimeout time.Duration

	backends []*backend
	weights  *balance.Weights
	health   *health.Tracker
}

// groupKey is all that a connection depends on. While it stays the same, the
// connections stay too.
type groupKey struct {
	target, address, serverName, bundleDigest string
	service                                   envelope.Service
	http2                                     bool
}

// place is the same for all the ports of a Service.
func (k groupKey) place() string {
	if k.service.Name == "" {
		return k.address
	}
	return k.service.Namespace + "/" + k.service.Name
}

type healthKey struct{ id, target string }

// bundle is a CA file as it was parsed.
type bundle struct {
	digest string
	roots  *x509.CertPool
	err    error
}

// tableBuilder makes the table that follows old.
type tableBuilder struct {
	Config
	opts      Options
	old, next *routeTable
	backends  map[string]envelope.Backend
}

// newRouteTable also returns the state of each TLS backend's bundle, by the backend's name.
func newRouteTable(old *routeTable, config Config, opts Options) (*routeTable, map[string]envelope.FileStatus) {
	e := config.Envelope
	t := &routeTable{
		generation: old.generation + 1,
		listeners:  map[listenerKey]*listener{},
		byID:       map[string]*route{},
		sets:       access.NewSets(e.Callers),
		groups:     map[groupKey]*group{},
		bundles:    map[string]*bundle{},
		healths:    map[healthKey]*health.Tracker{},
	}
	b := tableBuilder{Config: config, opts: opts, old: old, next: t, backends: map[string]envelope.Backend{}}
	statuses := map[string]envelope.FileStatus{}
	for _, spec := range e.Backends {
		b.backends[spec.Name] = spec
		if spec.TLS != nil {
			statuses[spec.Name] = b.bundle(spec.TLS.CAFile).status()
		}
	}
	listeners := b.listeners()
	for i := range e.Routes {
		spec := &e.Routes[i]
		if listeners[spec.Listeners[0]] == nil {
			continue
		}
		r := b.route(spec)
		t.byID[spec.ID] = r
		for _, name := range spec.Listeners {
			listeners[name].add(spec, r)
		}
	}
	return t, statuses
}

// listeners adds the http and https ones to the table, and returns them by name.
func (b *tableBuilder) listeners() map[string]*listener {
	claimed := map[string]bool{}
	for _, host := range b.Envelope.ExcludedHosts {
		claimed[host] = true
	}
	hosts := map[string][]string{}
	for _, c := range b.Envelope.Certificates {
		hosts[c.Name] = c.Hosts
	}
	byName := map[string]*listener{}
	for _, spec := range b.Envelope.Listeners {
		if !spec.Protocol.IsHTTP() {
			continue
		}
		l := &listener{sites: map[string]*site{}, claimed: claimed, listed: map[string]*Certificate{}}
		for _, name := range spec.Certificates {
			c := cmp.Or(b.Certificates[name], new(Certificate))
			l.certificates = append(l.certificates, c)
			for _, host := range hosts[name] {
				l.listed[hostKey(host)] = cmp.Or(l.listed[hostKey(host)], c)
			}
		}
		byName[spec.Name] = l
		b.next.listeners[listenerKey{port: spec.Port, plaintext: spec.Protocol == envelope.ProtocolHTTP}] = l
	}
	return byName
}

func (b *tableBuilder) route(spec *envelope.Route) *route {
	r := &route{
		id: spec.ID, target: spec.TargetName(), source: spec.Source,
		path: paths.NewPattern(spec.Match), conditions: newConditions(spec.Match),
		rule: access.RuleOf(spec), identityHeaders: spec.IdentityHeaders,
		filters: newFilters(spec.Filters), status: int(spec.Status),
		requestTimeout: spec.Timeouts.Request.Or(0),
		headerTimeout:  spec.Timeouts.BackendRequest.Or(0),
		readTimeout:    spec.Timeouts.Read.Or(0),
		sendTimeout:    spec.Timeouts.Send.Or(0),
	}
	if r.readTimeout > 0 && (r.headerTimeout == 0 || r.readTimeout < r.headerTimeout) {
		r.headerTimeout = r.readTimeout
	}
	if len(spec.Backends) == 0 {
		return r
	}
	r.weights = balance.NewWeights(spec.Backends)
	r.health = b.health(spec)
	for _, ref := range spec.Backends {
		backend := b.backend(r.target, b.backends[ref.Name])
		backend.drained = ref.Weight == 0 && len(spec.Backends) > 1
		r.backends = append(r.backends, backend)
	}
	return r
}

func (b *tableBuilder) backend(target string, spec envelope.Backend) *backend {
	built := &backend{name: spec.Name, http2: spec.HTTP2, affinity: spec.Affinity}
	key := groupKey{target: target, address: spec.Address, http2: spec.HTTP2}
	if spec.Service != nil {
		key.service = *spec.Service
	}
	var roots *x509.CertPool
	if spec.TLS != nil {
		bundle := b.bundle(spec.TLS.CAFile)
		if bundle.err != nil {
			built.err = bundle.err
			return built
		}
		roots = bundle.roots
		key.serverName = spec.TLS.ServerName
		key.bundleDigest = bundle.digest
	}
	built.group = cmp.Or(b.next.groups[key], b.old.groups[key])
	if built.group == nil {
		built.group = newGroup(spec, roots, b.opts)
	}
	b.next.groups[key] = built.group
	return built
}

func (b *tableBuilder) bundle(path string) *bundle {
	if parsed := b.next.bundles[path]; parsed != nil {
		return parsed
	}
	file, ok := b.Bundles[path]
	if !ok {
		file.Err = errors.New("it is missing")
	}
	parsed := b.old.bundles[path]
	if digest := file.Digest(); parsed == nil || parsed.err != nil || parsed.digest != digest {
		parsed = &bundle{digest: digest}
		parsed.roots, parsed.err = parseBundle(path, file)
	}
	b.next.bundles[path] = parsed
	return parsed
}

func (b *bundle) status() envelope.FileStatus {
	if b.err != nil {
		return envelope.FileStatus{Error: b.err.Error(), RejectedDigest: b.digest}
	}
	return envelope.FileStatus{Digest: b.digest}
}

// health outlasts an update, which then neither repeats a warning nor hides a recovery.
func (b *tableBuilder) health(spec *envelope.Route) *health.Tracker {
	key := healthKey{id: spec.ID, target: spec.TargetName()}
	h := b.old.healths[key]
	if h == nil {
		var attrs []any
		if spec.Match.Path != "" {
			attrs = append(attrs, "route", spec.Match.Path)
		}
		if spec.Source != (envelope.Source{}) {
			attrs = append(attrs, "source", spec.Source.String())
		}
		h = health.New(b.opts.Logger, key.target, attrs...)
	}
	b.next.healths[key] = h
	return h
}
