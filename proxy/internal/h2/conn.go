package h2

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/http2"

	"github.com/tailmoor/tailmoor/proxy/internal/netconn"
	"github.com/tailmoor/tailmoor/proxy/internal/upstream"
)

const (
	// streamWindow is how much of a response may wait for a slow client.
	streamWindow = 1 << 20
	// stallTimeout ends a connection that takes no byte. Flow control is how a
	// live backend holds a stream back, so one that stops reading is gone.
	stallTimeout = 30 * time.Second
	// pingAfter is the silence after which a lasting connection is tested.
	pingAfter = 10 * time.Second
	// retiredBit is set in conn.users once no new request is let in.
	retiredBit = 1 << 62
)

var errNoALPN = errors.New("it does not offer HTTP/2 (ALPN h2)")

// These make connections. A dedicated one has no idle timeout.
var (
	sharedSettings    = sync.OnceValues(func() (*http2.Transport, error) { return newSettings(upstream.IdleTimeout) })
	dedicatedSettings = sync.OnceValues(func() (*http2.Transport, error) { return newSettings(0) })
	lastingSettings   = sync.OnceValues(func() (*http2.Transport, error) {
		t, err := newSettings(upstream.IdleTimeout)
		if err == nil {
			t.ReadIdleTimeout = pingAfter
		}
		return t, err
	})
)

// newSettings asks for no keepalive pings, for which gRPC servers hang up.
func newSettings(idleTimeout time.Duration) (*http2.Transport, error) {
	t, err := http2.ConfigureTransports(
		&http.Transport{HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: streamWindow}},
	)
	if err != nil {
		return nil, err
	}
	t.DisableCompression = true
	t.MaxHeaderListSize = upstream.MaxHeadSize
	t.IdleConnTimeout = idleTimeout
	t.WriteByteTimeout = stallTimeout
	return t, nil
}

// conn is one connection to a backend, shared by many requests.
type conn struct {
	client *http2.ClientConn
	sock   *socket
	// trustedUntil is when it stops taking requests, or zero.
	trustedUntil time.Time
	opened       time.Time
	// answered is the time from opened to the start of the last response.
	answered atomic.Int64
	users    atomic.Int64
}

// socket is the connection below TLS. It tells whether the library has closed it.
type socket struct {
	net.Conn
	// direct reads and writes Conn.
	direct io.ReadWriter
	closed atomic.Bool
}

func (s *socket) Read(p []byte) (int, error) { return s.direct.Read(p) }

func (s *socket) Write(p []byte) (int, error) { return s.direct.Write(p) }

func (s *socket) Close() error {
	s.closed.Store(true)
	return s.Conn.Close()
}

// Check connects as a request would, and hangs up without sending one.
func Check(ctx context.Context, e upstream.Endpoint) error {
	c, err := connect(ctx, e)
	if err != nil {
		return err
	}
	c.retire()
	return nil
}

// connect returns a connection on which the backend has answered in HTTP/2.
func connect(ctx context.Context, e upstream.Endpoint) (*conn, error) {
	settings := sharedSettings
	if e.Dedicated {
		settings = dedicatedSettings
	} else if e.Lasting {
		settings = lastingSettings
	}
	transport, err := settings()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, upstream.ConnectTimeout)
	defer cancel()
	raw, err := e.Open(ctx)
	if err != nil {
		return nil, err
	}
	sock := &socket{Conn: raw, direct: netconn.Direct(raw)}
	stream, trustedUntil, err := e.Secure(ctx, sock)
	if err != nil {
		return nil, err
	}
	if secured, ok := stream.(*tls.Conn); ok && secured.ConnectionState().NegotiatedProtocol != http2.NextProtoTLS {
		stream.Close()
		return nil, &upstream.HandshakeError{ServerName: e.TLS.ServerName, Err: errNoALPN}
	}
	client, err := transport.NewClientConn(stream)
	if err == nil {
		// The answer follows the backend's settings, so its limits are known too.
		err = client.Ping(ctx)
	}
	if err != nil {
		sock.Close()
		return nil, fmt.Errorf("the backend does not answer in HTTP/2: %w", err)
	}
	return &conn{client: client, sock: sock, trustedUntil: trustedUntil, opened: time.Now()}, nil
}

// acquire reserves a stream. If it reports true, a request and release must follow.
func (c *conn) acquire() bool {
	for {
		n := c.users.Load()
		if n&retiredBit != 0 {
			return false
		}
		if c.users.CompareAndSwap(n, n+1) {
			break
		}
	}
	if !c.client.ReserveNewRequest() {
		c.release()
		return false
	}
	return true
}

func (c *conn) release() {
	if c.users.Add(-1) == retiredBit {
		c.client.Close()
	}
}

// retire closes the connection once the requests on it have ended.
func (c *conn) retire() {
	if c.users.Or(retiredBit) == 0 {
		c.client.Close()
	}
}

// spent reports whether the connection will never take another request.
func (c *conn) spent() bool {
	return c.users.Load()&retiredBit != 0 || c.sock.closed.Load()
}

// stale reports whether it is past trustedUntil, or it has been idle for maxRest.
func (c *conn) stale(maxRest time.Duration) bool {
	now := time.Now()
	if !c.trustedUntil.IsZero() && now.After(c.trustedUntil) {
		return true
	}
	return c.users.Load() == 0 && now.Sub(c.opened)-time.Duration(c.answered.Load()) >= maxRest
}

func (c *conn) markAnswered() { c.answered.Store(int64(time.Since(c.opened))) }
