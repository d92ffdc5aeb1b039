package tailnet_test

import (
	"net/netip"
	"testing"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/checksum"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"tailscale.com/net/packet"
	"tailscale.com/types/ipproto"
	"tailscale.com/wgengine/netstack/gro"

	"github.com/tailmoor/tailmoor/test/tailnet"
)

// packetCounter stands in for a network stack.
type packetCounter struct {
	stack.NetworkDispatcher
	packets int
}

func (c *packetCounter) DeliverNetworkPacket(tcpip.NetworkProtocolNumber, *stack.PacketBuffer) {
	c.packets++
}

// midstream returns a segment that gVisor holds, in the hope of more to join to it.
func midstream(src, dst netip.Addr, port uint16, index uint32) *packet.Parsed {
	const data = 100
	segment := make(header.TCP, header.TCPMinimumSize+data)
	segment.Encode(
		&header.TCPFields{
			SrcPort:    port,
			DstPort:    1,
			SeqNum:     index * data,
			DataOffset: header.TCPMinimumSize,
			Flags:      header.TCPFlagAck,
		},
	)
	pseudo := header.PseudoHeaderChecksum(
		header.TCPProtocolNumber,
		tcpip.AddrFrom4(src.As4()),
		tcpip.AddrFrom4(dst.As4()),
		header.TCPMinimumSize+data,
	)
	segment.SetChecksum(^checksum.Checksum(segment, pseudo))
	var p packet.Parsed
	p.Decode(packet.Generate(packet.IP4Header{IPProto: ipproto.TCP, Src: src, Dst: dst}, segment))
	return &p
}

func TestEveryFlowInABatchIsDeliveredWithIt(t *testing.T) {
	tun := join(t, start(t, tailnet.Options{}), tailnet.PeerOptions{User: "demo@"}).TSNet().Sys().Tun.Get()
	const flows = 20 // More than there are buckets.
	var delivered packetCounter
	batch := gro.NewGRO()
	batch.SetDispatcher(&delivered)
	for port := range uint16(flows) {
		for index := range uint32(3) {
			p := midstream(netip.MustParseAddr("100.64.0.9"), netip.MustParseAddr("10.20.0.2"), 1000+port, index)
			_, batch = tun.PostFilterPacketInboundFromWireGuard(p, tun, batch)
		}
	}
	batch.Flush()
	if delivered.packets != flows {
		t.Errorf("the peer got %d packets, want one joined packet for each of %d flows", delivered.packets, flows)
	}
}
