package proxytest

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"testing"
	"time"
)

// Listen listens on loopback until the test ends.
func Listen(t *testing.T) net.Listener {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	Check(t, err)
	t.Cleanup(func() { l.Close() })
	return l
}

// Dial connects to address until the test ends.
func Dial(t *testing.T, address string) *net.TCPConn {
	t.Helper()
	c, err := net.Dial("tcp", address)
	Check(t, err)
	t.Cleanup(func() { c.Close() })
	Check(t, c.SetDeadline(time.Now().Add(Patience)))
	return c.(*net.TCPConn)
}

// DeadAddress refuses connections. Its port is held by a connection of the
// test's own, so that no other listener can be given it.
func DeadAddress(t *testing.T) string {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}}
	c, err := dialer.Dial("tcp", Listen(t).Addr().String())
	Check(t, err)
	t.Cleanup(func() { c.Close() })
	return c.LocalAddr().String()
}

// Send writes text, and ignores a failure.
func Send(w io.Writer, text string) { _, _ = io.WriteString(w, text) }

// Expect reads want from r.
func Expect(t *testing.T, r io.Reader, want string) {
	t.Helper()
	got := make([]byte, len(want))
	if _, err := io.ReadFull(r, got); err != nil || string(got) != want {
		t.Fatalf("read %q, %v; want %q", got, err, want)
	}
}

// TCPBackend runs serve for each connection, and closes that afterwards.
func TCPBackend(t *testing.T, serve func(*net.TCPConn)) string {
	l := Listen(t)
	var wg sync.WaitGroup
	wg.Go(func() {
		for {
			c, err := l.Accept()
			if err != nil {
				return
			}
			wg.Go(func() {
				defer c.Close()
				defer context.AfterFunc(t.Context(), func() { c.Close() })()
				serve(c.(*net.TCPConn))
			})
		}
	})
	t.Cleanup(func() {
		l.Close()
		wg.Wait()
	})
	return l.Addr().String()
}

// ReadAll reads r to its end.
func ReadAll(t *testing.T, r io.Reader) string {
	t.Helper()
	all, err := io.ReadAll(r)
	Check(t, err)
	return string(all)
}

// Aborted fails unless r ends with an error that is not the test's own impatience.
func Aborted(t *testing.T, r io.Reader) {
	t.Helper()
	_, err := io.Copy(io.Discard, r)
	if err == nil || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("the stream ended with %v, want an abort", err)
	}
}

// Wrapping changes the connections that a listener accepts.
type Wrapping struct {
	net.Listener
	Wrap func(net.Conn) net.Conn
}

// Accept implements [net.Listener].
func (l Wrapping) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return l.Wrap(c), nil
}

// Disguised is a loopback connection that reports the addresses of a tailnet.
type Disguised struct {
	net.Conn
	Remote, Local net.Addr
}

// RemoteAddr returns Remote.
func (c Disguised) RemoteAddr() net.Addr { return c.Remote }

// LocalAddr returns Local.
func (c Disguised) LocalAddr() net.Addr { return c.Local }

// ExpectReset wants r to end in a reset.
func ExpectReset(t *testing.T, r io.Reader) {
	t.Helper()
	if _, err := io.Copy(io.Discard, r); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("the connection ended with %v, want a reset", err)
	}
}

// UserspaceConn has just the methods of a tailnet connection that the agent has wrapped.
type UserspaceConn struct{ net.Conn }

// CloseWrite half-closes the connection.
func (c UserspaceConn) CloseWrite() error { return c.Conn.(*net.TCPConn).CloseWrite() }

// Reset closes the connection with a reset.
func (c UserspaceConn) Reset() error {
	return errors.Join(c.Conn.(*net.TCPConn).SetLinger(0), c.Close())
}

// Revocable returns a function for [Wrapping], whose connections are revoked when ctx ends.
func Revocable(ctx context.Context) func(net.Conn) net.Conn {
	return func(c net.Conn) net.Conn { return revocable{UserspaceConn{c}, ctx} }
}

type revocable struct {
	UserspaceConn
	ctx context.Context
}

func (c revocable) Context() context.Context { return c.ctx }
