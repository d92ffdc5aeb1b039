package node

import (
	"encoding/binary"
	"net"
	"time"

	"gvisor.dev/gvisor/pkg/tcpip/checksum"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"tailscale.com/net/packet"
	"tailscale.com/net/tstun"
	"tailscale.com/types/ipproto"
	"tailscale.com/wgengine/filter"
	"tailscale.com/wgengine/netstack/gro"
)

// editSYNs changes the options of each SYN and SYN-ACK that passes. tsnet makes
// the handshake before it hands over an endpoint on which they could be set.
func (n *Node) editSYNs() {
	links, _ := net.Interfaces() // Without them, the assumed path alone counts.
	largest := largestTCPPacket(n.cfg.MTU, links)
	tun := n.sys.Tun.Get()

	inbound := tun.PostFilterPacketInboundFromWireGuard
	tun.PostFilterPacketInboundFromWireGuard = func(
		p *packet.Parsed, w *tstun.Wrapper, g *gro.GRO,
	) (filter.Response, *gro.GRO) {
		if s, ok := asSYN(p); ok {
			s.limitMSS(largest)
		}
		return inbound(p, w, g)
	}

	outbound := tun.PreFilterPacketOutboundToWireGuardAppConnectorIntercept
	tun.PreFilterPacketOutboundToWireGuardAppConnectorIntercept = func(
		p *packet.Parsed, w *tstun.Wrapper,
	) filter.Response {
		if s, ok := asSYN(p); ok {
			s.limitMSS(largest)
			n.renewTimestamp(s, findTCP(n.stack, p.Src, p.Dst))
		}
		return outbound(p, w)
	}
}

// renewTimestamp works round gVisor, which sends a SYN or SYN-ACK again with its first
// timestamp. It would measure a round trip of a second, and wait three for a lost packet.
func (n *Node) renewTimestamp(s syn, e *tcp.Endpoint) {
	if e == nil || (e.EndpointState() != tcp.StateSynSent && e.EndpointState() != tcp.StateSynRecv) {
		return
	}
	// gVisor takes a round trip of under a millisecond for none, and then assumes a second.
	now := e.TSOffset.TSVal(n.stack.Clock().NowMonotonic().Add(-time.Millisecond))
	if value := s.option(header.TCPOptionTS, header.TCPOptionTSLength); value != nil {
		s.replace(value, binary.BigEndian.AppendUint32(nil, now))
	}
}

// syn is a packet with the SYN flag, and a whole TCP header.
type syn struct {
	ipHeaderSize int
	tcp          header.TCP
}

func asSYN(p *packet.Parsed) (syn, bool) {
	if p.IPProto != ipproto.TCP || p.TCPFlags&packet.TCPSyn == 0 {
		return syn{}, false
	}
	segment := header.TCP(p.Transport())
	if len(segment) < header.TCPMinimumSize {
		return syn{}, false
	}
	size := int(segment.DataOffset())
	if size < header.TCPMinimumSize || size > len(segment) {
		return syn{}, false
	}
	s := syn{ipHeaderSize: header.IPv6MinimumSize, tcp: segment[:size]}
	if p.IPVersion == 4 {
		s.ipHeaderSize = header.IPv4MinimumSize
	}
	return s, true
}

// limitMSS keeps the packets of whoever receives s within a size.
func (s syn) limitMSS(packetSize int) {
	most := uint16(packetSize - s.ipHeaderSize - header.TCPMinimumSize)
	value := s.option(header.TCPOptionMSS, header.TCPOptionMSSLength)
	if value != nil && binary.BigEndian.Uint16(value) > most {
		s.replace(value, binary.BigEndian.AppendUint16(nil, most))
	}
}

// option returns the value of the first option with that kind and length, or nil.
func (s syn) option(kind, length byte) []byte {
	rest := s.tcp.Options()
	for len(rest) >= 2 && rest[0] != header.TCPOptionEOL {
		size := int(rest[1])
		switch {
		case rest[0] == header.TCPOptionNOP:
			size = 1
		case size < 2 || size > len(rest):
			return nil
		case rest[0] == kind && rest[1] == length:
			return rest[2:size]
		}
		rest = rest[size:]
	}
	return nil
}

// replace overwrites the start of an option's value. It adjusts the checksum by the
// difference (RFC 1624), so that one which was wrong stays wrong.
func (s syn) replace(value, with []byte) {
	before := checksum.Checksum(s.tcp, 0)
	copy(value, with)
	change := checksum.Combine(checksum.Checksum(s.tcp, 0), ^before)
	s.tcp.SetChecksum(^checksum.Combine(^s.tcp.Checksum(), change))
}
