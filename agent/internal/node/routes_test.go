package node

import (
	"bytes"
	"context"
	"crypto/x509"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"tailscale.com/tailcfg"
	"tailscale.com/types/dnstype"
	"tailscale.com/types/netmap"

	"github.com/tailmoor/tailmoor/test/tailnet"
)

const routedPolicy = `{
	"tagOwners": {"tag:router": []},
	"autoApprovers": {"routes": {"10.20.0.0/24": ["tag:router"], "fd10::/64": ["tag:router"]}},
	"grants": [{"src": ["*"], "dst": ["*"], "ip": ["*"]}]}`

// startRouter returns a node whose routed addresses answer TCP with reply, and
// a peer that can reach them.
func startRouter(ctx context.Context, t *testing.T, reply []byte) (*Node, *tailnet.Peer) {
	t.Helper()
	return startRouterOn(ctx, t, tailnet.New(t, tailnet.Options{Policy: routedPolicy}), reply)
}

func startRouterOn(ctx context.Context, t *testing.T, tn *tailnet.Tailnet, reply []byte) (*Node, *tailnet.Peer) {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	key, err := tn.TaggedKey(ctx, "tag:router")
	check(err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(tn.CAPEM)
	n, err := Start(
		Config{
			Server:   tn.URL,
			Hostname: "router",
			AuthKey:  key,
			Dir:      t.TempDir(),
			Roots:    roots,
			Logger:   slog.New(slog.DiscardHandler),
		},
	)
	check(err)
	t.Cleanup(n.Close)
	check(n.WaitJoined(ctx, func(string) {}))
	n.HandleTCP(func(_, _ netip.AddrPort) func(net.Conn) {
		return func(c net.Conn) {
			_, _ = c.Write(reply)
			c.Close()
		}
	})
	check(n.Advertise([]netip.Prefix{netip.MustParsePrefix("10.20.0.0/24"), netip.MustParsePrefix("fd10::/64")}))
	peer, err := tn.Join(ctx, tailnet.PeerOptions{User: "demo@"})
	check(err)
	check(peer.WaitReachable(ctx, "10.20.0.1:1"))
	return n, peer
}

func TestAReplyFromAFreshRoutedAddressOutlivesItsHandler(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	reply := bytes.Repeat([]byte("x"), 500_000)
	_, peer := startRouter(ctx, t, reply)
	conn, err := peer.Dial(ctx, "tcp", "10.20.0.2:1")
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(30 * time.Second))
	if got, err := io.ReadAll(conn); err != nil || len(got) != len(reply) {
		t.Errorf("got %d of %d bytes, and %v", len(got), len(reply), err)
	}
}

func TestRoutedDatagramsArriveWholeAndLeaveNoAddressBehind(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	n, peer := startRouter(ctx, t, nil)
	n.HandleUDP(func(_, _ netip.AddrPort) func(net.Conn) {
		return func(c net.Conn) {
			defer c.Close()
			size, _ := c.Read(make([]byte, 1<<16))
			fmt.Fprint(c, size)
		}
	})
	hosts := map[string]bool{"10.20.0.2": true, "10.20.0.3": true, "fd10::2": true}
	for host := range hosts {
		conn, err := peer.Dial(ctx, "udp", net.JoinHostPort(host, "1"))
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		buf := make([]byte, 10)
		for size := 0; string(buf[:size]) != "8000"; size, _ = conn.Read(buf) {
			if ctx.Err() != nil {
				t.Fatalf("%s got no whole datagram", host)
			}
			// Each fragment but the first starts like an ICMPv6 echo request.
			_, _ = conn.Write(bytes.Repeat([]byte{128, 0}, 4000))
			_ = conn.SetReadDeadline(time.Now().Add(2 * time.Second))
		}
	}
	for _, registered := range n.stack.AllAddresses()[onlyNIC] {
		if hosts[registered.AddressWithPrefix.Address.String()] {
			t.Errorf("%s is still registered", registered.AddressWithPrefix)
		}
	}
}

func TestNamesComeFromPeersRecordsAndSplitDNS(t *testing.T) {
	peer := func(name, address string) tailcfg.NodeView {
		return (&tailcfg.Node{Name: name, Addresses: []netip.Prefix{netip.MustParsePrefix(address)}}).View()
	}
	names := namesOf(&netmap.NetworkMap{
		SelfNode: peer("self.tail.corp.test.", "100.64.0.1/32"),
		Peers: []tailcfg.NodeView{
			peer("DB.tail.corp.test.", "100.64.0.2/32"),
			peer("erp.tail.corp.test.", "100.64.0.3/32"),
		},
		DNS: tailcfg.DNSConfig{
			ExtraRecords: []tailcfg.DNSRecord{
				{Name: "erp.tail.corp.test", Type: "A", Value: "10.0.0.1"},
				{Name: "Six.example.", Value: "fd10::1"},
				{Name: "text.example", Type: "TXT", Value: "10.0.0.2"},
			},
			Routes: map[string][]*dnstype.Resolver{
				"Corp.test.": {{Addr: "https://resolver.example"}, {Addr: "10.0.0.53"}},
			},
		},
	})
	want := map[string][]netip.Addr{
		"db.tail.corp.test":  {netip.MustParseAddr("100.64.0.2")},
		"erp.tail.corp.test": {netip.MustParseAddr("10.0.0.1")},
		"six.example":        {netip.MustParseAddr("fd10::1")},
	}
	if diff := cmp.Diff(want, names.Hosts, cmpopts.EquateComparable(netip.Addr{})); diff != "" {
		t.Error(diff)
	}
	for name, want := range map[string]string{
		"corp.test": "[10.0.0.53:53]", "a.b.corp.test": "[10.0.0.53:53]", "gone.tail.corp.test": "[]",
		"notcorp.test": "[]",
	} {
		if got := fmt.Sprint(names.Resolvers(name)); got != want {
			t.Errorf("the resolvers of %s are %s, want %s", name, got, want)
		}
	}
}
