//go:build linux

package whole

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"

	"github.com/tailscale/wireguard-go/tun"
	"gvisor.dev/gvisor/pkg/buffer"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/link/channel"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv4"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"tailscale.com/net/tstun"
)

// callerStack is TCP for one address, as WireGuard's device.
type callerStack struct {
	tun.Device
	stack *stack.Stack
	link  *channel.Endpoint
}

func newCallerStack(own netip.Addr) (*callerStack, error) {
	const nic, queueSize, mtu = 1, 64, 1280
	s := &callerStack{Device: tstun.NewFake(), link: channel.New(queueSize, mtu, ""), stack: stack.New(stack.Options{
		NetworkProtocols:   []stack.NetworkProtocolFactory{ipv4.NewProtocol},
		TransportProtocols: []stack.TransportProtocolFactory{tcp.NewProtocol},
	})}
	address := tcpip.ProtocolAddress{
		Protocol: ipv4.ProtocolNumber, AddressWithPrefix: tcpip.AddrFrom4(own.As4()).WithPrefix(),
	}
	if s.stack.CreateNIC(nic, s.link) != nil ||
		s.stack.AddProtocolAddress(nic, address, stack.AddressProperties{}) != nil {
		return nil, fmt.Errorf("cannot give a stack the address %s", own)
	}
	s.stack.SetRouteTable([]tcpip.Route{{Destination: header.IPv4EmptySubnet, NIC: nic}})
	return s, nil
}

func (s *callerStack) dial(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
	address := tcpip.FullAddress{Addr: tcpip.AddrFrom4(to.Addr().As4()), Port: to.Port()}
	return gonet.DialContextTCP(ctx, s.stack, address, ipv4.ProtocolNumber)
}

func (s *callerStack) Read(bufs [][]byte, sizes []int, offset int) (int, error) {
	pkt := s.link.ReadContext(context.Background())
	if pkt == nil {
		return 0, os.ErrClosed
	}
	defer pkt.DecRef()
	view := pkt.ToView()
	defer view.Release()
	sizes[0] = copy(bufs[0][offset:], view.AsSlice())
	return 1, nil
}

func (s *callerStack) Write(bufs [][]byte, offset int) (int, error) {
	for _, buf := range bufs {
		pkt := stack.NewPacketBuffer(stack.PacketBufferOptions{Payload: buffer.MakeWithData(buf[offset:])})
		s.link.InjectInbound(ipv4.ProtocolNumber, pkt)
		pkt.DecRef()
	}
	return len(bufs), nil
}

func (s *callerStack) Close() error {
	s.stack.Close()
	s.link.Close()
	return s.Device.Close()
}
