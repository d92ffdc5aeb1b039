package httpproxy

import (
	"crypto/tls"
	"net"
	"sync"
	"time"

	"github.com/tailmoor/tailmoor/proxy/internal/netconn"
)

const (
	// restAfter is how long net/http keeps an HTTP/1 connection that has no request.
	restAfter = time.Second
	// Beyond manySessions, a connection rests after briefWait. Thousands that each wake for one
	// request would otherwise all take the memory of a session at once.
	manySessions = 512
	briefWait    = 10 * time.Millisecond
	// wholeBuffer is the size of net/http's read while it holds no part of a request.
	wholeBuffer = 4 << 10
)

// session is one stretch of time in which net/http serves a connection in HTTP/1.
//
// net/http waits for the next request with two buffers and the stack that earlier ones have grown,
// which is most of what an idle connection takes. So a session tells it early that the idle timeout
// is over, and survives its Close. The client notices nothing, and its next byte begins a new session.
type session struct {
	// Conn is the front connection, or TLS above it.
	net.Conn
	front *frontConn
	// early is what was read before the session began.
	early  []byte
	closed sync.Once

	mu sync.Mutex
	// idleUntil is zero unless net/http waits between two requests.
	idleUntil time.Time
	resting   bool
}

// securedSession is how net/http knows that a request came over TLS.
type securedSession struct{ *session }

func (s securedSession) ConnectionState() tls.ConnectionState {
	return s.Conn.(*tls.Conn).ConnectionState()
}

func newSession(front *frontConn, stream net.Conn, early []byte) net.Conn {
	s := &session{Conn: stream, front: front, early: early}
	front.server.sessions.Add(1)
	if front.listener.plaintext {
		return s
	}
	return securedSession{s}
}

// SetReadDeadline knows the idle timeout by its length. No other is nearly as long.
func (s *session) SetReadDeadline(t time.Time) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.idleUntil = time.Time{}
	if !t.IsZero() && time.Until(t) > clientIdleTimeout/2 {
		s.idleUntil = t
		wait := restAfter
		if s.front.server.sessions.Load() > manySessions {
			wait = briefWait
		}
		t = t.Add(wait - clientIdleTimeout)
	}
	return s.Conn.SetReadDeadline(t)
}

func (s *session) Read(p []byte) (int, error) {
	if len(s.early) > 0 {
		n := copy(p, s.early)
		s.early = s.early[n:]
		return n, nil
	}
	n, err := s.Conn.Read(p)
	if n == 0 && netconn.IsDeadline(err) && s.waitsOn(len(p) != wholeBuffer) {
		return s.Conn.Read(p)
	}
	return n, err
}

// waitsOn is told of a read that has timed out. If that was the early end of the idle timeout, the
// session rests, unless a request has begun. Then it restores the whole timeout and returns true.
func (s *session) waitsOn(begun bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.idleUntil.IsZero() {
		return false
	}
	s.resting = !begun
	return s.Conn.SetReadDeadline(s.idleUntil) == nil && begun
}

// leave ends a session whose connection was hijacked, and returns that.
func (s *session) leave() net.Conn {
	s.closed.Do(func() { s.front.server.sessions.Add(-1) })
	return s.Conn
}

// CloseWrite ends TLS, if there is any.
func (s *session) CloseWrite() error { return netconn.CloseWrite(s.Conn) }

func (s *session) Close() (err error) {
	s.closed.Do(func() {
		s.front.server.sessions.Add(-1)
		s.mu.Lock()
		resting, until := s.resting, s.idleUntil
		s.mu.Unlock()
		if resting {
			s.front.rest(s.Conn, until)
		} else {
			err = s.Conn.Close()
		}
	})
	return err
}

// rest serves stream again when its next request begins, unless endRest comes first, as it does at that time.
func (c *frontConn) rest(stream net.Conn, until time.Time) {
	netconn.ReleaseBuffers(stream)
	c.resting.Store(&stream)
	if c.server.accepting.Err() != nil {
		c.endRest() // Shutdown may have looked already.
		return
	}
	timeout := time.AfterFunc(time.Until(until), c.endRest)
	netconn.WhenReadable(c.Conn, func() {
		defer timeout.Stop()
		if first := firstByte(stream); first == nil {
			c.endRest()
		} else if c.resting.Swap(nil) != nil {
			c.server.serveConn(c, newSession(c, stream, first))
		}
	})
}

// firstByte returns that of the next request, or nil if the stream ends. It passes over the empty line
// that some clients send after a body, which net/http expects only within one session.
func firstByte(stream net.Conn) []byte {
	first := make([]byte, 1)
	for {
		// An error that comes with a byte comes again.
		if n, _ := stream.Read(first); n == 0 {
			return nil
		}
		if first[0] != '\r' && first[0] != '\n' {
			return first
		}
	}
}

// endRest closes the connection if it is between two sessions.
func (c *frontConn) endRest() {
	if stream := c.resting.Swap(nil); stream != nil {
		(*stream).Close()
	}
}
