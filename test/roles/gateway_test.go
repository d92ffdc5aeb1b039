package roles

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"tailscale.com/tailcfg"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

var lan4, lan6, annex = prefix("10.20.0.0/24"), prefix("fd10:20::/64"), prefix("10.30.0.0/24")

func router(routes ...netip.Prefix) envelope.Envelope {
	return envelope.Envelope{Gateway: &envelope.Gateway{Routes: routes}}
}

func ping(t *testing.T, peer *tailnet.Peer, host string, wait time.Duration) error {
	ctx, cancel := context.WithTimeout(t.Context(), wait)
	defer cancel()
	result, err := must(peer.TSNet().LocalClient()).Ping(ctx, addr(host), tailcfg.PingICMP)
	if err == nil && result.Err != "" {
		err = fmt.Errorf("ping %s: %s", host, result.Err)
	}
	return err
}

func awaitAdvertised(t *testing.T, tn *tailnet.Tailnet, id string, want ...netip.Prefix) {
	t.Helper()
	eventually(t, func() error { return advertises(t, tn, id, want...) })
}

func advertises(t *testing.T, tn *tailnet.Tailnet, id string, want ...netip.Prefix) error {
	got := must(tn.Client.Node(t.Context(), id)).AvailableRoutes
	slices.SortFunc(got, netip.Prefix.Compare)
	if !slices.Equal(got, want) {
		return fmt.Errorf("the node advertises %v, want %v", got, want)
	}
	return nil
}

func TestGatewayRoutesTCPUDPAndPing(t *testing.T) {
	t.Parallel()
	tn := tailnet.New(t, tailnet.Options{Policy: policy(allowAll)})
	hosts := newSite(t)
	client := join(t, tn, "client", "tag:client")
	gateway := start(t, tn, router(lan4, lan6), hosts.dial, nil)

	for _, network := range []string{"10.20.0.", "fd10:20::"} {
		check(t, client.WaitReachable(t.Context(), at(network+"1", echoPort)))
		// Each on an address never used before: netstack would otherwise still own
		// it, and the end of a reply would get through by luck.
		check(t, halfClose(dialPeer(t, client, "tcp", at(network+"2", latePort))))
		udp := dialPeer(t, client, "udp", at(network+"3", echoPort))
		sizes := []int{1, 1200, 8000}
		if strings.Contains(network, ":") {
			// A plain tsnet client drops IPv6 fragments. The netns suite has a kernel for those.
			sizes = sizes[:2]
		}
		for _, size := range sizes {
			eventually(t, func() error {
				_ = udp.SetDeadline(time.Now().Add(3 * time.Second))
				return roundTrip(udp, size)
			})
		}
		eventually(t, func() error { return ping(t, client, network+"4", 3*time.Second) })
		if _, err := client.Dial(
			t.Context(),
			"tcp",
			at(network+"5", closedPort),
		); err == nil ||
			!strings.Contains(err.Error(), "refused") {
			t.Errorf("a closed port gave %v, want a refusal", err)
		}
	}
	gateway.awaitMetric(`tailmoor_gateway_flows{protocol="udp"} 2`)
	gateway.awaitMetric(`tailmoor_tcp_connections_total{result="dial_failed",target="10.20.0.0/24"} 1`)

	if ping(t, client, silentHost, time.Second) == nil {
		t.Error("a silent host answered a ping")
	}
	gateway.awaitMetric(`tailmoor_gateway_echo_requests_total{result="unanswered"} 1`)

	own := gateway.status().Node.Addresses[0].String()
	eventually(t, func() error { return ping(t, client, own, 3*time.Second) })
	for _, port := range []uint16{echoPort, 53, netip.MustParseAddrPort(gateway.address).Port()} {
		if _, err := client.Dial(
			t.Context(),
			"tcp",
			at(own, port),
		); err == nil ||
			!strings.Contains(err.Error(), "refused") {
			t.Errorf("port %d of the gateway's tailnet address gave %v, want a refusal", port, err)
		}
	}
}

func TestGatewayFollowsRouteChangesAndWithdrawsWhenStopped(t *testing.T) {
	t.Parallel()
	tn := tailnet.New(t, tailnet.Options{Policy: policy(allowAll)})
	hosts := newSite(t)
	client := join(t, tn, "client", "tag:client")
	gateway := start(t, tn, router(lan4, annex), hosts.dial, nil)
	id := gateway.status().Node.ID
	check(t, client.WaitReachable(t.Context(), "10.20.0.1:7"))
	check(t, client.WaitReachable(t.Context(), "10.30.0.1:7"))
	stays := dialPeer(t, client, "tcp", "10.20.0.1:7")
	goes := dialPeer(t, client, "tcp", "10.30.0.1:7")
	check(t, roundTrip(goes, 10))
	check(t, roundTrip(dialPeer(t, client, "udp", "10.30.0.1:7"), 10))

	gateway.envelope.Gateway.Routes = []netip.Prefix{lan6, lan4}
	gateway.reload()
	gateway.awaitMetric(`tailmoor_gateway_flows{protocol="udp"} 0`)
	expectReset(t, goes)
	awaitAdvertised(t, tn, id, lan4, lan6)
	check(t, client.WaitReachable(t.Context(), "[fd10:20::1]:7"))
	check(t, roundTrip(stays, 10))
	if got := gateway.status().Gateway.Routes; !slices.Equal(got, []netip.Prefix{lan4, lan6}) {
		t.Errorf("the status has the routes %v", got)
	}

	gateway.stop()
	expectReset(t, stays)
	awaitAdvertised(t, tn, id)
}
