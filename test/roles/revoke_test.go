package roles

import (
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

func query(conn net.Conn, wait time.Duration) error {
	client := dns.Client{Timeout: wait}
	_, _, err := client.ExchangeWithConn(new(dns.Msg).SetQuestion("nas.corp.test.", dns.TypeA), &dns.Conn{Conn: conn})
	return err
}

func datagramTrip(conn net.Conn) error {
	_ = conn.SetDeadline(time.Now().Add(time.Second))
	// Every datagram is alike, so a late answer does as well as the right one.
	if _, err := conn.Write([]byte("ping")); err != nil {
		return err
	}
	_, err := conn.Read(make([]byte, 100))
	return err
}

// routedFlows are one peer's flows to a host behind the gateway.
type routedFlows struct{ tcp4, tcp6, udp net.Conn }

func openRouted(t *testing.T, peer *tailnet.Peer) routedFlows {
	t.Helper()
	check(t, peer.WaitReachable(t.Context(), "10.20.0.1:7"))
	check(t, peer.WaitReachable(t.Context(), "[fd10:20::1]:7"))
	f := routedFlows{
		dialPeer(t, peer, "tcp", "10.20.0.1:7"),
		dialPeer(t, peer, "tcp", "[fd10:20::1]:7"),
		dialPeer(t, peer, "udp", "10.20.0.1:7"),
	}
	f.expectOpen(t)
	return f
}

func (f routedFlows) expectOpen(t *testing.T) {
	t.Helper()
	check(t, roundTrip(f.tcp4, 10))
	check(t, roundTrip(f.tcp6, 10))
	eventually(t, func() error { return datagramTrip(f.udp) })
}

// awaitRouted waits until the gateway has sockets for the routedFlows of so many peers.
func (r *running) awaitRouted(peers int) {
	r.t.Helper()
	r.awaitMetric(fmt.Sprintf(`tailmoor_gateway_flows{protocol="tcp"} %d`, 2*peers))
	r.awaitMetric(fmt.Sprintf(`tailmoor_gateway_flows{protocol="udp"} %d`, peers))
}

func routedGrant(src, ports string) string {
	return fmt.Sprintf(`{"src": [%q], "dst": ["10.0.0.0/8", "fd10::/16"], "ip": [%q]}`, src, ports)
}

func TestRevocationEndsRoutedFlowsAndDNSOfThatPeerAlone(t *testing.T) {
	t.Parallel()
	others := routedGrant("tag:db", "*")
	tn := tailnet.New(t, tailnet.Options{Policy: policy(others, routedGrant("tag:client", "*"))})
	client := join(t, tn, "client", "tag:client")
	other := join(t, tn, "other", "tag:db")
	gateway := start(
		t,
		tn,
		nameServer(envelope.DNS{}, lan4, lan6),
		newSite(t).dial,
		map[string]string{"hosts": "10.20.0.7 nas.corp.test"},
	)
	doomed := openRouted(t, client)
	// This comes early so that its connection is gone before the revoked ones are counted.
	expectAnswer(t, client, dnsAddress+":53", "nas.corp.test", "10.20.0.7")
	spared := openRouted(t, other)
	gateway.awaitRouted(2)
	overTCP := dialPeer(t, client, "tcp", dnsAddress+":53")
	overUDP := dialPeer(t, client, "udp", dnsAddress+":53")
	eventually(t, func() error { return query(overUDP, time.Second) })
	check(t, query(overTCP, patience))

	began := time.Now()
	check(t, tn.SetPolicy(t.Context(), policy(others, routedGrant("tag:client", "tcp:9"))))
	// Asking keeps the connection from ending for being idle.
	eventually(t, func() error {
		if err := query(overTCP, patience); err == nil || !strings.Contains(err.Error(), "reset") {
			return fmt.Errorf("DNS over TCP gives %v, want a reset", err) //nolint:errorlint // It may be nil.
		}
		return nil
	})
	expectReset(t, doomed.tcp4)
	expectReset(t, doomed.tcp6)
	gateway.awaitRouted(1)
	t.Logf("the flows had ended %s after the policy was sent", time.Since(began))
	gateway.awaitMetric(`tailmoor_revoked_flows_total{protocol="tcp"} 3`)
	if datagramTrip(doomed.udp) == nil || query(overUDP, time.Second) == nil {
		t.Error("a UDP flow is still answered")
	}
	spared.expectOpen(t)
	expectAnswer(t, other, dnsAddress+":53", "nas.corp.test", "10.20.0.7")
}

func TestARestartOfTheControlServerEndsNothingAndRevocationStillWorks(t *testing.T) {
	t.Parallel()
	tn := tailnet.New(t, tailnet.Options{Policy: policy(allowAll)})
	client := join(t, tn, "client", "tag:client")
	other := join(t, tn, "other", "tag:db")
	gateway := start(t, tn, router(lan4, lan6), newSite(t).dial, nil)
	doomed := openRouted(t, client)
	spared := openRouted(t, other)

	check(t, tn.Stop())
	gateway.await("the loss of the control server", func(s envelope.Status) bool { return !s.Node.ControlConnected })
	doomed.expectOpen(t)
	check(t, tn.Resume(t.Context()))
	gateway.await("its return", func(s envelope.Status) bool { return s.Node.ControlConnected })
	doomed.expectOpen(t)
	gateway.awaitRouted(2)

	began := time.Now()
	check(t, tn.Client.DeleteNode(t.Context(), client.ID))
	gateway.awaitRouted(1)
	t.Logf("the flows had ended %s after the node was deleted", time.Since(began))
	spared.expectOpen(t)
	gateway.awaitMetric(`tailmoor_revoked_flows_total{protocol="tcp"} 2`)
	gateway.awaitMetric(`tailmoor_revoked_flows_total{protocol="udp"} 1`)
}
