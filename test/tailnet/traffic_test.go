package tailnet_test

import (
	"errors"
	"net"
	"net/netip"
	"slices"
	"testing"
	"time"

	"tailscale.com/ipn"

	"github.com/tailmoor/tailmoor/test/tailnet"
)

func TestPolicyDecidesWhoConnects(t *testing.T) {
	tn := start(t, tailnet.Options{})
	web := join(t, tn, tailnet.PeerOptions{Hostname: "web", Tags: []string{"tag:web"}})
	demo := join(t, tn, tailnet.PeerOptions{User: "demo@"})
	guest := join(t, tn, tailnet.PeerOptions{User: "guest@"})
	echo(t, web, ":80", ":81")
	echo(t, demo, ":80")
	wantEcho(t, guest, at(web.IPv4, 80))

	// Each step first waits for something that only its own policy allows or denies.
	check(t, tn.SetPolicy(t.Context(), `{
		"tagOwners": {"tag:web": []}, "groups": {"group:dev": ["demo@"]},
		"grants": [{"src": ["group:dev"], "dst": ["tag:web"], "ip": ["tcp:80", "udp:81"]}],
		"acls": [{"action": "accept", "src": ["guest@"], "dst": ["tag:web:81"]}],
	}`))
	eventually(t, "the guest loses port 80", func() bool { return !connects(t, guest, at(web.IPv4, 80)) })
	wantEcho(t, guest, at(web.IPv4, 81))
	for _, addr := range []string{at(web.IPv4, 80), at(web.IPv6, 80), "web:80", "WEB.tailnet.test.:80"} {
		wantEcho(t, demo, addr)
	}
	if connects(t, demo, at(web.IPv4, 81)) {
		t.Error("a grant for UDP let TCP through")
	}
	eventually(t, "the grant works one way only", func() bool { return !connects(t, web, at(demo.IPv4, 80)) })

	check(t, tn.SetPolicy(t.Context(),
		`{"grants": [{"src": ["autogroup:tagged"], "dst": ["autogroup:member"], "ip": ["80"]}]}`))
	wantEcho(t, web, at(demo.IPv4, 80))
	eventually(t, "members lose the tagged node", func() bool { return !connects(t, demo, at(web.IPv4, 80)) })

	check(t, tn.SetPolicy(t.Context(), `{"acls": []}`))
	eventually(t, "an empty list denies all", func() bool { return !connects(t, web, at(demo.IPv4, 80)) })
	check(t, tn.SetPolicy(t.Context(), `{}`))
	wantEcho(t, guest, at(web.IPv4, 80))
}

func TestAutogroupSelfKeepsUsersApart(t *testing.T) {
	tn := start(t, tailnet.Options{Policy: `{"grants": [
		{"src": ["autogroup:member"], "dst": ["autogroup:self"], "ip": ["80"]},
		{"src": ["*"], "dst": ["*"], "ip": ["81"]},
	]}`})
	laptop := join(t, tn, tailnet.PeerOptions{User: "demo"})
	phone := join(t, tn, tailnet.PeerOptions{User: "demo"})
	guest := join(t, tn, tailnet.PeerOptions{User: "guest"})
	echo(t, laptop, ":80", ":81")
	wantEcho(t, phone, at(laptop.IPv4, 80))
	wantEcho(t, guest, at(laptop.IPv4, 81))
	if connects(t, guest, at(laptop.IPv4, 80)) {
		t.Error("another user got in")
	}
}

func TestSubnetRouteNeedsApprovalAndAGrant(t *testing.T) {
	tn := start(t, tailnet.Options{Policy: `{
		"tagOwners": {"tag:r": []}, "hosts": {"db": "10.1.0.5"},
		"grants": [{"src": ["demo@"], "dst": ["db", "tag:r", "fd00:1::/64"], "ip": ["80"]}],
	}`})
	ctx := t.Context()
	routes := prefixes("10.1.0.0/24", "10.2.0.0/24", "fd00:1::/64")
	router := join(t, tn, tailnet.PeerOptions{Tags: []string{"tag:r"}, Routes: routes})
	demo := join(t, tn, tailnet.PeerOptions{User: "demo"})
	echo(t, router, ":80", "10.1.0.5:80", "10.1.0.6:80", "[fd00:1::5]:80")
	noRoute := func(addr string) bool {
		conn, err := demo.Dial(ctx, "udp", addr)
		if err == nil {
			conn.Close()
		}
		return errors.Is(err, tailnet.ErrNoRoute)
	}
	wantEcho(t, demo, at(router.IPv4, 80))
	eventually(t, "the routes are advertised", func() bool {
		return slices.Equal(listed(t, tn, router.ID).AvailableRoutes, routes)
	})
	if !noRoute("10.1.0.5:80") {
		t.Fatal("a route that is not approved is in use")
	}

	must(tn.Client.ApproveRoutes(ctx, router.ID, routes))(t)
	wantEcho(t, demo, "10.1.0.5:80")
	wantEcho(t, demo, "[fd00:1::5]:80")
	wantDatagramEcho(t, demo, router, "10.1.0.5:80")
	if noRoute("10.1.0.6:80") || connects(t, demo, "10.1.0.6:80") {
		t.Error("the rest of the subnet should be routed, and filtered by the router")
	}
	if !noRoute("10.2.0.5:80") {
		t.Error("a route with no grant into it is shown")
	}

	check(t, router.SetRoutes(ctx))
	eventually(t, "the withdrawn route is gone", func() bool { return noRoute("10.1.0.5:80") })
}

