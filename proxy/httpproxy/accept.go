package httpproxy

import (
	"context"
	"crypto/tls"
	"net"
	"runtime/debug"
	"sync"
	"time"

	"github.com/tailmoor/tailmoor/proxy/internal/netconn"
)

// serve accepts connections, and gives each to net/http once its protocol is known.
func (s *Server) serve(l net.Listener, key listenerKey) error {
	closeListener := sync.OnceFunc(func() { l.Close() })
	if !s.greeting.Enter() {
		closeListener()
		return nil
	}
	defer s.greeting.Leave()
	defer closeListener()
	defer context.AfterFunc(s.accepting, closeListener)()
	for {
		raw, err := netconn.Accept(s.accepting, l)
		switch {
		case err == nil:
			s.begin(raw, key)
		case s.accepting.Err() == nil:
			return err
		default:
			return nil
		}
	}
}

func (s *Server) begin(raw net.Conn, key listenerKey) {
	switch c := s.newFrontConn(raw, key); {
	case c == nil:
		netconn.Reset(raw)
	case key.plaintext:
		s.serveConn(c, newSession(c, c, nil))
	case s.greeting.Enter():
		go s.greet(c)
	default:
		c.Close()
	}
}

// greet makes the handshake, which net/http would do if HTTP/1 did not need a session above TLS.
func (s *Server) greet(c *frontConn) {
	defer s.greeting.Leave()
	defer func() {
		if cause := recover(); cause != nil {
			s.opts.Logger.Error("a handshake panicked", "cause", cause, "detail", string(debug.Stack()))
			c.Close()
		}
	}()
	secured := tls.Server(c, s.tls)
	_ = c.SetDeadline(time.Now().Add(headerTimeout)) // A closed socket shows in the next call.
	// net/http is told of a failure again. It logs it, and answers a client that speaks plain HTTP.
	if secured.HandshakeContext(s.greeting.Context()) != nil || secured.ConnectionState().NegotiatedProtocol == "h2" {
		s.serveConn(c, secured)
		return
	}
	_ = c.SetDeadline(time.Time{})
	s.serveConn(c, newSession(c, secured, nil))
}

// serveConn has net/http serve stream, which is c or lies above it, or closes that after Shutdown.
func (s *Server) serveConn(c *frontConn, stream net.Conn) {
	l := &oneConn{conn: c, stream: stream}
	_ = s.http.Serve(l) // It ends with the second Accept.
	if l.stream != nil {
		stream.Close()
	}
}

// oneConn is a listener for one connection, since net/http takes none in any other way.
type oneConn struct {
	conn *frontConn
	// stream is nil once it is accepted.
	stream net.Conn
}

func (l *oneConn) Accept() (net.Conn, error) {
	stream := l.stream
	if stream == nil {
		return nil, net.ErrClosed
	}
	l.stream = nil
	return stream, nil
}

func (*oneConn) Close() error { return nil }

func (l *oneConn) Addr() net.Addr { return l.conn.LocalAddr() }

// baseContext is the parent of the contexts of a connection's requests.
func baseContext(l net.Listener) context.Context { return l.(*oneConn).conn.ctx }
