package node

import (
	"context"
	"errors"
	"io"
	"sync/atomic"
	"testing"
	"time"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/link/loopback"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv4"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
)

// gappy is a link that, while losing is set, loses one segment again and again.
type gappy struct {
	stack.LinkEndpoint
	losing atomic.Bool
	lost   atomic.Uint32
}

func (*gappy) MTU() uint32 { return defaultMTU }

func (g *gappy) WritePackets(packets stack.PacketBufferList) (int, tcpip.Error) {
	if p := packets.AsSlice()[0]; g.losing.Load() && p.Data().Size() > 0 {
		at := header.TCP(p.TransportHeader().Slice()).SequenceNumber()
		g.lost.CompareAndSwap(0, at)
		if g.lost.Load() == at {
			return packets.Len(), nil
		}
	}
	return g.LinkEndpoint.WritePackets(packets)
}

func TestCuttingAWindowLosesNothingThatThePeerWasOffered(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	for !cutBehindAGap(ctx, t) {
		if ctx.Err() != nil {
			t.Fatal("never did much wait behind the gap")
		}
	}
}

// cutBehindAGap is false if too little came behind the gap to show anything. That
// happens when the sender has slowed down, after a timeout on a busy machine.
func cutBehindAGap(ctx context.Context, t *testing.T) (shown bool) {
	s := stack.New(stack.Options{
		NetworkProtocols: []stack.NetworkProtocolFactory{
			ipv4.NewProtocol,
		},
		TransportProtocols: []stack.TransportProtocolFactory{tcp.NewProtocol},
	})
	defer s.Destroy()
	link := &gappy{LinkEndpoint: loopback.New()}
	at := tcpip.FullAddress{NIC: onlyNIC, Addr: tcpip.AddrFrom4([4]byte{127, 0, 0, 1}), Port: 1}
	// The dial fails if one of these has.
	_ = s.CreateNIC(onlyNIC, link)
	_ = s.AddProtocolAddress(
		onlyNIC,
		tcpip.ProtocolAddress{Protocol: ipv4.ProtocolNumber, AddressWithPrefix: at.Addr.WithPrefix()},
		stack.AddressProperties{},
	)
	s.SetRouteTable([]tcpip.Route{{Destination: header.IPv4EmptySubnet, NIC: onlyNIC}})
	l, listenErr := gonet.ListenTCP(s, at, ipv4.ProtocolNumber)
	dialled, err := gonet.DialContextTCP(ctx, s, at, ipv4.ProtocolNumber)
	if err := errors.Join(listenErr, err); err != nil {
		t.Fatal(err)
	}
	sender, err := l.Accept()
	if err != nil {
		t.Fatal(err)
	}
	conn := (&Node{budget: newBudget(sizesFor(0, 0))}).newConn(dialled)
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	data := make([]byte, mib/2)
	pass := func(meanwhile func()) {
		t.Helper()
		_, _ = sender.Write(data) // It fits the send buffer, and the reader checks.
		meanwhile()
		if n, err := io.ReadFull(conn, data); err != nil {
			t.Fatalf("after %d bytes: %v", n, err)
		}
	}
	for range 3 {
		pass(func() {})
	}
	buffer := conn.receiving.buffer.(receiveBuffer)
	conn.receiving.close()
	pass(func() {
		awaitTrue(ctx, t, "all has arrived unread", func() bool { return buffer.queued() == int64(len(data)) })
	})

	link.losing.Store(true)
	pass(func() {
		used := private.receiveMemory.of(buffer.Endpoint)
		for giveUp := time.Now().Add(time.Second); !shown && time.Now().Before(giveUp); time.Sleep(time.Millisecond) {
			shown = used.Load() > 2*receiveCost*baseWindow
		}
		conn.receiving.close()
		link.losing.Store(false)
	})

	conn.receiving.budget.window = baseWindow
	for conn.receiving.size > baseWindow {
		pass(func() {})
		if ctx.Err() != nil {
			t.Fatalf("the window stays at %d", conn.receiving.size)
		}
	}
	return shown
}
