package httpproxy

import (
	"cmp"
	"errors"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy"
	"github.com/tailmoor/tailmoor/proxy/access"
	"github.com/tailmoor/tailmoor/proxy/internal/health"
	"github.com/tailmoor/tailmoor/proxy/internal/paths"
)

// RouteKey is where [Server.Update] reports on the bundle of a target's route.
func RouteKey(target string, index int) string {
	return target + "/" + strconv.Itoa(index)
}

// routeTable is one configuration of a Server. It never changes once built.
type routeTable struct {
	byName, byTarget map[string]*site
	// anyName serves every name that the certificate covers.
	anyName *site
	pools   map[poolKey]*pool
	healths map[routeID]*health.Tracker
	// vacated has the ports that had an HTTP target once, and have none now.
	vacated map[uint16]bool
	sets    access.Sets
}

// site is one HTTP target.
type site struct {
	target          string
	port            uint16
	identityHeaders bool
	rule            access.Rule
	// sets are those of the site's own table.
	sets access.Sets

	paths paths.Table
	// routes has an entry for each of paths, and fallback, if any, takes the rest.
	routes   []*route
	fallback *route
}

// route is one backend of a site.
type route struct {
	requestTimeout, headerTimeout time.Duration
	// transport uses pool, or fails every request if that is nil.
	transport http.RoundTripper
	pool      *pool
	health    *health.Tracker
}

// routeID is the same for a route in each table that has it.
type routeID struct {
	// key is the target's name for its fallback, and else a [RouteKey].
	key, path string
}

// poolKey is all that a connection depends on. While it stays the same, the
// connections stay too.
type poolKey struct {
	target, address, serverName, bundleDigest string
	http2                                     bool
}

// tableBuilder makes the table that follows old.
type tableBuilder struct {
	old, next *routeTable
	bundles   map[string]proxy.File
	opts      Options
	statuses  map[string]envelope.FileStatus
}

// newRouteTable builds the table for targets, taking over from old the pools and
// healths that still apply. It also returns the state of each TLS backend's bundle.
func newRouteTable(
	old *routeTable, targets []envelope.Target, sets access.Sets, bundles map[string]proxy.File, opts Options,
) (*routeTable, map[string]envelope.FileStatus) {
	t := &routeTable{
		byName:   map[string]*site{},
		byTarget: map[string]*site{},
		pools:    map[poolKey]*pool{},
		healths:  map[routeID]*health.Tracker{},
	}
	b := tableBuilder{old: old, next: t, bundles: bundles, opts: opts, statuses: map[string]envelope.FileStatus{}}
	t.sets = sets
	t.vacated = map[uint16]bool{}
	maps.Copy(t.vacated, old.vacated)
	for _, s := range old.byTarget {
		t.vacated[s.port] = true
	}
	for _, target := range targets {
		if target.Mode != envelope.ModeHTTP {
			continue
		}
		s := &site{
			target: target.Name, port: target.Port,
			identityHeaders: target.IdentityHeaders,
			rule:            access.RuleOf(target), sets: sets,
			paths: paths.NewTable(target.Routes),
		}
		if !target.RoutesOnly {
			s.fallback = b.route(target, target.Backend, routeID{key: target.Name})
		}
		for i, spec := range target.Routes {
			s.routes = append(
				s.routes,
				b.route(target, spec.Backend, routeID{key: RouteKey(target.Name, i), path: spec.Path}),
			)
		}
		t.add(target, s)
		delete(t.vacated, s.port)
	}
	return t, b.statuses
}

func (b *tableBuilder) route(target envelope.Target, backend envelope.Backend, id routeID) *route {
	r := &route{requestTimeout: target.Timeouts.Request.Or(0), health: b.health(target.Name, id)}
	key, bundle := poolKeyOf(target.Name, backend, b.bundles)
	conns := cmp.Or(b.next.pools[key], b.old.pools[key])
	if conns == nil {
		endpoint, err := newEndpoint(b.opts.Dial, backend, bundle)
		if err != nil {
			r.transport = refusal{err}
			b.statuses[id.key] = envelope.FileStatus{Error: err.Error(), RejectedDigest: key.bundleDigest}
			return r
		}
		conns = newPool(endpoint, backend.HTTP2)
	}
	b.next.pools[key] = conns
	r.pool = conns
	r.headerTimeout = target.Timeouts.BackendRequest.Or(envelope.DefaultBackendRequestTimeout)
	r.transport = conns.transport(r.headerTimeout)
	if backend.TLS != nil {
		b.statuses[id.key] = envelope.FileStatus{Digest: key.bundleDigest}
	}
	return r
}

// health outlasts an update, which then neither repeats a warning nor hides a recovery.
func (b *tableBuilder) health(target string, id routeID) *health.Tracker {
	h := b.old.healths[id]
	if h == nil {
		var attrs []any
		if id.key != target {
			attrs = []any{"route", id.path}
		}
		h = health.New(b.opts.Logger, target, attrs...)
	}
	b.next.healths[id] = h
	return h
}

func poolKeyOf(target string, backend envelope.Backend, bundles map[string]proxy.File) (poolKey, proxy.File) {
	key := poolKey{target: target, address: backend.Address, http2: backend.HTTP2}
	if backend.TLS == nil {
		return key, proxy.File{}
	}
	bundle, ok := bundles[backend.TLS.CAFile]
	if !ok {
		bundle.Err = errors.New("it is missing")
	}
	key.serverName = backend.TLS.ServerName
	key.bundleDigest = bundle.Digest()
	return key, bundle
}

func (t *routeTable) add(target envelope.Target, s *site) {
	t.byTarget[target.Name] = s
	if target.DNSName == "" {
		t.anyName = s
		return
	}
	t.byName[target.DNSName] = s
	for _, alias := range target.DNSAliases {
		t.byName[alias] = s
	}
}

// retire closes the pools that next did not take over.
func (t *routeTable) retire(next *routeTable) {
	for key, pool := range t.pools {
		if next.pools[key] != pool {
			pool.retire()
		}
	}
}

// lookup takes a name from hostName, and returns nil if no target has it.
func (t *routeTable) lookup(name string) *site {
	if name == "" {
		return nil
	}
	if s := t.byName[name]; s != nil {
		return s
	}
	return t.anyName
}

// routeFor takes a path as the client sent it.
func (s *site) routeFor(path string) (*route, error) {
	switch i, err := s.paths.Match(path); {
	case err != nil:
		return nil, err
	case i == paths.None:
		return s.fallback, nil
	default:
		return s.routes[i], nil
	}
}

// hostName reduces a Host or an SNI to a lower-case name without port or
// trailing dot. It is empty if host is malformed.
func hostName(host string) string {
	if !httpguts.ValidHostHeader(host) {
		return ""
	}
	if rest := strings.TrimRight(host, "0123456789"); strings.HasSuffix(rest, ":") {
		host = rest[:len(rest)-1]
	}
	host = strings.TrimSuffix(host, ".")
	if strings.HasSuffix(host, ".") || strings.Contains(host, "*") {
		return ""
	}
	return strings.ToLower(host)
}

// refusal is a transport that sends nothing, as for a backend that cannot be verified.
type refusal struct{ err error }

func (r refusal) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Body != nil {
		req.Body.Close()
	}
	return nil, r.err
}
