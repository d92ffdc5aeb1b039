package node

import (
	"net/netip"

	"tailscale.com/types/ipproto"
)

// Reaches reports whether the policy lets an address connect to a port of the node's own.
func (n *Node) Reaches(from netip.Addr, port uint16, udp bool) bool {
	proto := ipproto.TCP
	if udp {
		proto = ipproto.UDP
	}
	netmap := n.backend.NetMapNoPeers()
	return netmap != nil && netmap.GetAddresses().ContainsFunc(func(own netip.Prefix) bool {
		f := flow{proto: proto, src: from, dst: netip.AddrPortFrom(own.Addr(), port)}
		source := n.sourceOf(from)
		f.owner = source.owner
		return own.Addr().Is4() == from.Is4() && f.admitted(n.filter(), source)
	})
}
