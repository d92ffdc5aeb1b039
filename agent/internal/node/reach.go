package node

import (
	"net/netip"

	"tailscale.com/types/ipproto"
)

// Reaches reports whether the policy lets an address connect to a port of the node's own.
func (n *Node) Reaches(from netip.Addr, port uint16, udp bool) bool {
	netmap := n.backend.NetMapNoPeers()
	return netmap != nil && netmap.GetAddresses().ContainsFunc(func(own netip.Prefix) bool {
		return own.Addr().Is4() == from.Is4() && n.ReachesHost(from, netip.AddrPortFrom(own.Addr(), port), udp)
	})
}

// ReachesHost is Reaches for any address that leads to the node.
func (n *Node) ReachesHost(from netip.Addr, to netip.AddrPort, udp bool) bool {
	source := n.sourceOf(from)
	f := flow{proto: ipproto.TCP, src: from, dst: to, owner: source.owner}
	if udp {
		f.proto = ipproto.UDP
	}
	return f.admitted(n.filter(), source)
}
