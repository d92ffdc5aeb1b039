package proxy

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy/internal/h1"
)

// DialFunc opens a connection, like [net.Dialer.DialContext]. It must return
// when ctx ends. Nil stands for a plain [net.Dialer].
type DialFunc func(ctx context.Context, network, address string) (net.Conn, error)

// Probe connects to a backend and, if it has TLS, verifies it against bundle as
// a request would. It sends no request, and gives up after 10 seconds. The error
// is nil exactly when the outcome is [envelope.ProbeReachable].
func Probe(ctx context.Context, dial DialFunc, backend envelope.Backend, bundle File) (envelope.Probe, error) {
	endpoint, err := newEndpoint(dial, backend, bundle)
	if err != nil {
		return envelope.ProbeTLSFailed, err
	}
	err = endpoint.Check(ctx)
	if _, ok := errors.AsType[*h1.HandshakeError](err); ok {
		return envelope.ProbeTLSFailed, err
	} else if err != nil {
		return envelope.ProbeUnreachable, err
	}
	return envelope.ProbeReachable, nil
}

// newEndpoint fails only over the bundle.
func newEndpoint(dial DialFunc, backend envelope.Backend, bundle File) (h1.Endpoint, error) {
	if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	endpoint := h1.Endpoint{Dial: dial, Address: backend.Address}
	if backend.TLS == nil {
		return endpoint, nil
	}
	roots, err := parseBundle(bundle)
	if err != nil {
		return h1.Endpoint{}, fmt.Errorf("the CA bundle %s is unusable: %w", backend.TLS.CAFile, err)
	}
	// There is no session cache, so each connection is verified in full.
	endpoint.TLS = &tls.Config{
		MinVersion: tls.VersionTLS12,
		RootCAs:    roots,
		ServerName: backend.TLS.ServerName,
		NextProtos: []string{"http/1.1"},
	}
	return endpoint, nil
}

// parseBundle takes a bundle whole or not at all.
func parseBundle(bundle File) (*x509.CertPool, error) {
	blocks, err := bundle.pemBlocks()
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	for i, block := range blocks {
		if block.Type != "CERTIFICATE" {
			return nil, fmt.Errorf("PEM block %d is not a CERTIFICATE", i+1)
		}
		cert, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("PEM block %d: %w", i+1, err)
		}
		roots.AddCert(cert)
	}
	return roots, nil
}
