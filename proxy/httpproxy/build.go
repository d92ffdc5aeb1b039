package httpproxy

import (
	"cmp"
	"crypto/tls"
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
	// Bundles has the CA bundles and the backends' client pairs and tokens, by the paths that the envelope gives.
	Bundles map[string]proxy.File
	// Streams has the destination of each tls route, by its ID. A route without one refuses every connection.
	Streams map[string]proxy.Destination
}

// route is an [envelope.Route], ready for requests.
type route struct {
	id, target string
	source     envelope.Source

	path       paths.Pattern
	method     string
	conditions []condition
	// hostless is set if it lists no hosts.
	hasPath, hostless bool

	rule            access.Rule
	identityHeaders bool
	// kubernetes is set if its backend is an API server.
	kubernetes bool

	filters filters
	status  int

	requestTimeout, attemptTimeout, readTimeout, sendTimeout time.Duration
	// headerTimeout bounds the wait for an answer to begin.
	headerTimeout time.Duration

	backends []*backend
	weights  *balance.Weights
	health   *health.Tracker
	mirrors  []mirror
	retry    *envelope.Retry
	// stream is where a tls route leads, in place of backends.
	stream proxy.Destination
}

// groupKey is all that a connection depends on. While it stays the same, the
// connections stay too.
type groupKey struct {
	target, address, serverName, trust string
	service                            envelope.Service
	http2, kubernetes                  bool
}

// place is the same for all the ports of a Service.
func (k groupKey) place() string {
	if k.service.Name == "" {
		return k.address
	}
	return k.service.Namespace + "/" + k.service.Name
}

type healthKey struct{ id, target string }

// tableBuilder makes the table that follows old.
type tableBuilder struct {
	Config
	opts Options
	// tls is the configuration of the server's handshakes.
	tls       *tls.Config
	old, next *routeTable
	backends  map[string]envelope.Backend
}

// newRouteTable also returns the state of each TLS backend's bundle, by the backend's name.
func (s *Server) newRouteTable(old *routeTable, config Config) (*routeTable, map[string]envelope.FileStatus) {
	e := config.Envelope
	t := emptyRouteTable()
	t.generation = old.generation + 1
	t.leases = old.leases.FollowedBy(e, envelope.Protocol.IsHTTP)
	t.sets = access.NewSets(e.Callers)
	t.subjects = t.sets.Subjects()
	b := tableBuilder{Config: config, opts: s.opts, tls: s.tls, old: old, next: t}
	b.backends = make(map[string]envelope.Backend, len(e.Backends))
	statuses := map[string]envelope.FileStatus{}
	for _, spec := range e.Backends {
		b.backends[spec.Name] = spec
		if spec.TLS != nil {
			statuses[spec.Name] = b.trust(spec.TLS).status()
		}
	}
	b.routes(func(r *route, spec *envelope.Route, first *listener) {
		if first.streams {
			r.stream = config.Streams[spec.ID]
		} else {
			b.addBackends(r, spec)
			t.byID[spec.ID] = r
		}
	})
	return t, statuses
}

func emptyRouteTable() *routeTable {
	return &routeTable{
		ports:   map[listenerKey]*port{},
		pairs:   map[envelope.TLS]*clientPair{},
		byID:    map[string]*route{},
		groups:  map[groupKey]*group{},
		bundles: map[string]*bundle{},
		healths: map[healthKey]*health.Tracker{},
	}
}

// routes adds the listeners and their routes to the table. complete is given each route, with its first listener.
func (b *tableBuilder) routes(complete func(r *route, spec *envelope.Route, first *listener)) {
	listeners := b.listeners()
	for i := range b.Envelope.Routes {
		spec := &b.Envelope.Routes[i]
		first := listeners[spec.Listeners[0]]
		if first == nil {
			continue
		}
		r := b.route(spec)
		complete(r, spec, first)
		for _, name := range spec.Listeners {
			listeners[name].add(spec, r)
		}
	}
}

func keyOf(l envelope.Listener) listenerKey {
	return listenerKey{port: l.Port, plaintext: l.Protocol == envelope.ProtocolHTTP}
}

