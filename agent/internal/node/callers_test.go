package node

import (
	"context"
	"net/netip"
	"slices"
	"testing"
	"time"

	"tailscale.com/tailcfg"
	"tailscale.com/types/ipproto"
	"tailscale.com/wgengine/filter"

	"github.com/tailmoor/tailmoor/envelope"
)

func TestIdentifyAllocatesNothingAndKnowsOnlyPeers(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	n, peer := startRouter(ctx, t, nil)
	if n.Identify(peer.IPv4) == nil || n.Identify(peer.IPv6) == nil {
		t.Fatal("the peer is unknown")
	}
	// The node's own goroutines allocate too, but far less than once a run.
	if allocations := testing.AllocsPerRun(200_000, func() { n.Identify(peer.IPv4) }); allocations != 0 {
		t.Errorf("a lookup makes %v allocations", allocations)
	}
	for _, stranger := range append(n.Addresses(), netip.MustParseAddr("100.99.0.1"), netip.MustParseAddr("10.20.0.1"),
		netip.MustParseAddr("127.0.0.1")) {
		if n.Identify(stranger) != nil {
			t.Errorf("%s is taken for a peer", stranger)
		}
	}
	if n.admit(ipproto.UDP, netip.AddrPortFrom(peer.IPv4, 0), netip.MustParseAddrPort("10.20.0.1:7")) != nil {
		t.Error("a flow from port 0 is admitted")
	}

	// The policy changes between a connection's first packet and its handshake's end.
	f := n.admit(ipproto.TCP, netip.AddrPortFrom(peer.IPv4, 1000), netip.MustParseAddrPort("10.20.0.1:7"))
	n.sys.Engine.Get().SetFilter(filter.NewAllowNone(t.Logf, nil))
	var conn fakeConn
	n.track(f, &conn)
	if !conn.revoked {
		t.Error("a connection outlived the policy that admitted its first packet")
	}
}

type fakeConn struct{ revoked bool }

func (c *fakeConn) over() bool { return c.revoked }

func (c *fakeConn) revoke() { c.revoked = true }

func TestAFlowBelongsToItsNodeAndNotToItsRouter(t *testing.T) {
	all := filter.NewAllowAllForTest(t.Logf)
	peer := new(tailcfg.Node).View()
	for name, c := range map[string]struct {
		owner tailcfg.NodeID
		from  source
		want  bool
	}{
		"the same node":               {1, source{peer, 1}, true},
		"a new node with the address": {1, source{peer, 2}, false},
		"a route over a gone node":    {1, source{peer, 0}, false},
		"behind any router":           {0, source{peer, 0}, true},
		"behind no router":            {0, source{}, false},
	} {
		f := flow{
			proto: ipproto.TCP,
			src:   netip.MustParseAddr("10.1.0.1"),
			dst:   netip.MustParseAddrPort("10.20.0.1:7"),
			owner: c.owner,
		}
		if got := f.admitted(all, c.from); got != c.want {
			t.Errorf("%s: admitted is %t", name, got)
		}
	}
}

func TestAMalformedCapabilityValueOpensNothing(t *testing.T) {
	got := exposesOf(tailcfg.PeerCapMap{
		envelope.Capability: {
			`{"exposes":["a"]}`,
			`{"exposes":["x",1]}`,
			`{"exposes":"x"}`,
			`"x"`,
			`["x"]`,
			`null`,
			``,
			`{"exposes":["b"]}`,
		},
		"example.com/cap/x": {`{"exposes":["x"]}`},
	})
	if !slices.Equal(got, []string{"a", "b"}) {
		t.Errorf("got %q", got)
	}
}

func TestTheCacheOfCallersIsBounded(t *testing.T) {
	var c callers
	addr := netip.MustParseAddr("100.64.0.0")
	for range maxCallers + 100 {
		addr = addr.Next()
		c.put(addr, cachedCaller{})
	}
	held := 0
	for range c.byAddr.Range {
		held++
	}
	if newest := c.get(addr) != nil; !newest || held != maxCallers {
		t.Errorf("it holds %d, the newest among them: %t", held, newest)
	}
}
