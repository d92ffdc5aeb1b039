package node

import (
	"fmt"
	"net"
	"net/netip"
	"sync"
)

// listener differs from tsnet's, which drops a connection that is not accepted
// within a second, as happens on a throttled CPU.
type listener struct {
	node      *Node
	port      uint16
	conns     chan net.Conn
	closed    chan struct{}
	closeOnce sync.Once
}

// Listen accepts TCP connections, each a *Conn, to a port of the node's own
// addresses. It fails only if the port has a listener already.
func (n *Node) Listen(port uint16) (net.Listener, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.listeners[port] != nil {
		return nil, fmt.Errorf("tailnet port %d is already in use", port)
	}
	l := &listener{node: n, port: port, conns: make(chan net.Conn), closed: make(chan struct{})}
	n.listeners[port] = l
	return l, nil
}

func (n *Node) listenerFor(dst netip.AddrPort) *listener {
	if !n.IsOwn(dst.Addr()) {
		return nil
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.listeners[dst.Port()]
}

func (l *listener) deliver(c net.Conn) {
	select {
	case l.conns <- c:
	case <-l.closed:
		_ = c.(*Conn).Reset() // Nobody is left to tell.
	}
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case c := <-l.conns:
		return c, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error {
	l.closeOnce.Do(func() {
		l.node.mu.Lock()
		defer l.node.mu.Unlock()
		delete(l.node.listeners, l.port)
		close(l.closed)
	})
	return nil
}

func (l *listener) Addr() net.Addr { return &net.TCPAddr{Port: int(l.port)} }
