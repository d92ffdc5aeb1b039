package node

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/tailscale/wireguard-go/device"

	"github.com/tailmoor/tailmoor/test/tailnet"
)

func (p pool) inUse() uint32 {
	p.returned.L.Lock()
	defer p.returned.L.Unlock()
	return *p.taken
}

func awaitTrue(ctx context.Context, t *testing.T, what string, holds func() bool) {
	t.Helper()
	for !holds() {
		if ctx.Err() != nil {
			t.Fatalf("it never came true that %s", what)
		}
		time.Sleep(5 * time.Millisecond)
	}
}

func TestPacketsWaitOutsideWireGuardAndWindowsReturnToTheBudget(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	n, peer := startRouter(ctx, t, nil)
	sent := bytes.Repeat([]byte("0123456789"), 200_000)
	n.HandleTCP(func(_, _ netip.AddrPort) func(net.Conn) {
		return func(c net.Conn) {
			defer c.Close()
			c.(*Conn).AwaitRead()
			got, _ := io.ReadAll(c)
			_, _ = c.Write(got) // The peer compares.
		}
	})
	conn, err := peer.Dial(ctx, "tcp", "10.20.0.2:1")
	if err != nil {
		t.Fatal(err)
	}
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	_, _ = conn.Write(sent)
	spent := func() int64 {
		n.budget.mu.Lock()
		defer n.budget.mu.Unlock()
		return n.budget.spent
	}
	awaitTrue(ctx, t, "the window has grown", func() bool { return spent() > 0 })
	_ = conn.(interface{ CloseWrite() error }).CloseWrite()
	if got, err := io.ReadAll(conn); err != nil || !bytes.Equal(got, sent) {
		t.Fatalf("got %d of %d bytes, and %v", len(got), len(sent), err)
	}
	awaitTrue(ctx, t, "the budget is whole", func() bool { return spent() == 0 })

	// With its senders held up, WireGuard would take every one of these.
	dev, err := wireGuardDevice(n.sys.Engine.Get())
	if err != nil {
		t.Fatal(err)
	}
	out := poolOf(*private.outboundPool.of(dev))
	most := uint32(dev.BatchSize()) + n.budget.packets
	udp, err := n.Dial(ctx, "udp", netip.AddrPortFrom(peer.IPv4, 9))
	if err != nil {
		t.Fatal(err)
	}
	defer udp.Close()
	var socketsMu field[device.Device, sync.RWMutex]
	r := new(resolver)
	socketsMu.resolve(r, "net", "RWMutex")
	if r.err != nil {
		t.Fatal(r.err)
	}
	sockets := socketsMu.of(dev)
	sockets.Lock()
	for range n.budget.packets + 200 {
		_, _ = udp.Write([]byte("x"))
	}
	for out.inUse() <= most && ctx.Err() == nil {
		time.Sleep(time.Millisecond)
	}
	time.Sleep(100 * time.Millisecond)
	held := out.inUse()
	sockets.Unlock()
	// A keepalive does not wait its turn.
	if held <= most || held > most+5 {
		t.Errorf("WireGuard held %d packets, and the bound is %d", held, most)
	}
	awaitTrue(ctx, t, "all are sent", func() bool { return out.inUse() == uint32(dev.BatchSize()) })
}

func TestPacketsForDeadPeersHoldUpNoOther(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	tn := tailnet.New(t, tailnet.Options{Policy: routedPolicy})
	n, peer := startRouterOn(ctx, t, tn, []byte("alive"))
	dev, err := wireGuardDevice(n.sys.Engine.Get())
	if err != nil {
		t.Fatal(err)
	}
	// Each never answers a handshake, and WireGuard would keep a batch of packets for it.
	for range 5 {
		key, err := tn.UserKey(ctx, "demo@")
		if err != nil {
			t.Fatal(err)
		}
		dead, err := tn.Register(ctx, tailnet.DeviceOptions{AuthKey: key})
		if err != nil {
			t.Fatal(err)
		}
		var udp net.Conn
		awaitTrue(ctx, t, "the node knows the dead peer", func() bool {
			udp, err = n.Dial(ctx, "udp", netip.AddrPortFrom(dead.IPv4, 9))
			return err == nil
		})
		for range dev.BatchSize() {
			_, _ = udp.Write([]byte("x"))
		}
		udp.Close()
	}
	wantReply(ctx, t, peer, "alive")
	if held := poolOf(
		*private.outboundPool.of(dev),
	).inUse() -
		uint32(
			dev.BatchSize(),
		); held == 0 ||
		held > n.budget.packets+10 {
		t.Errorf("WireGuard holds %d packets, and the bound is %d", held, n.budget.packets)
	}
}
