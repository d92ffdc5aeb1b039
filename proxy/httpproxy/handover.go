package httpproxy

import (
	"crypto/tls"
	"errors"
	"time"

	"github.com/tailmoor/tailmoor/proxy/internal/netconn"
	"github.com/tailmoor/tailmoor/proxy/tcpproxy"
)

// maxHelloBytes bounds what is kept of a connection until its SNI is known.
const maxHelloBytes = 64 << 10

var (
	errHelloTooLarge = errors.New("the TLS hello is too large")
	errHandedOver    = errors.New("the connection has gone to a tls route")
)

// readHello is Read on a port with a tls listener, until crypto/tls has parsed the hello.
// It keeps a copy, with which the handshake can begin anew elsewhere.
func (c *frontConn) readHello(p []byte) (int, error) {
	room := maxHelloBytes - len(c.hello)
	if room == 0 {
		return 0, errHelloTooLarge
	}
	n, err := c.in.Read(p[:min(len(p), room)])
	c.hello = append(c.hello, p[:n]...)
	return n, err
}

// handOver takes a connection away from its handshake, and forwards it by its SNI or resets it.
// l may be nil. The result is the error that ends that handshake.
func (s *Server) handOver(c *frontConn, l *listener, hello []byte) error {
	from := tcpproxy.Handover{Conn: c.Conn, Early: hello}
	site := l.site(c.serverName)
	// There is no copy of the hello if the port got its first tls listener after the connection began.
	if site == nil || hello == nil || site.routes[0].stream.Dial == nil {
		netconn.Reset(c.Conn)
		return errUnknownHost
	}
	if !l.passthrough {
		pair, err := l.keyPair(c.serverName)
		if err != nil {
			netconn.Reset(c.Conn)
			return err
		}
		from.TLS = &tls.Config{
			MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{*pair}, SessionTicketsDisabled: true,
		}
	}
	route := site.routes[0]
	dest := route.stream
	dest.Gate = dest.Gate.On(c.listener.port).For(c.serverName)
	// This takes the place of Close, unless that has come first.
	c.closed.Do(func() {
		c.handedOver = true
		c.forget()
		c.reservation.Release()             // The forwarder takes its own.
		_ = c.Conn.SetDeadline(time.Time{}) // A closed socket shows in the next read.
		go func() {
			defer s.work.Leave()
			opts := tcpproxy.Options{Observe: s.opts.ObserveConn, Quota: s.opts.Quota}
			from.Forward(s.work, dest, route.health, opts)
		}()
	})
	return errHandedOver
}
