package node

import (
	"bytes"
	"net/netip"

	"tailscale.com/net/packet"
	"tailscale.com/net/tstun"
	"tailscale.com/wgengine/filter"
	"tailscale.com/wgengine/netstack/gro"
)

// Echo is an ICMP echo request that the packet filter has admitted, to an
// address that is not the node's own.
type Echo struct {
	Src, Dst netip.Addr
	Data     []byte
	// Reply sends the peer the echo reply, from Dst. It may block.
	Reply func()
}

// HandleEcho gives h every Echo. It must not block. Without one they are
// dropped, where netstack would run a ping program.
func (n *Node) HandleEcho(h func(Echo)) { n.echoHandler.Store(&h) }

func (n *Node) interceptEchoes() {
	tun := n.sys.Tun.Get()
	next := tun.PostFilterPacketInboundFromWireGuard
	tun.PostFilterPacketInboundFromWireGuard = func(p *packet.Parsed, w *tstun.Wrapper, g *gro.GRO) (filter.Response, *gro.GRO) {
		if !p.IsEchoRequest() || n.IsOwn(p.Dst.Addr()) {
			return next(p, w, g)
		}
		whole := !isFragment(p) && len(p.Payload()) >= identifierAndSequence
		if h := n.echoHandler.Load(); h != nil && *h != nil && whole {
			(*h)(newEcho(p, tun))
		}
		return filter.DropSilently, g
	}
}

// identifierAndSequence is the size of what precedes the data in p.Payload.
const identifierAndSequence = 4

func newEcho(p *packet.Parsed, tun *tstun.Wrapper) Echo {
	var reply []byte
	if p.IPVersion == 4 {
		header := p.ICMP4Header()
		header.ToResponse()
		reply = packet.Generate(&header, p.Payload())
	} else {
		header := p.ICMP6Header()
		header.ToResponse()
		reply = packet.Generate(&header, p.Payload())
	}
	return Echo{
		Src:   p.Src.Addr(),
		Dst:   p.Dst.Addr(),
		Data:  bytes.Clone(p.Payload()[identifierAndSequence:]),
		Reply: func() { _ = tun.InjectOutbound(reply) }, // It is as long as the request, so it fits.
	}
}
