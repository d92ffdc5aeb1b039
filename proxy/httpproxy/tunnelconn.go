package httpproxy

import (
	"net"
	"time"

	"github.com/tailmoor/tailmoor/proxy/internal/netconn"
	"github.com/tailmoor/tailmoor/proxy/tcpproxy"
)

// tunnelConn is one end of a tunnel: a stream, perhaps TLS, over a socket.
//
// It rests, without a grown stack or a buffer, as soon as it has nothing to read. Thousands that get
// a message at once thus take the memory of a few. Only one whose data keeps coming waits briefly.
type tunnelConn struct {
	net.Conn
	socket net.Conn
	// early was read along with the headers.
	early []byte
	// idle is shared by both ends.
	idle *idleTimer
	// restingSince is set from when Read has returned tcpproxy.ErrIdle until there is data.
	restingSince time.Time
	// patience is how long a Read waits otherwise.
	patience time.Duration
}

func (c *tunnelConn) Read(p []byte) (int, error) {
	n, err := c.read(p)
	if n > 0 {
		c.idle.restart()
	}
	return n, err
}

func (c *tunnelConn) read(p []byte) (int, error) {
	if len(c.early) > 0 {
		n := copy(p, c.early)
		c.early = c.early[n:]
		return n, nil
	}
	if !c.restingSince.IsZero() {
		defer c.wake()
		return c.Conn.Read(p)
	}
	// TLS returns the records that it holds even after the deadline.
	_ = c.SetReadDeadline(time.Now().Add(c.patience)) // A closed socket shows in the read.
	n, err := c.Conn.Read(p)
	if err == nil {
		return n, nil
	}
	// After an EOF, Splice reads the socket itself.
	_ = c.SetReadDeadline(time.Time{})
	if netconn.IsDeadline(err) {
		c.restingSince = time.Now()
		netconn.ReleaseBuffers(c.Conn)
		return n, tcpproxy.ErrIdle
	}
	return n, err
}

func (c *tunnelConn) wake() {
	c.patience = 0
	if time.Since(c.restingSince) < briefWait {
		c.patience = briefWait
	}
	c.restingSince = time.Time{}
}

// WhenReadable is for after a Read that has found nothing, when TLS holds no whole record.
func (c *tunnelConn) WhenReadable(read func()) { netconn.WhenReadable(c.socket, read) }

// CloseWrite ends TLS, if there is any.
func (c *tunnelConn) CloseWrite() error { return netconn.CloseWrite(c.Conn) }

// Socket implements [tcpproxy.Layered].
func (c *tunnelConn) Socket() net.Conn { return c.socket }

// Reset implements [proxy.Resetter].
func (c *tunnelConn) Reset() error {
	netconn.Reset(c.socket)
	return nil
}
