package httpproxy

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"time"

	"golang.org/x/net/http2"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/envelope/pemfile"
	"github.com/tailmoor/tailmoor/proxy"
	"github.com/tailmoor/tailmoor/proxy/internal/h1"
	"github.com/tailmoor/tailmoor/proxy/internal/h2"
	"github.com/tailmoor/tailmoor/proxy/internal/upstream"
)

// Probe connects to a backend and, if it has TLS, verifies it against bundle as
// a request would. An HTTP/2 backend must also answer in that protocol. Probe
// sends no request, and gives up after 10 seconds. The error is nil exactly when
// the outcome is [envelope.ProbeReachable].
func Probe(
	ctx context.Context,
	dial proxy.DialFunc,
	backend envelope.Backend,
	bundle proxy.File,
) (envelope.Probe, error) {
	endpoint, err := newEndpoint(dial, backend, bundle)
	if err != nil {
		return envelope.ProbeTLSFailed, err
	}
	check := h1.Check
	if backend.HTTP2 {
		check = h2.Check
	}
	err = check(ctx, endpoint)
	if _, ok := errors.AsType[*upstream.HandshakeError](err); ok {
		return envelope.ProbeTLSFailed, err
	} else if err != nil {
		return envelope.ProbeUnreachable, err
	}
	return envelope.ProbeReachable, nil
}

// pool is the connections to one backend, in either protocol.
type pool struct {
	endpoint  upstream.Endpoint
	http2     bool
	transport func(headerTimeout time.Duration) http.RoundTripper
	// life ends when the pool is retired.
	life   context.Context
	retire func()
}

func newPool(endpoint upstream.Endpoint, http2 bool) *pool {
	life, end := context.WithCancel(context.Background())
	p := &pool{endpoint: endpoint, http2: http2, life: life}
	var closeConns func()
	if http2 {
		conns := h2.NewPool(endpoint)
		closeConns = conns.Retire
		p.transport = func(timeout time.Duration) http.RoundTripper {
			return &h2.Transport{Pool: conns, HeaderTimeout: timeout}
		}
	} else {
		conns := h1.NewPool(endpoint)
		closeConns = conns.Retire
		p.transport = func(timeout time.Duration) http.RoundTripper {
			return &h1.Transport{Pool: conns, HeaderTimeout: timeout}
		}
	}
	p.retire = func() {
		end()
		closeConns()
	}
	return p
}

// dedicated returns a new pool to the same backend, for one client connection alone.
func (p *pool) dedicated() *pool {
	endpoint := p.endpoint
	endpoint.Dedicated = true
	return newPool(endpoint, p.http2)
}

// newEndpoint fails only over the bundle.
func newEndpoint(dial proxy.DialFunc, backend envelope.Backend, bundle proxy.File) (upstream.Endpoint, error) {
	endpoint := upstream.Plain(dial, backend.Address)
	if backend.TLS == nil {
		return endpoint, nil
	}
	roots, err := parseBundle(bundle)
	if err != nil {
		return upstream.Endpoint{}, fmt.Errorf("the CA bundle %s is unusable: %w", backend.TLS.CAFile, err)
	}
	// There is no session cache, so each connection is verified in full.
	endpoint.TLS = &tls.Config{
		MinVersion: tls.VersionTLS12,
		RootCAs:    roots,
		ServerName: backend.TLS.ServerName,
		NextProtos: []string{"http/1.1"},
	}
	if backend.HTTP2 {
		endpoint.TLS.NextProtos = []string{http2.NextProtoTLS}
	}
	return endpoint, nil
}

func parseBundle(bundle proxy.File) (*x509.CertPool, error) {
	if bundle.Err != nil {
		return nil, bundle.Err
	}
	return pemfile.Bundle(bundle.Content)
}
