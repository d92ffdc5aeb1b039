package proxy

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"time"
)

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

// onRevoke calls end if c is [Revocable] and is revoked before stop is called.
func onRevoke(c io.Closer, end func(cause error)) (stop func() bool) {
	revocable, ok := c.(Revocable)
	if !ok {
		return func() bool { return true }
	}
	ctx := revocable.Context()
	return context.AfterFunc(ctx, func() { end(context.Cause(ctx)) })
}

func reset(c net.Conn) {
	// Both fail only if the connection is gone already.
	switch c := c.(type) {
	case Resetter:
		_ = c.Reset()
	case interface{ SetLinger(int) error }:
		_ = c.SetLinger(0)
	}
	c.Close()
}

// closeWrite half-closes c, and fails with [errors.ErrUnsupported] if c cannot.
func closeWrite(c net.Conn) error {
	if c, ok := c.(interface{ CloseWrite() error }); ok {
		return c.CloseWrite()
	}
	return errors.ErrUnsupported
}

// accept returns the next connection. It sits out errors that pass by
// themselves, such as running out of descriptors.
func accept(ctx context.Context, l net.Listener) (net.Conn, error) {
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		conn, err := l.Accept()
		var passing interface{ Temporary() bool }
		if err == nil || !errors.As(err, &passing) || !passing.Temporary() {
			return conn, err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, err
		}
	}
}

// addrPort returns an unmapped address, which is not valid unless a is IP's.
func addrPort(a net.Addr) netip.AddrPort {
	if a == nil {
		return netip.AddrPort{}
	}
	parsed, _ := netip.ParseAddrPort(a.String())
	return netip.AddrPortFrom(parsed.Addr().Unmap(), parsed.Port())
}

// remoteAddress is empty if c has none, as in gVisor after a reset.
func remoteAddress(c net.Conn) string {
	if address := c.RemoteAddr(); address != nil {
		return address.String()
	}
	return ""
}
