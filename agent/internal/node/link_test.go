package node

import (
	"context"
	"io"
	"net"
	"net/netip"
	"reflect"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"tailscale.com/types/nettype"

	"github.com/tailmoor/tailmoor/test/tailnet"
)

func wantReply(ctx context.Context, t *testing.T, peer *tailnet.Peer, want string) {
	t.Helper()
	conn, err := peer.Dial(ctx, "tcp", "10.20.0.2:1")
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if got, err := io.ReadAll(conn); string(got) != want {
		t.Errorf("got %q and %v", got, err)
	}
}

func TestANewSocketIsAdoptedToo(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	n, peer := startRouter(ctx, t, []byte("alive"))
	conn := n.sys.MagicSock.Get()
	conn.Rebind()
	awaitTrue(ctx, t, "the socket is adopted", func() bool {
		socket := *private.socketInUse.of(private.socket4.of(conn)).Load()
		return runtime.GOOS != "linux" || isAdopted(t, socket)
	})
	wantReply(ctx, t, peer, "alive")
}

func isAdopted(t *testing.T, socket nettype.PacketConn) bool {
	target, r := behind(socket)
	var calls opaqueField[unexported]
	calls.resolve(r, func(reflect.Type) bool { return true }, "xpc")
	if r.err != nil {
		t.Fatal(r.err)
	}
	return calls.of(target).Elem().Elem().Type().String() == "link.socket"
}

func TestPacketsGoTsnetsWayWhileAPeerHasRules(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	n, peer := startRouter(ctx, t, []byte("alive"))
	tun := n.sys.Tun.Get()
	if hasPeerRules(tun) {
		t.Fatal("an ordinary tailnet has rules for peers")
	}
	setEmptyRoutes(tun.SetPeerRoutes, n.Addresses()[0])
	if !hasPeerRules(tun) {
		t.Fatal("the rules went unnoticed")
	}
	wantReply(ctx, t, peer, "alive")
}

// setEmptyRoutes saves importing the module of the table's type.
func setEmptyRoutes[Table any](set func(v4, v6 netip.Addr, routes *Table), own netip.Addr) {
	set(own, netip.Addr{}, new(Table))
}

func TestWhenReadableRunsForDataAndForEveryKindOfEnd(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	n, peer := startRouter(ctx, t, nil)
	accepted := make(chan *Conn, 1)
	n.HandleTCP(func(_, dst netip.AddrPort) func(net.Conn) {
		if dst.Port() != 2 {
			return nil
		}
		return func(c net.Conn) { accepted <- c.(*Conn) }
	})
	for name, event := range map[string]func(ours *Conn, theirs net.Conn){
		"data":        func(_ *Conn, theirs net.Conn) { _, _ = theirs.Write([]byte("x")) },
		"their close": func(_ *Conn, theirs net.Conn) { theirs.Close() },
		"our close":   func(ours *Conn, _ net.Conn) { ours.Close() },
		"revocation":  func(ours *Conn, _ net.Conn) { ours.revoke() },
	} {
		theirs, err := peer.Dial(ctx, "tcp", "10.20.0.2:2")
		if err != nil {
			t.Fatal(err)
		}
		ours := <-accepted
		var runs atomic.Int32
		ours.WhenReadable(func() { runs.Add(1) })
		event(ours, theirs)
		awaitTrue(ctx, t, "it has run after "+name, func() bool { return runs.Load() == 1 })
		ours.WhenReadable(func() { runs.Add(1) })
		awaitTrue(ctx, t, "it runs at once after "+name, func() bool { return runs.Load() == 2 })
		ours.Close()
		theirs.Close()
	}
}
