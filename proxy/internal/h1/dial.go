package h1

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"time"
)

// connectTimeout bounds the TCP connection and the TLS handshake together.
const connectTimeout = 10 * time.Second

// Endpoint says how to reach one backend.
type Endpoint struct {
	Dial    func(ctx context.Context, network, address string) (net.Conn, error)
	Address string
	// TLS is nil for a plaintext backend.
	TLS *tls.Config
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

// Check connects as a request would, and hangs up without sending one.
func (e Endpoint) Check(ctx context.Context) error {
	c, err := e.connect(ctx)
	if err != nil {
		return err
	}
	c.close()
	return nil
}

func (e Endpoint) connect(ctx context.Context) (*conn, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	raw, err := e.Dial(ctx, "tcp", e.Address)
	if err != nil {
		return nil, fmt.Errorf("connect to the backend: %w", err)
	}
	sock := newSocket(raw)
	if e.TLS == nil {
		return newConn(sock, sock), nil
	}
	secured := tls.Client(sock, e.TLS)
	if err := secured.HandshakeContext(ctx); err != nil {
		raw.Close()
		return nil, &HandshakeError{ServerName: e.TLS.ServerName, Err: err}
	}
	c := newConn(sock, secured)
	c.trustedUntil = lastValid(secured.ConnectionState())
	return c, nil
}

// lastValid returns when the longest-lived of the verified chains expires.
func lastValid(state tls.ConnectionState) time.Time {
	var last time.Time
	for _, chain := range state.VerifiedChains {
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
