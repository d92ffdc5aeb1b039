package proxy

import (
	"errors"
	"net/http"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy/internal/h1"
)

// routeTable is one configuration of an HTTPServer. It never changes once built.
type routeTable struct {
	byName map[string]*route
	// anyName serves every name that the certificate covers.
	anyName *route
	pools   map[poolKey]*h1.Pool
}

// route is one HTTP target.
type route struct {
	target         string
	requestTimeout time.Duration
	transport      http.RoundTripper
	health         *health
}

// poolKey is all that a connection depends on. While it stays the same, the
// connections stay too.
type poolKey struct {
	target, address, serverName, bundleDigest string
}

// newRouteTable builds the table for targets, taking over from old the pools
// that still apply. It also returns the state of each TLS target's bundle.
func newRouteTable(old *routeTable, targets []envelope.Target, bundles map[string]File, opts HTTPOptions) (*routeTable, map[string]envelope.FileStatus) {
	t := &routeTable{byName: map[string]*route{}, pools: map[poolKey]*h1.Pool{}}
	statuses := map[string]envelope.FileStatus{}
	for _, target := range targets {
		if target.Mode != envelope.ModeHTTP {
			continue
		}
		r := &route{
			target:         target.Name,
			requestTimeout: target.Timeouts.Request.Or(0),
			health:         newHealth(opts.Logger, target.Name),
		}
		key, bundle := poolKeyOf(target, bundles)
		if pool, err := old.poolFor(key, opts.Dial, target.Backend, bundle); err != nil {
			r.transport = refusal{err}
			statuses[target.Name] = envelope.FileStatus{Error: err.Error(), RejectedDigest: key.bundleDigest}
		} else {
			t.pools[key] = pool
			timeout := target.Timeouts.BackendRequest.Or(envelope.DefaultBackendRequestTimeout)
			r.transport = &h1.Transport{Pool: pool, HeaderTimeout: timeout}
			if target.Backend.TLS != nil {
				statuses[target.Name] = envelope.FileStatus{Digest: key.bundleDigest}
			}
		}
		t.add(target, r)
	}
	return t, statuses
}

func poolKeyOf(target envelope.Target, bundles map[string]File) (poolKey, File) {
	key := poolKey{target: target.Name, address: target.Backend.Address}
	if target.Backend.TLS == nil {
		return key, File{}
	}
	bundle, ok := bundles[target.Backend.TLS.CAFile]
	if !ok {
		bundle.Err = errors.New("it is missing")
	}
	key.serverName, key.bundleDigest = target.Backend.TLS.ServerName, bundle.digest()
	return key, bundle
}

func (t *routeTable) poolFor(key poolKey, dial DialFunc, backend envelope.Backend, bundle File) (*h1.Pool, error) {
	if pool := t.pools[key]; pool != nil {
		return pool, nil
	}
	endpoint, err := newEndpoint(dial, backend, bundle)
	if err != nil {
		return nil, err
	}
	return h1.NewPool(endpoint), nil
}

func (t *routeTable) add(target envelope.Target, r *route) {
	if target.DNSName == "" {
		t.anyName = r
		return
	}
	t.byName[target.DNSName] = r
	for _, alias := range target.DNSAliases {
		t.byName[alias] = r
	}
}

// retire closes the pools that next did not take over.
func (t *routeTable) retire(next *routeTable) {
	for key, pool := range t.pools {
		if next.pools[key] != pool {
			pool.Retire()
		}
	}
}

// lookup takes a name from hostName, and returns nil if no target has it.
func (t *routeTable) lookup(name string) *route {
	if name == "" {
		return nil
	}
	if r := t.byName[name]; r != nil {
		return r
	}
	return t.anyName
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

// refusal is the transport of a target whose backend cannot be verified.
type refusal struct{ err error }

func (r refusal) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Body != nil {
		req.Body.Close()
	}
	return nil, r.err
}
