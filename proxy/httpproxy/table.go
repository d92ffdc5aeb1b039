package httpproxy

import (
	"crypto/tls"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy/access"
	"github.com/tailmoor/tailmoor/proxy/internal/health"
)

// routeTable is one configuration of a Server. It never changes once built.
type routeTable struct {
	// generation tells it from the server's other tables.
	generation uint64
	ports      map[listenerKey]*port
	byID       map[string]*route
	sets       access.Sets
	subjects   access.Subjects

	// The next table takes over what still applies of these.
	groups  map[groupKey]*group
	bundles map[string]*bundle
	pairs   map[envelope.TLS]*clientPair
	healths map[healthKey]*health.Tracker
	leases  access.Leases
}

type listenerKey struct {
	port      uint16
	plaintext bool
}

// listener has the routes and certificates of an [envelope.Listener]. Its maps go by [hostKey].
type listener struct {
	sites map[string]*site
	// claimed is shared by all listeners. It has the hosts that some route names,
	// and those that are excluded.
	claimed map[string]bool

	certificates []*Certificate
	listed       map[string]*Certificate

	// names is nil unless the listener has Gateway rules, which the fields below need.
	names *nameRules
	// hostname is the key of the routes that have no hosts.
	hostname string
	// streams is set for the protocol tls.
	streams, passthrough bool
	// clients is nil unless clients are asked for a certificate.
	clients *clientAuth
}

// anyHost is the key of the routes that have no hosts.
const anyHost = ""

// hostKey turns *.example.com into .example.com, which a lookup can cut out of a
// name without making a copy.
func hostKey(host string) string { return strings.TrimPrefix(host, "*") }

// wildcardKey returns the key of the wildcard that covers name, if one can.
func wildcardKey(name string) (string, bool) {
	dot := strings.IndexByte(name, '.')
	notInLabel := func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') && r != '-' && r != '_' }
	if dot <= 0 || strings.ContainsFunc(name[:dot], notInLabel) {
		return "", false
	}
	return name[dot:], true
}

// site takes a name from hostName, and returns nil if no route serves it. l may be nil.
func (l *listener) site(name string) *site {
	if l != nil && l.names != nil {
		return l.gatewaySite(name)
	}
	if l == nil || name == "" {
		return nil
	}
	if s := l.sites[name]; s != nil || l.claimed[name] {
		return s
	}
	if key, ok := wildcardKey(name); ok && l.claimed[key] {
		return l.sites[key]
	}
	return l.sites[anyHost]
}

// certificate returns the one that covers name, or nil. A host whose own
// certificate is unusable does not get another's.
func (l *listener) certificate(name string) *Certificate {
	own := l.listed[name]
	if own == nil {
		if key, ok := wildcardKey(name); ok {
			own = l.listed[key]
		}
	}
	if own != nil {
		if own.Covers(name) {
			return own
		}
		return nil
	}
	for _, c := range l.certificates {
		if c.Covers(name) {
			return c
		}
	}
	return nil
}

// keyPair returns what to present in a handshake for name. l may be nil.
func (l *listener) keyPair(name string) (*tls.Certificate, error) {
	if l != nil && l.names != nil {
		return l.gatewayKeyPair(name)
	}
	if l.site(name) == nil {
		return nil, errUnknownHost
	}
	c := l.certificate(name)
	if c == nil {
		return nil, errNotCovered
	}
	return c.current(name)
}

// current returns the route that has r's ID now, if that has backends.
func (t *routeTable) current(r *route) *route {
	if next := t.byID[r.id]; next != nil && next != r && len(next.backends) > 0 {
		return next
	}
	return nil
}

// retire closes the groups that next did not take over.
func (t *routeTable) retire(next *routeTable) {
	t.leases.End(next.leases)
	secured := map[string]bool{}
	for key := range next.groups {
		secured[key.place()] = secured[key.place()] || key.serverName != ""
	}
	for key, g := range t.groups {
		if next.groups[key] != g {
			g.needsTLS.Store(key.serverName == "" && secured[key.place()])
			g.Close()
		}
	}
}

func (l *listener) add(spec *envelope.Route, r *route) {
	hosts := spec.Hosts
	if len(hosts) == 0 {
		hosts = []string{l.hostname}
	}
	for _, host := range hosts {
		key := hostKey(host)
		if l.sites[key] == nil {
			l.sites[key] = new(site)
		}
		l.sites[key].add(r)
		if l.names == nil {
			l.claimed[key] = true
		}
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
	if strings.HasPrefix(host, ".") || strings.HasSuffix(host, ".") || strings.Contains(host, "*") {
		return ""
	}
	return strings.ToLower(host)
}
