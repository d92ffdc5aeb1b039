package udpproxy

import (
	"net"
	"net/netip"

	"github.com/tailmoor/tailmoor/proxy/udpsource"
)

// messageConn is a [*net.UDPConn], or a type that embeds one.
type messageConn interface {
	udpsource.Socket
	ReadMsgUDP(b, control []byte) (n, controlLength, flags int, from *net.UDPAddr, err error)
	WriteMsgUDP(b, control []byte, to *net.UDPAddr) (n, controlLength int, err error)
}

// packetSocket is a [net.PacketConn] that replies from the address that was asked.
type packetSocket struct {
	net.PacketConn
	// wildcard is nil unless the socket reports where a datagram was sent.
	wildcard messageConn
	control  []byte
}

func newPacketSocket(pc net.PacketConn) *packetSocket {
	s := &packetSocket{PacketConn: pc}
	if udp, ok := pc.(messageConn); ok && udpsource.Enable(udp) {
		s.wildcard = udp
		s.control = udpsource.NewBuffer()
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
	return n, from, udpsource.Destination(s.control[:length]), err
}

// replier returns the function that answers a datagram which receive has described.
func (s *packetSocket) replier(from net.Addr, to netip.Addr) func([]byte) (int, error) {
	plain := func(datagram []byte) (int, error) { return s.WriteTo(datagram, from) }
	source := udpsource.From(to)
	if source == nil {
		return plain
	}
	return func(datagram []byte) (int, error) {
		if n, _, err := s.wildcard.WriteMsgUDP(datagram, source, from.(*net.UDPAddr)); err == nil {
			return n, nil
		}
		return plain(datagram) // A broadcast address cannot be a source.
	}
}
