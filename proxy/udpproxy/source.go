package udpproxy

import (
	"net"
	"net/netip"

	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"

	"github.com/tailmoor/tailmoor/proxy/internal/netconn"
)

// messageConn is a [*net.UDPConn], or a type that embeds one.
type messageConn interface {
	net.PacketConn
	net.Conn
	ReadMsgUDP(b, control []byte) (n, controlLength, flags int, from *net.UDPAddr, err error)
	WriteMsgUDP(b, control []byte, to *net.UDPAddr) (n, controlLength int, err error)
}

// packetSocket is a [net.PacketConn] that replies from the address that was asked.
// Left to itself, a socket that listens on every address replies from the one that
// the kernel prefers, and the client, or a NAT on its way, drops that.
type packetSocket struct {
	net.PacketConn
	// wildcard is nil unless the socket reports where a datagram was sent.
	wildcard messageConn
	control  []byte
}

func newPacketSocket(pc net.PacketConn) *packetSocket {
	s := &packetSocket{PacketConn: pc}
	udp, ok := pc.(messageConn)
	if !ok || !netconn.AddrPort(pc.LocalAddr()).Addr().IsUnspecified() {
		return s
	}
	// A socket of both families needs both, and one of them may be refused.
	err4 := ipv4.NewPacketConn(udp).SetControlMessage(ipv4.FlagDst, true)
	err6 := ipv6.NewPacketConn(udp).SetControlMessage(ipv6.FlagDst, true)
	if err4 == nil || err6 == nil {
		s.wildcard = udp
		s.control = append(ipv4.NewControlMessage(ipv4.FlagDst), ipv6.NewControlMessage(ipv6.FlagDst)...)
	}
	return s
}

// receive is for one goroutine. to is invalid if the socket does not report it.
func (s *packetSocket) receive(buf []byte) (n int, from net.Addr, to netip.Addr, err error) {
	if s.wildcard == nil {
		n, from, err = s.ReadFrom(buf)
		return n, from, to, err
	}
	n, length, _, from, err := s.wildcard.ReadMsgUDP(buf, s.control)
	var v4 ipv4.ControlMessage
	var v6 ipv6.ControlMessage
	if v6.Parse(s.control[:length]) == nil && v6.Dst != nil {
		to, _ = netip.AddrFromSlice(v6.Dst)
	} else if v4.Parse(s.control[:length]) == nil {
		to, _ = netip.AddrFromSlice(v4.Dst)
	}
	return n, from, to.Unmap(), err
}

// replier returns the function that answers a datagram which receive has described.
func (s *packetSocket) replier(from net.Addr, to netip.Addr) func([]byte) (int, error) {
	plain := func(datagram []byte) (int, error) { return s.WriteTo(datagram, from) }
	var source []byte
	switch {
	case !to.IsValid():
		return plain
	case to.Is4():
		source = (&ipv4.ControlMessage{Src: to.AsSlice()}).Marshal()
	default:
		source = (&ipv6.ControlMessage{Src: to.AsSlice()}).Marshal()
	}
	return func(datagram []byte) (int, error) {
		if n, _, err := s.wildcard.WriteMsgUDP(datagram, source, from.(*net.UDPAddr)); err == nil {
			return n, nil
		}
		return plain(datagram) // A broadcast address cannot be a source.
	}
}
