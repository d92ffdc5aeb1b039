package proxy

import (
	"context"
	"net"
)

// DialFunc opens a connection, like [net.Dialer.DialContext]. It must return
// when ctx ends. Nil stands for a plain [net.Dialer].
type DialFunc func(ctx context.Context, network, address string) (net.Conn, error)

// Resetter is a connection that can be closed with a reset. A [*net.TCPConn]
// need not implement it; any other connection that does not is simply closed.
type Resetter interface {
	// Reset closes the connection so that the other end sees an error rather
	// than an EOF, and ends blocked reads and writes. Close follows it.
	Reset() error
}

// Revocable is an accepted connection that its owner may take away. When that
// happens, all that is done on its behalf ends, even while nothing reads from it.
type Revocable interface {
	// Context ends, with the cause, when the connection is revoked.
	Context() context.Context
}

// Leased is what the Dial of a [Destination] returns for a revocable backend. The
// forwarder uses Conn itself, and ends the connection or flow when Lease ends.
type Leased struct {
	net.Conn
	Lease context.Context
}
