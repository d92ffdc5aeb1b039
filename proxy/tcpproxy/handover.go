package tcpproxy

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"time"

	"github.com/tailmoor/tailmoor/proxy"
	"github.com/tailmoor/tailmoor/proxy/internal/health"
	"github.com/tailmoor/tailmoor/proxy/internal/netconn"
	"github.com/tailmoor/tailmoor/proxy/internal/work"
)

// handshakeTimeout bounds the rest of a handshake that is terminated here.
const handshakeTimeout = 10 * time.Second

// Handover is a connection that another server has accepted and begun to read.
type Handover struct {
	Conn net.Conn
	// Early is what has been read from Conn.
	Early []byte
	// TLS, if set, terminates TLS. That happens once the caller is admitted and the backend has answered.
	TLS *tls.Config
}

// Forward treats the connection as a [Forwarder] would, and returns when it has ended or group is cut.
func (h Handover) Forward(group *work.Group, dest proxy.Destination, tracker *health.Tracker, opts Options) {
	opts.carry(group, h, &health.Destination{Destination: dest, Health: tracker})
}

// join is [Splice], after what a handover leaves to do.
func (h Handover) join(ctx context.Context, backend net.Conn) (in, out int64, err error) {
	if h.TLS == nil && len(h.Early) == 0 {
		return Splice(ctx, h.Conn, backend)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer netconn.OnRevoke(h.Conn, cancel)()
	peer, sent, err := h.begin(ctx, backend)
	if err != nil {
		netconn.Reset(h.Conn)
		netconn.Reset(backend)
		return 0, 0, err
	}
	in, out, err = Splice(ctx, peer, backend)
	return in + int64(sent), out, err
}

// begin finishes the handshake, or else sends the backend what was read early.
func (h Handover) begin(ctx context.Context, backend net.Conn) (peer net.Conn, sent int, err error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	if h.TLS == nil {
		defer context.AfterFunc(ctx, func() { netconn.Reset(backend) })()
		sent, err = backend.Write(h.Early)
		return h.Conn, sent, err
	}
	stream := tls.Server(&replayConn{Conn: h.Conn, early: h.Early}, h.TLS)
	if err := stream.HandshakeContext(ctx); err != nil {
		return nil, 0, fmt.Errorf("the caller's handshake: %w", err)
	}
	return securedConn{Conn: stream, socket: h.Conn}, 0, nil
}

// replayConn gives its reader early first.
type replayConn struct {
	net.Conn
	early []byte
}

func (c *replayConn) Read(p []byte) (int, error) {
	if len(c.early) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.early)
	c.early = c.early[n:]
	return n, nil
}

// securedConn is TLS over a socket.
type securedConn struct {
	*tls.Conn
	socket net.Conn
}

// Socket implements [Layered].
func (c securedConn) Socket() net.Conn { return c.socket }

// Reset implements [proxy.Resetter].
func (c securedConn) Reset() error {
	netconn.Reset(c.socket)
	return nil
}
