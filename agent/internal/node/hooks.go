package node

import (
	"crypto/x509"
	"net"
	"net/netip"

	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"tailscale.com/ipn"
	"tailscale.com/ipn/ipnext"
	"tailscale.com/ipn/ipnlocal"
	"tailscale.com/types/ipproto"
	"tailscale.com/types/logger"
	"tailscale.com/types/nettype"
	"tailscale.com/wgengine/netstack"
)

// ownedStore leads from a starting tsnet server back to its Node. Extensions
// are registered for the whole process, and the store is the one value of ours
// that they can see.
type ownedStore struct {
	ipn.StateStore
	node *Node
}

// An extension's constructor runs inside tsnet's Start, before any packet
// flows and before the control server is dialled. Its error fails that Start.
func init() {
	ipnext.RegisterExtension("tailmoor-agent", func(_ logger.Logf, b ipnext.SafeBackend) (ipnext.Extension, error) {
		if store, ok := b.Sys().StateStore.Get().(ownedStore); ok {
			if err := store.node.install(b); err != nil {
				return nil, err
			}
		}
		return nil, ipnext.SkipExtension
	})
}

func (n *Node) install(b ipnext.SafeBackend) error {
	n.sys = b.Sys()
	n.backend = b.(*ipnlocal.LocalBackend)
	n.netstack = n.sys.Netstack.Get().(*netstack.Impl)
	n.stack = *private.ipStack.of(n.netstack)
	n.netstack.GetTCPHandlerForFlow = n.tcpFlow
	n.netstack.GetUDPHandlerForFlow = n.udpFlow
	n.boundRetransmission()
	n.sizeBuffers()
	n.sizeUDPBuffers()
	if err := n.installLink(); err != nil {
		return err
	}
	n.installRouting()
	n.reopenTimeWaits()
	n.editSYNs()
	n.fragmentLargeDatagrams()
	n.control.install(n.backend)
	n.setRelayRoots(n.cfg.Roots)
	return nil
}

// setRelayRoots reaches into magicsock, which tsnet builds before any hook runs.
func (n *Node) setRelayRoots(roots *x509.CertPool) {
	magicsock := n.sys.MagicSock.Get()
	mu := private.magicsockMu.of(magicsock)
	mu.Lock()
	defer mu.Unlock()
	*private.relayRoots.of(magicsock) = roots
}

// SetRoots replaces Config.Roots, and reconnects to the relays. Connections with
// peers survive that, and so does the one that is open to the control server.
func (n *Node) SetRoots(roots *x509.CertPool) {
	n.control.server.roots.Store(roots)
	n.setRelayRoots(roots)
	_ = n.sys.MagicSock.Get().DebugBreakDERPConns() // It never fails.
}

// FlowHandler decides on a new flow from src to dst. It returns the function
// that serves the flow, in a goroutine of its own, or nil to refuse it.
type FlowHandler func(src, dst netip.AddrPort) func(net.Conn)

// HandleTCP offers h every connection that no listener takes, to the node's
// own addresses too. It runs before the handshake and may block, for instance
// to dial. The connection is a *Conn. A nil h refuses them all again.
func (n *Node) HandleTCP(h FlowHandler) { n.tcpHandler.Store(&h) }

// HandleUDP offers h every new UDP flow that no listener takes. It must not
// block. A nil h drops them all again.
func (n *Node) HandleUDP(h FlowHandler) { n.udpHandler.Store(&h) }

func (n *Node) tcpFlow(src, dst netip.AddrPort) (handler func(net.Conn), intercept bool) {
	f, serve := n.offer(ipproto.TCP, src, dst, n.tcpHandler.Load())
	if serve == nil {
		return nil, true
	}
	return func(c net.Conn) {
		conn := n.newConn(c.(*gonet.TCPConn))
		n.track(f, conn)
		serve(conn)
	}, true
}

func (n *Node) udpFlow(src, dst netip.AddrPort) (handler func(nettype.ConnPacketConn), intercept bool) {
	f, serve := n.offer(ipproto.UDP, src, dst, n.udpHandler.Load())
	if serve == nil {
		return nil, true
	}
	return func(c nettype.ConnPacketConn) {
		conn := newUDPConn(c.(*gonet.UDPConn))
		n.track(f, conn)
		serve(conn)
	}, true
}

// offer finds what serves a new flow: a listener, else h, else nothing.
func (n *Node) offer(proto ipproto.Proto, src, dst netip.AddrPort, h *FlowHandler) (*flow, func(net.Conn)) {
	f := n.admit(proto, src, dst)
	if f == nil {
		return nil, nil
	}
	if l := n.listenerFor(proto, dst); l != nil {
		if l.admits != nil && !l.admits(src) {
			return nil, nil
		}
		return f, l.deliver
	}
	if h == nil || *h == nil {
		return nil, nil
	}
	return f, (*h)(src, dst)
}
