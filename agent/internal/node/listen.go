package node

import (
	"fmt"
	"net"
	"net/netip"
	"sync"

	"tailscale.com/types/ipproto"
)

type listenKey struct {
	proto ipproto.Proto
	port  uint16
}

// listener differs from tsnet's, which drops a connection that is not accepted
// within a second, as happens on a throttled CPU.
type listener struct {
	node *Node
	key  listenKey
	// admits is nil if the listener takes every caller.
	admits    func(src netip.AddrPort) bool
	conns     chan net.Conn
	closed    chan struct{}
	closeOnce sync.Once
}

// Listen accepts TCP connections, each a *Conn, to a port of the node's own
// addresses. It fails only if the port has a listener already. Unless admits is
// nil, a caller that it turns down is refused before the handshake.
func (n *Node) Listen(port uint16, admits func(src netip.AddrPort) bool) (net.Listener, error) {
	return n.listen(listenKey{ipproto.TCP, port}, admits)
}

// ListenUDP is Listen for UDP. It accepts a connection for each flow, which
// lasts until it is closed. It has no admits, which would hold up all packets.
func (n *Node) ListenUDP(port uint16) (net.Listener, error) {
	return n.listen(listenKey{ipproto.UDP, port}, nil)
}

func (n *Node) listen(key listenKey, admits func(netip.AddrPort) bool) (net.Listener, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.listeners[key] != nil {
		return nil, fmt.Errorf("tailnet %v port %d is already in use", key.proto, key.port)
	}
	l := &listener{node: n, key: key, admits: admits, conns: make(chan net.Conn), closed: make(chan struct{})}
	n.listeners[key] = l
	return l, nil
}

func (n *Node) listenerFor(proto ipproto.Proto, dst netip.AddrPort) *listener {
	if !n.IsOwn(dst.Addr()) {
		return nil
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.listeners[listenKey{proto, dst.Port()}]
}

func (l *listener) deliver(c net.Conn) {
	select {
	case l.conns <- c:
	case <-l.closed:
		if c, ok := c.(*Conn); ok {
			_ = c.Reset() // Nobody is left to tell.
		}
		c.Close()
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
		delete(l.node.listeners, l.key)
		close(l.closed)
	})
	return nil
}

func (l *listener) Addr() net.Addr {
	if l.key.proto == ipproto.UDP {
		return &net.UDPAddr{Port: int(l.key.port)}
	}
	return &net.TCPAddr{Port: int(l.key.port)}
}
