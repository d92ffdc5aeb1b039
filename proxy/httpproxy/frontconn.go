package httpproxy

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/tailmoor/tailmoor/proxy/internal/buffer"
	"github.com/tailmoor/tailmoor/proxy/internal/front"
	"github.com/tailmoor/tailmoor/proxy/internal/netconn"
	"github.com/tailmoor/tailmoor/proxy/internal/upstream"
	"github.com/tailmoor/tailmoor/proxy/quota"
)

// A client that is still uploading has lingerTime to notice its answer, unless it is
// silent for lingerSilence. Many read nothing until they have sent all.
const (
	lingerTime    = 30 * time.Second
	lingerSilence = 2 * time.Second
)

// tailTime is how long a client has to take the end of a response that HTTP/2 counts as sent.
const tailTime = time.Minute

// newFrontConn returns nil if the connection is refused.
func (s *Server) newFrontConn(raw net.Conn, key listenerKey) *frontConn {
	peer := raw.RemoteAddr()
	reset := func() { netconn.Reset(raw) }
	reservation, err := s.opts.Quota.Admit(netconn.AddrPort(peer).Addr(), reset)
	if peer == nil || err != nil || !s.work.Enter() {
		reservation.Release()
		return nil
	}
	c := &frontConn{
		Conn:        raw,
		in:          front.NewReader(raw),
		out:         front.NewWriter(raw),
		reservation: reservation,
		peer:        peer,
		address:     netconn.AddrPort(peer).Addr(),
		listener:    key,
		server:      s,
		cancels:     *rate.NewLimiter(rate.Every(cancelInterval), maxCancels),
	}
	address, _, err := net.SplitHostPort(peer.String())
	if err != nil {
		address = "unknown"
	}
	c.forwardedFor = []string{address}
	if port := s.routes.Load().ports[key]; !key.plaintext && port != nil && port.hasStreams {
		c.hello = []byte{}
	}
	c.ctx, c.cancel = context.WithCancelCause(context.WithValue(context.Background(), frontConnKey{}, c))
	c.unwatch = s.work.OnCut(c.cut)
	c.unwatchRevoke = netconn.OnRevoke(raw, c.cut)
	s.conns.Store(c, nil)
	return c
}

// frontConn is a client's connection, below TLS. It counts as work until closed.
type frontConn struct {
	// Conn is as it was accepted. Reads and writes go through in and out.
	net.Conn
	in  *front.Reader
	out *front.Writer
	// peer is kept, because gVisor forgets it when the connection ends.
	peer         net.Addr
	address      netip.Addr
	forwardedFor []string
	// listener is the one that the client connected to.
	listener      listenerKey
	server        *Server
	unwatch       func()
	unwatchRevoke func() bool
	// ctx is the parent of its requests' contexts, and outlasts a hijack.
	ctx    context.Context
	cancel context.CancelCauseFunc
	open   openRequests
	logins logins
	// reservation is its slot in the server's quota.
	reservation *quota.Reservation
	// cancels counts the requests that the client resets before their answer.
	cancels rate.Limiter
	// linger is set when a request's body was left unread.
	linger atomic.Bool
	closed sync.Once
	// resting is this connection, or TLS above it, while that is between two sessions.
	resting atomic.Pointer[net.Conn]

	// These are set during the handshake. hello is nil unless what is read is being kept.
	serverName string
	hello      []byte
	// handedOver is set once Conn belongs to a tls route.
	handedOver bool
	proof      atomic.Pointer[clientProof]
}

type frontConnKey struct{}

func frontConnOf(ctx context.Context) *frontConn {
	return ctx.Value(frontConnKey{}).(*frontConn)
}

// prepare sets the connection up for a request. Nothing here changes what is sent.
func (c *frontConn) prepare(protoMajor int, hasBody bool) {
	if protoMajor == 2 {
		c.out.WriteBehind()
	} else if !hasBody {
		c.in.DelayRead(upstream.WatchDelay)
	}
}

// scheme is the value of X-Forwarded-Proto.
func (c *frontConn) scheme() []string {
	if c.listener.plaintext {
		return valueHTTP
	}
	return valueHTTPS
}

func (c *frontConn) RemoteAddr() net.Addr { return c.peer }

func (c *frontConn) Read(p []byte) (int, error) {
	if c.hello != nil {
		return c.readHello(p)
	}
	return c.in.Read(p)
}

func (c *frontConn) Write(p []byte) (int, error) {
	if c.handedOver {
		return 0, errHandedOver
	}
	return c.out.Write(p)
}

func (c *frontConn) SetReadDeadline(t time.Time) error { return c.in.SetReadDeadline(t) }

func (c *frontConn) SetWriteDeadline(t time.Time) error {
	// In HTTP/2 only the close of TLS sets one, and its 5 s are meant for the alert alone.
	if !t.IsZero() && c.out.Behind() {
		t = t.Add(tailTime)
	}
	return c.out.SetWriteDeadline(t)
}

func (c *frontConn) SetDeadline(t time.Time) error {
	return errors.Join(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}

// Close lingers if need be. Closing a socket that has unread data resets it,
// which can destroy a response before the client has read it.
func (c *frontConn) Close() (err error) {
	c.closed.Do(func() {
		defer c.server.work.Leave()
		defer c.reservation.Release()
		if c.linger.Load() && netconn.CloseWrite(c.Conn) == nil {
			c.discardUpload()
		}
		if c.listener.plaintext && c.out.Behind() && c.out.SetWriteDeadline(time.Now().Add(tailTime)) == nil {
			_ = c.out.Uncork() // Under TLS, the closing alert sends what HTTP/2 has left behind.
		}
		err = c.Conn.Close()
		c.in.Wake()
		c.out.Wait()
		c.forget()
	})
	return err
}

// cut resets the connection and ends its requests.
func (c *frontConn) cut(cause error) {
	netconn.Reset(c.Conn)
	c.cancel(fmt.Errorf("%w: %w", context.Canceled, cause))
}

// forget ends the server's interest in the connection.
func (c *frontConn) forget() {
	c.unwatch()
	c.unwatchRevoke()
	c.cancel(nil)
	c.server.conns.Delete(c)
}

// discardUpload reads until the client closes, falls silent or has had lingerTime.
func (c *frontConn) discardUpload() {
	buf := buffer.Get()
	defer buf.Release()
	for start := time.Now(); time.Since(start) < lingerTime; {
		if c.SetReadDeadline(time.Now().Add(lingerSilence)) != nil {
			return
		}
		if _, err := c.in.Read(buf.Bytes); err != nil {
			return
		}
	}
}
