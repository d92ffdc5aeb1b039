package consumers

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"time"
)

var errNoLongerAdmitted = errors.New("the caller is no longer in egress.consumerNamespaces")

// Listener returns a listener that accepts only admitted callers. It owns l.
func (g *Gate) Listener(l *net.TCPListener) net.Listener { return &listener{socket: l, gate: g} }

type listener struct {
	socket *net.TCPListener
	gate   *Gate

	// admitted were held, and are yet to be accepted. Gate.mu guards both fields.
	admitted []*conn
	closed   bool
}

func (l *listener) Addr() net.Addr { return l.socket.Addr() }

func (l *listener) Accept() (net.Conn, error) {
	for {
		if c := l.nextAdmitted(); c != nil {
			return c, nil
		}
		socket, err := l.socket.AcceptTCP()
		if errors.Is(err, os.ErrDeadlineExceeded) {
			_ = l.socket.SetDeadline(time.Time{}) // If it is closed, the next round says so.
			continue
		} else if err != nil {
			return nil, err
		}
		if c := l.admitOrHold(socket); c != nil {
			return c, nil
		}
	}
}

func (l *listener) nextAdmitted() *conn {
	l.gate.mu.Lock()
	defer l.gate.mu.Unlock()
	return shift(&l.admitted)
}

// admitOrHold returns nil if it holds the connection.
func (l *listener) admitOrHold(socket *net.TCPConn) *conn {
	g := l.gate
	remote, _ := socket.RemoteAddr().(*net.TCPAddr)
	address := plainAddress(remote.AddrPort())
	g.mu.Lock()
	defer g.mu.Unlock()
	if namespace, admitted := g.lookupLocked(address); admitted {
		return g.trackLocked(socket, address, namespace)
	}
	refuse := func() { reset(socket) }
	g.holdLocked(&g.tcp, &caller{address: address, size: 1, refuse: refuse, admit: func(namespace string) {
		if l.closed {
			refuse()
			return
		}
		l.admitted = append(l.admitted, g.trackLocked(socket, address, namespace))
		_ = l.socket.SetDeadline(time.Now()) // This wakes Accept.
	}})
	return nil
}

func (l *listener) Close() error {
	l.gate.mu.Lock()
	l.closed = true
	for _, c := range l.admitted {
		delete(l.gate.open, c)
		reset(c.TCPConn)
	}
	l.admitted = nil
	l.gate.mu.Unlock()
	return l.socket.Close()
}

func reset(socket *net.TCPConn) {
	_ = socket.SetLinger(0) // It fails only if the connection is gone already.
	socket.Close()
}

// conn is an admitted connection. It implements proxy.Revocable.
type conn struct {
	*net.TCPConn
	gate    *Gate
	address netip.Addr
	// namespace is empty if it came while everyone was admitted. Gate.mu guards it.
	namespace string
	ctx       context.Context
	revoke    context.CancelCauseFunc
}

func (g *Gate) trackLocked(socket *net.TCPConn, address netip.Addr, namespace string) *conn {
	c := &conn{TCPConn: socket, gate: g, address: address, namespace: namespace}
	c.ctx, c.revoke = context.WithCancelCause(context.Background())
	g.open[c] = struct{}{}
	return c
}

// Context ends when the caller's namespace is no longer admitted.
func (c *conn) Context() context.Context { return c.ctx }

// TCPSocket lets the proxy wait for data without holding a buffer.
func (c *conn) TCPSocket() *net.TCPConn { return c.TCPConn }

func (c *conn) Close() error {
	c.gate.mu.Lock()
	delete(c.gate.open, c)
	c.gate.mu.Unlock()
	return c.TCPConn.Close()
}

// reviewConnectionsLocked goes by namespaces, not Pods: nobody can inherit a
// connection, and what a finished Pod sent last may still be on its way.
func (g *Gate) reviewConnectionsLocked() {
	for c := range g.open {
		if c.namespace == "" {
			if !g.loadingSince.IsZero() {
				continue
			}
			c.namespace, _ = g.lookupLocked(c.address)
		}
		if g.namespaces[c.namespace] == nil {
			c.revoke(errNoLongerAdmitted)
		}
	}
}

// plainAddress spells a caller's address as a Pod's status does.
func plainAddress(from netip.AddrPort) netip.Addr { return from.Addr().Unmap().WithZone("") }

// shift removes and returns the first of a queue, or nil.
func shift[T any](queue *[]*T) *T {
	if len(*queue) == 0 {
		return nil
	}
	first := (*queue)[0]
	(*queue)[0] = nil
	*queue = (*queue)[1:]
	return first
}
