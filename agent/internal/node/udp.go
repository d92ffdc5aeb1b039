package node

import (
	"net"
	"sync/atomic"
)

// udpConn is one UDP flow that a peer began.
type udpConn struct {
	net.Conn
	closed atomic.Bool
}

func (c *udpConn) Close() error {
	c.closed.Store(true)
	return c.Conn.Close()
}

func (c *udpConn) over() bool { return c.closed.Load() }

func (c *udpConn) revoke() { c.Close() }
