package netconn

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"syscall"
	"time"

	"github.com/tailmoor/tailmoor/proxy"
)

// OnRevoke calls end if c is [proxy.Revocable] and is revoked before stop is called.
func OnRevoke(c io.Closer, end func(cause error)) (stop func() bool) {
	revocable, ok := c.(proxy.Revocable)
	if !ok {
		return func() bool { return true }
	}
	ctx := revocable.Context()
	return context.AfterFunc(ctx, func() { end(context.Cause(ctx)) })
}

// Unlease returns the connection inside a [proxy.Leased], and calls end if its lease
// ends before stop is called. Any other connection is returned as it is.
func Unlease(c net.Conn, end func(cause error)) (inner net.Conn, stop func() bool) {
	leased, ok := c.(proxy.Leased)
	if !ok {
		return c, func() bool { return true }
	}
	return leased.Conn, context.AfterFunc(leased.Lease, func() { end(context.Cause(leased.Lease)) })
}

// Reset closes c so that the other end sees an error rather than an EOF.
func Reset(c net.Conn) {
	// Both fail only if the connection is gone already.
	switch c := c.(type) {
	case proxy.Resetter:
		_ = c.Reset()
	case interface{ SetLinger(int) error }:
		_ = c.SetLinger(0)
	}
	c.Close()
}

// CloseWrite half-closes c, and fails with [errors.ErrUnsupported] if c cannot.
func CloseWrite(c net.Conn) error {
	if c, ok := c.(interface{ CloseWrite() error }); ok {
		return c.CloseWrite()
	}
	return errors.ErrUnsupported
}

// WhenReadable runs read, which is about to read c, on a goroutine of its own. If c has a method of
// this name, that goroutine starts only once c has data or has ended. For a kernel socket it waits
// for that, with the smallest of stacks.
func WhenReadable(c net.Conn, read func()) {
	if patient, ok := c.(interface{ WhenReadable(func()) }); ok {
		patient.WhenReadable(read)
		return
	}
	go func() {
		awaitReadable(c)
		read()
	}()
}

// Accept returns the next connection. It retries after errors that pass by
// themselves, such as running out of descriptors.
func Accept(ctx context.Context, l net.Listener) (net.Conn, error) {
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

// AddrPort returns an unmapped address, which is not valid unless a is IP's.
func AddrPort(a net.Addr) netip.AddrPort {
	if a == nil {
		return netip.AddrPort{}
	}
	parsed, _ := netip.ParseAddrPort(a.String())
	return netip.AddrPortFrom(parsed.Addr().Unmap(), parsed.Port())
}

// RemoteAddress is empty if c has none, as in gVisor after a reset.
func RemoteAddress(c net.Conn) string {
	if address := c.RemoteAddr(); address != nil {
		return address.String()
	}
	return ""
}

// IsDeadline reports whether err comes from a deadline that we set. Not every
// connection says so with [os.ErrDeadlineExceeded], and ETIMEDOUT is a dead peer.
func IsDeadline(err error) bool {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return true
	}
	netErr, ok := errors.AsType[net.Error](err)
	return ok && netErr.Timeout() && !errors.Is(err, syscall.ETIMEDOUT)
}
