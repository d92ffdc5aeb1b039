package upstream

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"slices"
	"time"
)

// ConnectTimeout bounds the TCP connection and the handshakes together.
const ConnectTimeout = 10 * time.Second

// Endpoint says how to reach one backend.
type Endpoint struct {
	Dial    func(ctx context.Context, network, address string) (net.Conn, error)
	Address string
	// TLS is nil for a plaintext backend.
	TLS *tls.Config
	// Dedicated is set if the connections serve one client connection alone. They may
	// hold its login, so they are kept however long they rest.
	Dedicated bool
	// Lasting is for an HTTP/2 backend that announces the end of each connection, and answers pings. A
	// connection may then carry any request, however long it has rested.
	Lasting bool
	// MaxAge, if set, is how long a connection takes new requests.
	MaxAge time.Duration
}

// HandshakeError means that a backend took the connection but did not prove itself.
type HandshakeError struct {
	ServerName string
	Err        error
}

func (e *HandshakeError) Error() string {
	return fmt.Sprintf("the backend did not prove to be %s: %v", e.ServerName, e.Err)
}

func (e *HandshakeError) Unwrap() error { return e.Err }

// Open makes the TCP connection.
func (e Endpoint) Open(ctx context.Context) (net.Conn, error) {
	raw, err := e.Dial(ctx, "tcp", e.Address)
	if err != nil {
		return nil, fmt.Errorf("connect to the backend: %w", err)
	}
	return raw, nil
}

// Secure verifies the backend at the other end of raw, and closes raw if that
// fails. Without TLS it returns raw. It also returns when the connection must stop
// taking requests, because of MaxAge or the backend's chain, or else the zero time.
func (e Endpoint) Secure(ctx context.Context, raw net.Conn) (net.Conn, time.Time, error) {
	var until time.Time
	if e.MaxAge > 0 {
		until = time.Now().Add(e.MaxAge)
	}
	if e.TLS == nil {
		return raw, until, nil
	}
	secured := tls.Client(raw, e.TLS)
	if err := secured.HandshakeContext(ctx); err != nil {
		raw.Close()
		return nil, time.Time{}, &HandshakeError{ServerName: e.TLS.ServerName, Err: err}
	}
	if expiry := lastValid(secured.ConnectionState()); until.IsZero() || expiry.Before(until) {
		until = expiry
	}
	return secured, until, nil
}

// lastValid returns when the longest-lived of the verified chains expires.
func lastValid(state tls.ConnectionState) time.Time {
	chains := state.VerifiedChains
	if len(chains) == 0 {
		// A VerifyConnection has done the work, and can have used no certificate that has expired.
		expired := func(cert *x509.Certificate) bool { return time.Now().After(cert.NotAfter) }
		issuers := slices.DeleteFunc(slices.Clone(state.PeerCertificates[1:]), expired)
		chains = [][]*x509.Certificate{slices.Concat(state.PeerCertificates[:1], issuers)}
	}
	var last time.Time
	for _, chain := range chains {
		end := chain[0].NotAfter
		for _, cert := range chain[1:] {
			if cert.NotAfter.Before(end) {
				end = cert.NotAfter
			}
		}
		if end.After(last) {
			last = end
		}
	}
	return last
}

// Plain returns an endpoint without TLS. A nil dial stands for a [net.Dialer].
func Plain(dial func(ctx context.Context, network, address string) (net.Conn, error), address string) Endpoint {
	if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	return Endpoint{Dial: dial, Address: address}
}