func wantDatagramEcho(t *testing.T, from, to *tailnet.Peer, addr string) {
	t.Helper()
	server := must(to.ListenPacket("udp", addr))(t)
	client := must(from.Dial(t.Context(), "udp", addr))(t)
	defer server.Close()
	defer client.Close()
	deadline, packet := time.Now().Add(time.Minute), make([]byte, 16)
	check(t, errors.Join(server.SetDeadline(deadline), client.SetDeadline(deadline)))
	must(client.Write([]byte("hello")))(t)
	n, sender, err := server.ReadFrom(packet)
	check(t, err)
	must(server.WriteTo(packet[:n], sender))(t)
	if got := string(packet[:must(client.Read(packet))(t)]); got != "hello" {
		t.Errorf("%s answered %q", addr, got)
	}
}

func TestDialNeverUsesTheHostNetwork(t *testing.T) {
	peer := join(t, start(t, tailnet.Options{}), tailnet.PeerOptions{User: "demo"})
	host := must(net.Listen("tcp", "127.0.0.1:0"))(t)
	defer host.Close()
	_, port, _ := net.SplitHostPort(host.Addr().String())
	for _, name := range []string{"127.0.0.1", "localhost"} {
		if _, err := peer.Dial(t.Context(), "tcp", net.JoinHostPort(name, port)); !errors.Is(err, tailnet.ErrNoRoute) {
			t.Errorf("%s: %v, want ErrNoRoute", name, err)
		}
	}
}

func TestAppCapabilitiesReachTheDestination(t *testing.T) {
	tn := start(t, tailnet.Options{Policy: `{"tagOwners": {"tag:e": [], "tag:r": []}, "grants": [
		{"src": ["tag:e"], "dst": ["tag:r"], "app": {"example.com/cap/x": [{"a":1}]}},
		{"src": ["tag:e"], "dst": ["tag:r"], "app": {"example.com/cap/x": [{"a":2}]}},
	]}`})
	source := join(t, tn, tailnet.PeerOptions{Tags: []string{"tag:e"}})
	target := join(t, tn, tailnet.PeerOptions{Tags: []string{"tag:r"}})
	echo(t, target, ":80")
	sees := func(viewer *tailnet.Peer, addr netip.Addr, values int) func() bool {
		return func() bool {
			who, err := must(viewer.TSNet().LocalClient())(t).WhoIs(t.Context(), addr.String())
			return err == nil && who.UserProfile.LoginName == "tagged-devices" &&
				len(who.CapMap["example.com/cap/x"]) == values
		}
	}
	eventually(t, "the destination sees both values", sees(target, source.IPv4, 2))
	eventually(t, "the source sees none", sees(source, target.IPv4, 0))
	if connects(t, source, at(target.IPv4, 80)) {
		t.Error("a grant with no ip opened a port")
	}
}

func TestSplitDNSReachesClients(t *testing.T) {
	tn := start(t, tailnet.Options{SplitDNS: map[string][]string{"cluster.test": {"10.1.0.10"}}})
	client := must(join(t, tn, tailnet.PeerOptions{User: "demo"}).TSNet().LocalClient())(t)
	watcher := must(client.WatchIPNBus(t.Context(), ipn.NotifyInitialNetMap))(t)
	defer watcher.Close()
	//nolint:staticcheck // the first message is where a client still shows all of it
	dns := must(watcher.Next())(t).NetMap.DNS
	servers := dns.Routes["cluster.test"]
	if len(servers) != 1 || servers[0].Addr != "10.1.0.10" || !dns.Proxied || dns.Domains[0] != tailnet.BaseDomain {
		t.Errorf("DNS = %+v", dns)
	}
}
