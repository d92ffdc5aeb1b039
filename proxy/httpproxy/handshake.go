package httpproxy

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"time"
)

var errNoClientCertificate = errors.New("the listener needs a client certificate, and the connection has none")

func (s *Server) keyPair(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	conn := hello.Conn.(*frontConn)
	return s.routes.Load().ports[conn.listener].listener(conn.serverName).keyPair(conn.serverName)
}

// admit chooses the listener of a handshake, and refuses one for a name that is not
// served. GetCertificate cannot do that alone, because a resumed session never asks it.
func (s *Server) admit(hello *tls.ClientHelloInfo) (*tls.Config, error) {
	conn := hello.Conn.(*frontConn)
	conn.serverName = hostName(hello.ServerName)
	early := conn.hello
	conn.hello = nil
	port := s.routes.Load().ports[conn.listener]
	l := port.listener(conn.serverName)
	if l != nil && l.streams || l == nil && port != nil && port.hasStreams {
		return nil, s.handOver(conn, l, early)
	}
	_, cause := l.keyPair(conn.serverName)
	if cause == nil && l.clients != nil && !l.clients.optional {
		cause = l.clients.bundle.err
	}
	return s.configFor(hello, l, cause), nil
}

// configFor returns nil for the usual configuration. cause, if set, is why the handshake must fail.
func (s *Server) configFor(hello *tls.ClientHelloInfo, l *listener, cause error) *tls.Config {
	switch {
	case cause != nil:
		return s.refuseHandshake(hello, cause)
	case l.clients != nil:
		return l.clients.config
	}
	return nil
}

// refuseHandshake returns a configuration without a certificate, with which the client is told
// "unrecognized name". An error would reach it as "internal error".
func (s *Server) refuseHandshake(hello *tls.ClientHelloInfo, cause error) *tls.Config {
	s.opts.Logger.Debug("refused a handshake", "serverName", hello.ServerName, "error", cause)
	return &tls.Config{MinVersion: tls.VersionTLS12, SessionTicketsDisabled: true}
}

// clientAuth is an [envelope.ClientCA], ready for handshakes.
type clientAuth struct {
	bundle   *bundle
	optional bool
	config   *tls.Config
}

// newClientAuth takes the configuration of the listeners that ask for no certificate.
func newClientAuth(base *tls.Config, b *bundle, optional bool) *clientAuth {
	config := &tls.Config{
		MinVersion: tls.VersionTLS12, NextProtos: base.NextProtos, GetCertificate: base.GetCertificate,
		ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: b.roots,
		// A session may come from another listener, or from before the bundle changed.
		SessionTicketsDisabled: true,
	}
	if optional {
		config.ClientAuth = tls.RequestClientCert
	}
	return &clientAuth{bundle: b, optional: optional, config: config}
}

// clientProof says by which bundle, and until when, a connection's certificate is verified.
type clientProof struct {
	bundle *bundle
	until  time.Time
}

// checkClient holds a connection to what its listener asks now, which may be more than at its handshake.
func (x *exchange) checkClient(l *listener, now time.Time) error {
	if l == nil || l.clients == nil || l.clients.optional {
		return nil
	}
	b := l.clients.bundle
	if proof := x.conn.proof.Load(); proof != nil && proof.bundle == b && now.Before(proof.until) {
		return nil
	}
	if b.err != nil {
		return b.err
	}
	if x.in.TLS == nil || len(x.in.TLS.PeerCertificates) == 0 {
		return errNoClientCertificate
	}
	chain, err := verifyChain(x.in.TLS.PeerCertificates, b.roots, x509.ExtKeyUsageClientAuth)
	if err != nil {
		return fmt.Errorf("the client's certificate: %w", err)
	}
	proof := &clientProof{bundle: b, until: chain[0].NotAfter}
	for _, cert := range chain[1:] {
		if cert.NotAfter.Before(proof.until) {
			proof.until = cert.NotAfter
		}
	}
	x.conn.proof.Store(proof)
	return nil
}
