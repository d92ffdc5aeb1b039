package node

import (
	"bytes"
	"net/netip"

	"gvisor.dev/gvisor/pkg/tcpip/header"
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
	tun.PostFilterPacketInboundFromWireGuard = func(
		p *packet.Parsed, w *tstun.Wrapper, g *gro.GRO,
	) (filter.Response, *gro.GRO) {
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
	reply := replyTo(p)
	return Echo{
		Src:   p.Src.Addr(),
		Dst:   p.Dst.Addr(),
		Data:  bytes.Clone(p.Payload()[identifierAndSequence:]),
		Reply: func() { _ = tun.InjectOutbound(reply) }, // It is as long as the request, so it fits.
	}
}

func replyTo(p *packet.Parsed) []byte {
	if p.IPVersion == 4 {
		h := p.ICMP4Header()
		h.ToResponse()
		return packet.Generate(&h, p.Payload())
	}
	h := p.ICMP6Header()
	h.ToResponse()
	reply := packet.Generate(&h, p.Payload())
	// Generate gets the checksum wrong for data of an odd length.
	ip := header.IPv6(reply)
	message := header.ICMPv6(ip.Payload())
	message.SetChecksum(
		header.ICMPv6Checksum(
			header.ICMPv6ChecksumParams{Header: message, Src: ip.SourceAddress(), Dst: ip.DestinationAddress()},
		),
	)
	return reply
}
