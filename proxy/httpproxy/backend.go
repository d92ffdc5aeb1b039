package httpproxy

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy"
	"github.com/tailmoor/tailmoor/proxy/balance"
	"github.com/tailmoor/tailmoor/proxy/internal/h1"
	"github.com/tailmoor/tailmoor/proxy/internal/h2"
	"github.com/tailmoor/tailmoor/proxy/internal/upstream"
)

// Probe connects to a backend and, if it has TLS, verifies it with its files as
// a request would. An HTTP/2 backend must also answer in that protocol, and an
// API server needs a token. Probe sends no request, and gives up after 10 seconds.
// The error is nil exactly when the outcome is [envelope.ProbeReachable].
func Probe(
	ctx context.Context,
	dial proxy.DialFunc,
	backend envelope.Backend,
	files map[string]proxy.File,
) (envelope.Probe, error) {
	if backend.Kubernetes != nil {
		if _, err := authorizationOf(backend.Kubernetes, files); err != nil {
			return envelope.ProbeUnreachable, err
		}
	}
	endpoint := upstream.Plain(dial, backend.Address)
	if backend.TLS != nil {
		trust := newTrust(backend.TLS, files)
		if err := trust.err(); err != nil {
			return envelope.ProbeTLSFailed, err
		}
		endpoint.TLS = trust.config(backend)
	}
	check := h1.Check
	if backend.HTTP2 {
		check = h2.Check
	}
	err := check(ctx, endpoint)
	if _, ok := errors.AsType[*upstream.HandshakeError](err); ok {
		return envelope.ProbeTLSFailed, err
	} else if err != nil {
		return envelope.ProbeUnreachable, err
	}
	return envelope.ProbeReachable, nil
}

// addressLife is how long a connection to a Service's address takes new requests. Each
// new connection is balanced anew, and goes to a Pod that the Service has now.
const addressLife = 2 * time.Second

var errNeedsTLS = errors.New("the backend has been given TLS since the request began")

type member = balance.Member[*pool]

// group is the endpoints of a backend.
type group struct {
	*balance.Group[*pool]
	// needsTLS is set when a group with TLS takes its place. A request that is still
	// connecting must then not be sent in plaintext.
	needsTLS atomic.Bool
	// mirrored counts the copies of requests that are under way to it.
	mirrored atomic.Int32
	// authorization has the newest token for a Kubernetes backend.
	authorization atomic.Pointer[[]string]
}

// backend is one of a route's backends or mirrors.
type backend struct {
	name     string
	http2    bool
	affinity *envelope.Affinity
	// drained is set if its weight gives it no requests.
	drained bool
	// group is nil if err says why the backend cannot be verified, or status answers in its place.
	group             *group
	err               error
	status            int
	request, response headerFilter
	// authorization is the header for a Kubernetes backend.
	authorization []string
	// lease is nil unless the backend is revocable.
	lease context.Context
}

// newGroup takes a nil config for a backend without TLS.
func newGroup(spec envelope.Backend, config *tls.Config, opts Options) *group {
	g := new(group)
	g.Group = balance.NewGroup(spec, opts.Endpoints, func(at balance.Endpoint) *pool {
		endpoint := upstream.Endpoint{Dial: g.guard(at.Dialer(opts.Dial)), Address: at.Address, TLS: config}
		if spec.Service != nil && at.Key == "" {
			endpoint.MaxAge = addressLife
		}
		if spec.Kubernetes != nil {
			return g.newKubernetesPool(endpoint)
		}
		return newPool(endpoint, spec.HTTP2)
	})
	return g
}

// guard returns dial, which fails once the group needs TLS.
func (g *group) guard(dial proxy.DialFunc) proxy.DialFunc {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err == nil && g.needsTLS.Load() {
			conn.Close()
			return nil, errNeedsTLS
		}
		return conn, err
	}
}

// pool is the connections to one endpoint, in either protocol.
type pool struct {
	endpoint upstream.Endpoint
	// One of these is set, or both if upgrades go to an HTTP/2 backend in HTTP/1.1.
	http1 *h1.Pool
	http2 *h2.Pool
	// life ends when the pool is retired.
	life context.Context
	end  context.CancelFunc
}

func newPool(endpoint upstream.Endpoint, http2 bool) *pool {
	p := &pool{endpoint: endpoint}
	p.life, p.end = context.WithCancel(context.Background())
	if http2 {
		p.http2 = h2.NewPool(endpoint)
	} else {
		p.http1 = h1.NewPool(endpoint)
	}
	return p
}

func (p *pool) roundTrip(req *http.Request, headerTimeout time.Duration) (*http.Response, error) {
	if p.http2 != nil && (p.http1 == nil || req.Header["Upgrade"] == nil) {
		return h2.Transport{Pool: p.http2, HeaderTimeout: headerTimeout}.RoundTrip(req)
	}
	return h1.Transport{Pool: p.http1, HeaderTimeout: headerTimeout}.RoundTrip(req)
}

// Retire closes the idle connections now, and each busy one when its response ends.
func (p *pool) Retire() {
	p.end()
	if p.http2 != nil {
		p.http2.Retire()
	}
	if p.http1 != nil {
		p.http1.Retire()
	}
}

// dedicated returns a new pool to the same endpoint, for one client connection alone.
func (p *pool) dedicated() *pool {
	endpoint := p.endpoint
	endpoint.Dedicated = true
	endpoint.MaxAge = 0
	return newPool(endpoint, p.http2 != nil)
}
