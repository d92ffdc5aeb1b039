package node

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"tailscale.com/ipn"
	"tailscale.com/net/packet"
	"tailscale.com/net/tsaddr"
	"tailscale.com/net/tstun"
	"tailscale.com/types/ipproto"
	"tailscale.com/types/nettype"
	"tailscale.com/wgengine/filter"
	"tailscale.com/wgengine/netstack/gro"
)

// onlyNIC is netstack's one interface.
const onlyNIC = 1

// installRouting prepares netstack for traffic to routed addresses.
func (n *Node) installRouting() {
	// When the last handler for a routed address returns, netstack stops sending
	// from it. Without this, what is still queued then would be lost.
	if err := n.stack.SetSpoofing(onlyNIC, true); err != nil {
		panic(fmt.Sprintf("node: netstack has no interface %d: %v", onlyNIC, err))
	}
	n.admitIPv6Fragments()
	n.interceptEchoes()
	n.forgetUDPAddresses()
	n.admitByHeldFilter()
}

// admitIPv6Fragments works round netstack, which checks each IPv6 fragment
// against the checksum of its whole datagram, and so drops them all.
func (n *Node) admitIPv6Fragments() {
	tun := n.sys.Tun.Get()
	next := tun.PostFilterPacketInboundFromWireGuard
	tun.PostFilterPacketInboundFromWireGuard = func(
		p *packet.Parsed, w *tstun.Wrapper, g *gro.GRO,
	) (filter.Response, *gro.GRO) {
		if p.IPVersion == 6 && isFragment(p) {
			// This changes what netstack is told of the packet, not its bytes. It leaves
			// ICMP to a tailnet address unchecked for gVisor, which reassembles it.
			p.IPProto = ipproto.ICMPv6
			p.Dst = netip.AddrPortFrom(tsaddr.TailscaleServiceIPv6(), 0)
		}
		return next(p, w, g)
	}
}

// isFragment is true for any IPv6 fragment, and any IPv4 one but the last.
func isFragment(p *packet.Parsed) bool {
	if p.IPVersion == 4 {
		return header.IPv4(p.Buffer()).More()
	}
	return header.IPv6(p.Buffer()).NextHeader() == header.IPv6FragmentHeader
}

// forgetUDPAddresses undoes netstack's registration of each routed address that
// gets a datagram. It would keep them all for good, and spoofing needs none.
func (n *Node) forgetUDPAddresses() {
	mu := private.netstackMu.of(n.netstack)
	users := *private.subnetConns.of(n.netstack)
	release := func(addr netip.Addr) {
		mu.Lock()
		defer mu.Unlock()
		switch users[addr] {
		case 0:
		case 1:
			delete(users, addr)
			_ = n.stack.RemoveAddress(onlyNIC, tcpip.AddrFromSlice(addr.AsSlice())) // A new netmap may have removed it.
		default:
			users[addr]--
		}
	}
	next := n.netstack.GetUDPHandlerForFlow
	n.netstack.GetUDPHandlerForFlow = func(src, dst netip.AddrPort) (func(nettype.ConnPacketConn), bool) {
		if !n.IsOwn(dst.Addr()) {
			release(dst.Addr())
		}
		return next(src, dst)
	}
}

// Advertise replaces the routes that the node offers. tsnet forgets them on
// every start, and at once drops packets for a route that is no longer offered.
func (n *Node) Advertise(routes []netip.Prefix) error {
	prefs := &ipn.MaskedPrefs{Prefs: ipn.Prefs{AdvertiseRoutes: routes}, AdvertiseRoutesSet: true}
	if _, err := n.backend.EditPrefs(prefs); err != nil {
		return fmt.Errorf("advertising routes: %w", err)
	}
	return nil
}

// Advertised returns the routes that the node offers.
func (n *Node) Advertised() []netip.Prefix { return n.backend.Prefs().AdvertiseRoutes().AsSlice() }

const withdrawalPoll = 25 * time.Millisecond

// WaitWithdrawn waits until the control server shows that it knows that the node
// offers no route, or is out of reach, or ctx ends.
func (n *Node) WaitWithdrawn(ctx context.Context) {
	for n.ControlConnected() {
		nm := n.backend.NetMapNoPeers()
		if nm == nil || !nm.SelfNode.Valid() {
			return
		}
		self := nm.SelfNode
		offers := self.Hostinfo().Valid() && self.Hostinfo().RoutableIPs().Len() > 0
		if !offers && self.AllowedIPs().Len() <= self.Addresses().Len() {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(withdrawalPoll):
		}
	}
}

// AdmitsUDP reports whether the packet filter lets any peer send to a port of
// one of addresses.
func (n *Node) AdmitsUDP(addresses []netip.Addr, port uint16) bool {
	// Only this netmap has the changes that came without a new one.
	nm := n.backend.NetMapWithPeers()
	covers := func(dst filter.NetPortRange) bool {
		return dst.Ports.Contains(port) && slices.ContainsFunc(addresses, dst.Net.Contains)
	}
	return nm != nil && slices.ContainsFunc(nm.PacketFilter, func(m filter.Match) bool {
		hasSource := len(m.Srcs)+len(m.SrcCaps) > 0
		return hasSource && slices.Contains(m.IPProto.AsSlice(), ipproto.UDP) && slices.ContainsFunc(m.Dsts, covers)
	})
}