// listeners adds the http, https and tls ones to the table, and returns them by name.
func (b *tableBuilder) listeners() map[string]*listener {
	claimed := map[string]bool{}
	for _, host := range b.Envelope.ExcludedHosts {
		claimed[host] = true
	}
	hosts := map[string][]string{}
	for _, c := range b.Envelope.Certificates {
		hosts[c.Name] = c.Hosts
	}
	names := newNameRules(b.Envelope)
	byName := map[string]*listener{}
	for _, spec := range b.Envelope.Listeners {
		if !spec.Protocol.IsHTTP() && spec.Protocol != envelope.ProtocolTLS {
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
		if spec.GatewayRules {
			l.names = names
			l.hostname = hostKey(spec.Hostname)
			l.streams = spec.Protocol == envelope.ProtocolTLS
			l.passthrough = spec.Passthrough
		}
		if ca := spec.ClientCA; ca != nil {
			l.clients = newClientAuth(b.tls, b.bundle(ca.CAFile), ca.Optional)
		}
		byName[spec.Name] = l
		b.addToPort(keyOf(spec), l)
	}
	return byName
}

func (b *tableBuilder) addToPort(key listenerKey, l *listener) {
	p := b.next.ports[key]
	if p == nil {
		p = &port{byHostname: map[string]*listener{}, gatewayRules: l.names != nil}
		b.next.ports[key] = p
	}
	p.hasStreams = p.hasStreams || l.streams
	if l.hostname == anyHost {
		p.fallback = l
	} else {
		p.byHostname[l.hostname] = l
	}
}

func (b *tableBuilder) route(spec *envelope.Route) *route {
	r := &route{
		id: spec.ID, target: spec.TargetName(), source: spec.Source,
		path: paths.NewPattern(spec.Match), conditions: newConditions(spec.Match),
		method: spec.Match.Method, hasPath: spec.Match.Path != "", hostless: len(spec.Hosts) == 0,
		rule: access.RuleOf(spec), identityHeaders: spec.IdentityHeaders,
		filters: newFilters(spec.Filters), status: int(spec.Status), retry: spec.Retry,
		attemptTimeout: spec.Timeouts.Attempt.Or(0),
		requestTimeout: spec.Timeouts.Request.Or(0),
		headerTimeout:  spec.Timeouts.BackendRequest.Or(0),
		readTimeout:    spec.Timeouts.Read.Or(0),
		sendTimeout:    spec.Timeouts.Send.Or(0),
	}
	if r.readTimeout > 0 && (r.headerTimeout == 0 || r.readTimeout < r.headerTimeout) {
		r.headerTimeout = r.readTimeout
	}
	if len(spec.Backends) > 0 || b.Streams[spec.ID].Dial != nil {
		r.health = b.health(spec)
	}
	return r
}

func (b *tableBuilder) addBackends(r *route, spec *envelope.Route) {
	if len(spec.Backends) == 0 {
		return
	}
	r.weights = balance.NewWeights(spec.Backends)
	for _, ref := range spec.Backends {
		share := &backend{status: int(ref.Status)}
		if ref.Status == 0 {
			share = b.backend(r, b.backends[ref.Name])
		}
		share.drained = ref.Weight == 0 && len(spec.Backends) > 1
		share.request = newHeaderFilter(ref.RequestHeaders)
		share.response = newHeaderFilter(ref.ResponseHeaders)
		if b.backends[ref.Name].Kubernetes != nil {
			r.kubernetes = true
			share.response = append(share.response, inert...)
		}
		r.backends = append(r.backends, share)
	}
	for _, m := range spec.Filters.Mirrors {
		r.mirrors = append(r.mirrors, mirror{backend: b.backend(r, b.backends[m.Backend]), perMillion: m.PerMillion})
	}
}

func (b *tableBuilder) backend(r *route, spec envelope.Backend) *backend {
	built := &backend{name: spec.Name, http2: spec.HTTP2, affinity: spec.Affinity}
	built.lease = b.next.leases.Of(r.id, spec.Name)
	key := groupKey{target: r.target, address: spec.Address, http2: spec.HTTP2, kubernetes: spec.Kubernetes != nil}
	if spec.Service != nil {
		key.service = *spec.Service
	}
	var config *tls.Config
	if spec.TLS != nil {
		trust := b.trust(spec.TLS)
		built.err = trust.err()
		if built.err != nil {
			return built
		}
		config = trust.config(spec)
		key.serverName = spec.TLS.ServerName
		key.trust = trust.key(spec.TLS)
	}
	if spec.Kubernetes != nil {
		built.authorization, built.err = authorizationOf(spec.Kubernetes, b.Bundles)
		if built.err != nil {
			return built
		}
	}
	built.group = cmp.Or(b.next.groups[key], b.old.groups[key])
	if built.group == nil {
		built.group = newGroup(spec, config, b.opts)
	}
	built.group.authorization.Store(new(built.authorization))
	b.next.groups[key] = built.group
	return built
}

// trust parses each file once, and not again while it stays the same.
func (b *tableBuilder) trust(spec *envelope.BackendTLS) trust {
	t := trust{bundle: systemRoots}
	if !spec.SystemRoots {
		t.bundle = b.bundle(spec.CAFile)
	}
	if spec.Client != nil {
		if b.next.pairs[*spec.Client] == nil {
			b.next.pairs[*spec.Client] = b.old.pairs[*spec.Client].reloaded(*spec.Client, b.Bundles)
		}
		t.client = b.next.pairs[*spec.Client]
	}
	return t
}

func (b *tableBuilder) bundle(path string) *bundle {
	if b.next.bundles[path] == nil {
		b.next.bundles[path] = b.old.bundles[path].reloaded(path, b.Bundles)
	}
	return b.next.bundles[path]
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
