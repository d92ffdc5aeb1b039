package link

import (
	"bytes"
	"sync"

	"github.com/tailscale/wireguard-go/tun"
	"gvisor.dev/gvisor/pkg/buffer"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
)

// segment is a TCP packet of an open connection, whose IP header has neither options nor fragments.
type segment struct {
	ip        []byte
	addresses []byte
	// tcp includes the data.
	tcp header.TCP
}

func asSegment(packet []byte) (s segment, ok bool) {
	const tcp = uint8(header.TCPProtocolNumber)
	switch v4, v6 := header.IPv4(packet), header.IPv6(packet); {
	case len(packet) < header.IPv4MinimumSize+header.TCPMinimumSize:
		return s, false
	case header.IPVersion(packet) == header.IPv4Version:
		s.ip = packet[:header.IPv4MinimumSize]
		s.addresses = s.ip[len(s.ip)-2*header.IPv4AddressSize:]
		ok = v4.Protocol() == tcp && int(v4.HeaderLength()) == len(s.ip) && int(v4.TotalLength()) == len(packet) &&
			!v4.More() && v4.FragmentOffset() == 0
	case header.IPVersion(packet) == header.IPv6Version:
		s.ip = packet[:header.IPv6MinimumSize]
		s.addresses = s.ip[len(s.ip)-2*header.IPv6AddressSize:]
		ok = v6.NextHeader() == tcp && int(v6.PayloadLength()) == len(packet)-len(s.ip)
	}
	s.tcp = packet[len(s.ip):]
	if !ok || len(s.tcp) < header.TCPMinimumSize {
		return s, false
	}
	size := int(s.tcp.DataOffset())
	return s, size >= header.TCPMinimumSize && size <= len(s.tcp) && !s.tcp.Flags().Contains(header.TCPFlagSyn)
}

func (s segment) isIPv4() bool { return len(s.ip) == header.IPv4MinimumSize }

// intact checks the checksums. WireGuard vouches only for the way from the peer, which may be a router.
func (s segment) intact() bool {
	half := len(s.addresses) / 2
	pseudo := tun.PseudoHeaderChecksum(
		uint8(header.TCPProtocolNumber), s.addresses[:half], s.addresses[half:], uint16(len(s.tcp)))
	return ^tun.Checksum(s.tcp, pseudo) == 0 && (!s.isIPv4() || ^tun.Checksum(s.ip, 0) == 0)
}

// continuedBy reports whether next has the data that follows that of s, and nothing else that is new.
func (s segment) continuedBy(next segment) bool {
	a, b := s.tcp, next.tcp
	return a.Flags() == header.TCPFlagAck && b.Flags()&^header.TCPFlagPsh == header.TCPFlagAck &&
		len(a.Payload()) > 0 && len(b.Payload()) > 0 &&
		b.SequenceNumber() == a.SequenceNumber()+uint32(len(a.Payload())) &&
		a.SourcePort() == b.SourcePort() && a.DestinationPort() == b.DestinationPort() &&
		a.AckNumber() == b.AckNumber() && a.WindowSize() == b.WindowSize() &&
		bytes.Equal(s.addresses, next.addresses) && bytes.Equal(a.Options(), b.Options())
}

// joint is a batch of one packet, with room to grow.
type joint [1][]byte

var joints = sync.Pool{New: func() any { return &joint{make([]byte, maxPacketSize)} }}

// Write takes a batch from WireGuard. It drops the segments that are damaged, joins those that
// continue each other, and passes the result to the device. A joined packet has no valid checksum.
func (l *Link) Write(bufs [][]byte, offset int) (int, error) {
	for i := 0; i < len(bufs); {
		n := 1
		var err error
		if first, ok := asSegment(bufs[i][offset:]); !ok || first.intact() {
			if ok {
				n += countFollowers(first, bufs[i+1:], offset)
			}
			err = l.writeJoined(bufs[i:i+n], offset)
		}
		if err != nil {
			return i, err
		}
		i += n
	}
	return len(bufs), nil
}

// countFollowers returns how many packets at the start of bufs can be joined to last.
func countFollowers(last segment, bufs [][]byte, offset int) int {
	size := offset + len(last.ip) + len(last.tcp)
	for i, buf := range bufs {
		next, ok := asSegment(buf[offset:])
		if !ok || !last.continuedBy(next) {
			return i
		}
		size += len(next.tcp.Payload())
		if size > maxPacketSize || !next.intact() {
			return i
		}
		last = next
	}
	return len(bufs)
}

func (l *Link) writeJoined(run [][]byte, offset int) error {
	if len(run) == 1 {
		_, err := l.Device.Write(run, offset)
		return err
	}
	j := joints.Get().(*joint)
	defer joints.Put(j)
	j[0] = append(j[0][:0], run[0]...)
	joined, _ := asSegment(j[0][offset:])
	headers := offset + len(joined.ip) + int(joined.tcp.DataOffset())
	for _, buf := range run[1:] {
		j[0] = append(j[0], buf[headers:]...)
	}
	joined.tcp.SetFlags(uint8(header.TCP(run[len(run)-1][offset+len(joined.ip):]).Flags()))
	if size := len(j[0]) - offset; joined.isIPv4() {
		header.IPv4(joined.ip).SetTotalLength(uint16(size))
	} else {
		header.IPv6(joined.ip).SetPayloadLength(uint16(size - len(joined.ip)))
	}
	_, err := l.Device.Write(j[:], offset)
	return err
}

// Deliver is for a packet that a link's Write has passed on and the filter has admitted. If that
// is a segment, which Write has checked, Deliver gives it to the stack and returns true.
func Deliver(packet []byte, to stack.NetworkDispatcher) bool {
	s, ok := asSegment(packet)
	if !ok {
		return false
	}
	pkt := stack.NewPacketBuffer(stack.PacketBufferOptions{Payload: buffer.MakeWithData(packet)})
	defer pkt.DecRef()
	pkt.RXChecksumValidated = true
	pkt.NetworkProtocolNumber = header.IPv6ProtocolNumber
	if s.isIPv4() {
		pkt.NetworkProtocolNumber = header.IPv4ProtocolNumber
	}
	to.DeliverNetworkPacket(pkt.NetworkProtocolNumber, pkt)
	return true
}
