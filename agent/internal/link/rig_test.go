package link

import (
	"bytes"
	"io"
	"net/netip"
	"testing"

	"github.com/tailscale/wireguard-go/tun"
	"gvisor.dev/gvisor/pkg/buffer"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/checksum"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"tailscale.com/net/packet"
	"tailscale.com/types/ipproto"
)

const (
	offset    = 16
	batchSize = 128
	mss       = 1000
)

// device has room for one packet, as tsnet's has.
type device struct {
	tun.Device
	outbound chan []byte
	written  [][]byte
}

func (d *device) InjectOutbound(packet []byte) error {
	d.outbound <- packet
	return nil
}

func (d *device) Read(bufs [][]byte, sizes []int, offset int) (int, error) {
	select {
	case packet := <-d.outbound:
		sizes[0] = copy(bufs[0][offset:], packet)
		return 1, nil
	default:
		return 0, io.EOF
	}
}

func (d *device) Write(bufs [][]byte, offset int) (int, error) {
	for _, buf := range bufs {
		d.written = append(d.written, bytes.Clone(buf[offset:]))
	}
	return len(bufs), nil
}

type rig struct {
	*Link
	device    *device
	room      int
	inspected int
}

func newRig(t testing.TB) *rig {
	r := &rig{device: &device{outbound: make(chan []byte, 1)}, room: batchSize}
	r.Link = New(r.device, Hooks{
		AwaitRoom: func() int { return r.room },
		Inspect:   func(*packet.Parsed) { r.inspected++ },
	})
	t.Cleanup(r.Discard)
	return r
}

// batch returns what WireGuard would be given now.
func (r *rig) batch() (packets [][]byte) {
	bufs := make([][]byte, batchSize)
	for i := range bufs {
		bufs[i] = make([]byte, 2*mss)
	}
	sizes := make([]int, batchSize)
	n, _ := r.Read(bufs, sizes, offset)
	for i := range n {
		packets = append(packets, bufs[i][offset:offset+sizes[i]])
	}
	return packets
}

// spec describes a TCP packet. Its flags always include ACK.
type spec struct {
	ipv6      bool
	otherHost bool
	port      uint16
	seq, ack  uint32
	flags     header.TCPFlags
	options   []byte
	data      []byte
}

func (s spec) addresses() (src, dst netip.Addr) {
	src, dst = netip.MustParseAddr("100.64.0.1"), netip.MustParseAddr("100.64.0.9")
	if s.ipv6 {
		src, dst = netip.MustParseAddr("fd7a::1"), netip.MustParseAddr("fd7a::9")
	}
	if s.otherHost {
		src = src.Next()
	}
	return src, dst
}

// encode leaves the checksum as an offloading stack does, if partial is set.
func (s spec) encode(partial bool) []byte {
	size := header.TCPMinimumSize + len(s.options)
	tcp := header.TCP(bytes.Join([][]byte{make([]byte, header.TCPMinimumSize), s.options, s.data}, nil))
	tcp.Encode(&header.TCPFields{
		SrcPort: s.port, DstPort: 443, SeqNum: s.seq, AckNum: s.ack, DataOffset: uint8(size),
		Flags: s.flags | header.TCPFlagAck,
	})
	src, dst := s.addresses()
	sum := header.PseudoHeaderChecksum(header.TCPProtocolNumber,
		tcpip.AddrFromSlice(src.AsSlice()), tcpip.AddrFromSlice(dst.AsSlice()), uint16(len(tcp)))
	if !partial {
		sum = ^checksum.Checksum(tcp, sum)
	}
	tcp.SetChecksum(sum)
	if s.ipv6 {
		return packet.Generate(packet.IP6Header{IPProto: ipproto.TCP, Src: src, Dst: dst}, tcp)
	}
	return packet.Generate(packet.IP4Header{IPProto: ipproto.TCP, Src: src, Dst: dst}, tcp)
}

// send writes a packet as the stack would. owner may be nil.
func (r *rig) send(owner *Flow, s spec) tcpip.Error {
	whole := s.encode(true)
	gso := stack.GSO{
		Type: stack.GSOTCPv4, NeedsCsum: true, CsumOffset: header.TCPChecksumOffset, MSS: mss,
		L3HdrLen: header.IPv4MinimumSize,
	}
	pkt := stack.NewPacketBuffer(stack.PacketBufferOptions{
		ReserveHeaderBytes: 200, Payload: buffer.MakeWithData(s.data),
	})
	defer pkt.DecRef()
	if s.ipv6 {
		gso.Type = stack.GSOTCPv6
		gso.L3HdrLen = header.IPv6MinimumSize
		pkt.NetworkProtocolNumber = header.IPv6ProtocolNumber
	}
	copy(pkt.TransportHeader().Push(header.TCPMinimumSize+len(s.options)), whole[gso.L3HdrLen:])
	copy(pkt.NetworkHeader().Push(int(gso.L3HdrLen)), whole)
	pkt.GSOOptions = gso
	pkt.TransportProtocolNumber = header.TCPProtocolNumber
	if owner != nil {
		pkt.Owner = owner
	}
	return r.WritePacket(pkt)
}

func (r *rig) sendDatagram() tcpip.Error {
	pkt := stack.NewPacketBuffer(stack.PacketBufferOptions{})
	defer pkt.DecRef()
	pkt.TransportProtocolNumber = header.UDPProtocolNumber
	return r.WritePacket(pkt)
}

func text(size int) []byte {
	data := make([]byte, size)
	for i := range data {
		data[i] = byte(i % 251)
	}
	return data
}
