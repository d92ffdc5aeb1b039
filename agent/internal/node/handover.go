package node

import (
	"tailscale.com/net/packet"
	"tailscale.com/net/tstun"
	"tailscale.com/wgengine/filter"
)

// HoldFilter goes on admitting, to routed addresses, what the packet filter admits now. It is for the last
// seconds of a router. Withdrawing a route closes the filter to it at once, while peers send there until
// the control server has told them of the standby.
func (n *Node) HoldFilter() { n.heldFilter.Store(n.filter()) }

// admitByHeldFilter takes those packets past the live filter.
func (n *Node) admitByHeldFilter() {
	tun := n.sys.Tun.Get()
	next := tun.PreFilterPacketInboundFromWireGuard
	tun.PreFilterPacketInboundFromWireGuard = func(p *packet.Parsed, w *tstun.Wrapper) filter.Response {
		if held := n.heldFilter.Load(); held != nil && !n.IsOwn(p.Dst.Addr()) && held.RunIn(p, 0) == filter.Accept {
			if _, batch := w.PostFilterPacketInboundFromWireGuard(p, w, nil); batch != nil {
				batch.Flush()
			}
			return filter.DropSilently
		}
		if next == nil {
			return filter.Accept
		}
		return next(p, w)
	}
}
