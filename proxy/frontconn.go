package proxy

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// lingerTime is how long a client that is still uploading has to notice its answer.
const lingerTime = 2 * time.Second

// frontListener hands net/http TLS connections over frontConns.
type frontListener struct {
	net.Listener
	config *tls.Config
	work   *workGroup
}

func (l frontListener) Accept() (net.Conn, error) {
	for {
		raw, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		peer := raw.RemoteAddr()
		if peer == nil || !l.work.enter() {
			reset(raw)
			continue
		}
		c := &frontConn{Conn: raw, peer: peer, work: l.work}
		address, _, err := net.SplitHostPort(peer.String())
		if err != nil {
			address = "unknown"
		}
		c.forwardedFor = []string{address}
		c.unwatch = context.AfterFunc(l.work.ctx, func() { reset(raw) })
		return tls.Server(c, l.config), nil
	}
}

// frontConn is a client's connection, below TLS. It counts as work until closed.
type frontConn struct {
	net.Conn
	// peer is kept, because gVisor forgets it when the connection ends.
	peer         net.Addr
	forwardedFor []string
	work         *workGroup
	unwatch      func() bool
	// linger is set when a request's body was left unread.
	linger atomic.Bool
	closed sync.Once
}

type frontConnKey struct{}

func withFrontConn(ctx context.Context, c net.Conn) context.Context {
	return context.WithValue(ctx, frontConnKey{}, c.(*tls.Conn).NetConn())
}

func frontConnOf(ctx context.Context) *frontConn {
	return ctx.Value(frontConnKey{}).(*frontConn)
}

func (c *frontConn) RemoteAddr() net.Addr { return c.peer }

// Close lingers if need be. Closing a socket that has unread data resets it,
// which can destroy a response before the client has read it.
func (c *frontConn) Close() (err error) {
	c.closed.Do(func() {
		defer c.work.leave()
		if c.linger.Load() && closeWrite(c.Conn) == nil && c.SetReadDeadline(time.Now().Add(lingerTime)) == nil {
			_, _ = io.Copy(io.Discard, c.Conn) // However it ends, the wait is over.
		}
		c.unwatch()
		err = c.Conn.Close()
	})
	return err
}
