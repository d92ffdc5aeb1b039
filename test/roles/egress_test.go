package roles

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

// egress gives each target a port to listen on, and by default echoPort.
func egress(t *testing.T, targets ...envelope.EgressTarget) envelope.Envelope {
	for i := range targets {
		targets[i].Listen = freeAddress(t)
		if targets[i].Port == 0 {
			targets[i].Port = echoPort
		}
	}
	return envelope.Envelope{Egress: &envelope.Egress{Targets: targets}}
}

func joinServer(t *testing.T, tn *tailnet.Tailnet, hostname, tag string) *tailnet.Peer {
	peer := join(t, tn, hostname, tag)
	serve(t, must(peer.Listen("tcp", ":7")), echo)
	serve(t, must(peer.Listen("tcp", ":8")), echoLate)
	return peer
}

func (r *running) listenOf(name string) string {
	targets := r.envelope.Egress.Targets
	return targets[slices.IndexFunc(targets, func(t envelope.EgressTarget) bool { return t.Name == name })].Listen
}

func (r *running) awaitTarget(name string, want envelope.Probe) (target envelope.TargetStatus) {
	r.t.Helper()
	r.await(fmt.Sprintf("%s being %s", name, want), func(s envelope.Status) bool {
		return slices.ContainsFunc(s.Targets, func(t envelope.TargetStatus) bool {
			target = t
			return t.Name == name && t.Probe == want
		})
	})
	return target
}

func (r *running) expectReachable(name string, resolved netip.Addr, route netip.Prefix) {
	r.t.Helper()
	if got := r.awaitTarget(name, envelope.ProbeReachable); got.Resolved != resolved || got.Route != route {
		r.t.Errorf("got %+v, want %s along %s", got, resolved, route)
	}
	conn := dialLocal(r.t, r.listenOf(name))
	defer conn.Close()
	check(r.t, roundTrip(conn, 100))
}

func (r *running) expectClosed(name string, verdict envelope.Probe) envelope.TargetStatus {
	r.t.Helper()
	status := r.awaitTarget(name, verdict)
	// The reset can overtake the end of the client's own connect.
	if conn, err := net.Dial("tcp", r.listenOf(name)); !errors.Is(err, syscall.ECONNRESET) {
		check(r.t, err)
		defer conn.Close()
		expectReset(r.t, tended(r.t, conn))
	}
	return status
}

func host(a netip.Addr) netip.Prefix { return netip.PrefixFrom(a, a.BitLen()) }

func TestEgressReachesAddressesAndNames(t *testing.T) {
	t.Parallel()
	tn := tailnet.New(
		t,
		tailnet.Options{Policy: policy(allowAll), SplitDNS: map[string][]string{"corp.test": {dnsAddress}}},
	)
	db := joinServer(t, tn, "db", "tag:db")
	evil := joinServer(t, tn, "evil", "tag:ingress-evil")
	start(t, tn, nameServer(envelope.DNS{Records: []envelope.Record{
		{Name: "alias.corp.test", Target: "db.tailnet.test"},
		{Name: "trap.corp.test", Address: evil.IPv6},
	}}, lan4, lan6), newSite(t).dial, map[string]string{"hosts": "10.20.0.7 nas.corp.test\nfd10:20::7 six.corp.test"})
	tenants := []string{"tag:ingress-*"}
	a := start(t, tn, egress(t, []envelope.EgressTarget{
		{Name: "four", Address: db.IPv4.String()},
		{Name: "six", Address: db.IPv6.String()},
		{Name: "late", Address: "10.20.0.2", Port: latePort},
		{Name: "routed", Address: "fd10:20::1"},
		{Name: "short", Address: "db", Tag: "tag:db"},
		{Name: "full", Address: "db.tailnet.test", DenyTags: tenants},
		{Name: "split", Address: "nas.corp.test", Tag: "tag:db"},
		{Name: "split6", Address: "six.corp.test"},
		{Name: "alias", Address: "alias.corp.test"},
		{Name: "closed", Address: "10.20.0.1", Port: closedPort},
		{Name: "unknown", Address: "gone.corp.test"},
		{Name: "wrong-tag", Address: "evil", Tag: "tag:db"},
		{Name: "denied", Address: "evil.tailnet.test", DenyTags: tenants},
		{Name: "denied-by-dns", Address: "trap.corp.test", DenyTags: tenants},
	}...), nil, nil)

	for _, name := range []string{"four", "short", "full", "alias"} {
		a.expectReachable(name, db.IPv4, host(db.IPv4))
	}
	a.expectReachable("six", db.IPv6, host(db.IPv6))
	a.expectReachable("routed", addr("fd10:20::1"), lan6)
	a.expectReachable("split", addr("10.20.0.7"), lan4)
	a.expectReachable("split6", addr("fd10:20::7"), lan6)
	a.awaitTarget("late", envelope.ProbeReachable)
	check(t, halfClose(dialLocal(t, a.listenOf("late"))))

	if got := a.expectClosed(
		"closed",
		envelope.ProbeUnreachable,
	); got.Route != lan4 ||
		!strings.Contains(got.Message, "refused") {
		t.Errorf("got %+v", got)
	}
	a.expectClosed("unknown", envelope.ProbeNameUnresolved)
	for _, name := range []string{"wrong-tag", "denied", "denied-by-dns"} {
		if got := a.expectClosed(name, envelope.ProbeNameUnresolved); got.Resolved.IsValid() {
			t.Errorf("got %+v", got)
		}
	}
	// A node that loses its tag loses its connections to come.
	check(t, tn.SetTags(t.Context(), db.ID, "tag:ingress-evil"))
	a.expectClosed("short", envelope.ProbeNameUnresolved)
	a.expectClosed("full", envelope.ProbeNameUnresolved)
	a.expectReachable("four", db.IPv4, host(db.IPv4))
}

func TestEgressNeverUsesTheHostsNetworkOrAnExitNode(t *testing.T) {
	t.Parallel()
	tn := tailnet.New(
		t,
		tailnet.Options{Policy: policy(allowAll), SplitDNS: map[string][]string{"corp.test": {"127.0.0.1"}}},
	)
	var reached atomic.Int32
	bait := netip.MustParseAddrPort(serve(t, must(net.Listen("tcp", "127.0.0.1:0")), func(net.Conn) { reached.Add(1) }))
	exit := joinServer(t, tn, "exit", "tag:gateway")
	everything := []netip.Prefix{prefix("0.0.0.0/0"), prefix("::/0")}
	check(t, exit.SetRoutes(t.Context(), everything...))
	awaitAdvertised(t, tn, exit.ID, everything...)
	must(tn.Client.ApproveRoutes(t.Context(), exit.ID, everything))
	a := start(t, tn, egress(t, []envelope.EgressTarget{
		{Name: "exit", Address: "exit"},
		{Name: "address", Address: "127.0.0.1", Port: bait.Port()},
		{Name: "name", Address: "localhost", Port: bait.Port()},
		{Name: "resolver", Address: "nas.corp.test"},
	}...), nil, nil)

	a.expectReachable("exit", exit.IPv4, host(exit.IPv4))
	if got := a.expectClosed("address", envelope.ProbeNoRoute); got.Resolved != bait.Addr() || got.Route.IsValid() {
		t.Errorf("got %+v", got)
	}
	a.expectClosed("name", envelope.ProbeNameUnresolved)
	if got := a.expectClosed(
		"resolver",
		envelope.ProbeNameUnresolved,
	); !strings.Contains(
		got.Message,
		"offers a route",
	) {
		t.Errorf("got %+v", got)
	}
	if n := reached.Load(); n > 0 {
		t.Errorf("the host's own server got %d connections", n)
	}
}

func TestEgressDiagnosisFollowsTheNetmap(t *testing.T) {
	t.Parallel()
	tn := tailnet.New(t, tailnet.Options{Policy: policy(allowAll)})
	a := start(
		t,
		tn,
		egress(
			t,
			envelope.EgressTarget{Name: "nas", Address: "10.20.0.7"},
			envelope.EgressTarget{Name: "db", Address: "db"},
		),
		nil,
		nil,
	)
	a.expectClosed("nas", envelope.ProbeNoRoute)
	a.expectClosed("db", envelope.ProbeNameUnresolved)

	db := joinServer(t, tn, "db", "tag:db")
	gateway := start(t, tn, router(lan4), newSite(t).dial, nil)
	a.expectReachable("nas", addr("10.20.0.7"), lan4)
	a.expectReachable("db", db.IPv4, host(db.IPv4))
	gateway.stop()
	a.expectClosed("nas", envelope.ProbeNoRoute)

	a.envelope.ProbeInterval = new(envelope.Duration)
	a.reload()
	if got := a.awaitTarget("db", envelope.ProbeDisabled); got.Resolved != db.IPv4 || got.Route != host(db.IPv4) {
		t.Errorf("with probing off got %+v", got)
	}
	a.awaitTarget("nas", envelope.ProbeNoRoute)
}

func TestEgressReloadsTargetsAndDrains(t *testing.T) {
	t.Parallel()
	tn := tailnet.New(t, tailnet.Options{Policy: policy(allowAll)})
	db := joinServer(t, tn, "db", "tag:db")
	a := start(
		t,
		tn,
		egress(
			t,
			envelope.EgressTarget{Name: "stays", Address: "db"},
			envelope.EgressTarget{Name: "goes", Address: "db"},
		),
		nil,
		nil,
	)
	a.awaitTarget("stays", envelope.ProbeReachable)
	stays := dialLocal(t, a.listenOf("stays"))
	gone := a.listenOf("goes")
	check(t, roundTrip(stays, 10))

	taken := must(net.Listen("tcp", freeAddress(t)))
	a.envelope.Egress.Targets = []envelope.EgressTarget{
		{Name: "new", Listen: taken.Addr().String(), Address: "db", Port: echoPort},
		{Name: "stays", Listen: a.listenOf("stays"), Address: "db", Port: latePort},
	}
	a.write()
	a.await("the refusal", func(s envelope.Status) bool { return strings.Contains(s.Envelope.Error, "in use") })
	probe := dialLocal(t, gone)
	check(t, roundTrip(probe, 10))
	probe.Close()
	taken.Close()
	a.reload()
	a.expectReachable("new", db.IPv4, host(db.IPv4))
	check(t, halfClose(dialLocal(t, a.listenOf("stays"))))
	if _, err := net.Dial("tcp", gone); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("the removed target's port gave %v", err)
	}

	id := a.status().Node.ID
	var stopped sync.WaitGroup
	stopped.Go(a.stop)
	a.await("draining", func(s envelope.Status) bool { return !s.Ready })
	check(t, roundTrip(stays, 10))
	stays.Close()
	stopped.Wait()
	eventually(t, func() error {
		if _, err := tn.Client.Node(t.Context(), id); err == nil {
			return errors.New("the ephemeral node is still listed")
		}
		return nil
	})
}

func TestStalledDialsHoldUpNoHealthyTarget(t *testing.T) {
	t.Parallel()
	// The policy drops what goes to any other port.
	tn := tailnet.New(t, tailnet.Options{Policy: policy(grant("tag:egress", "tag:db", "tcp:7"))})
	db := joinServer(t, tn, "db", "tag:db")
	a := start(t, tn, egress(
		t,
		envelope.EgressTarget{
			Name:    "healthy",
			Address: "db",
		},
		envelope.EgressTarget{Name: "stalled", Address: "db", Port: latePort},
	), nil, nil)
	a.awaitTarget("healthy", envelope.ProbeReachable)
	var ended atomic.Int32
	var stalled sync.WaitGroup
	for range 200 {
		conn := dialLocal(t, a.listenOf("stalled"))
		stalled.Go(func() {
			if _, err := io.ReadAll(conn); !errors.Is(err, syscall.ECONNRESET) {
				t.Errorf("a stalled dial ended in %v, want a reset", err)
			}
			ended.Add(1)
		})
	}
	a.expectReachable("healthy", db.IPv4, host(db.IPv4))
	if n := ended.Load(); n > 0 {
		t.Errorf("the healthy target connected only after %d stalled dials had ended", n)
	}
	stalled.Wait()
	if got := a.awaitTarget("stalled", envelope.ProbeUnreachable); !strings.Contains(got.Message, "policy") {
		t.Errorf("got %+v", got)
	}
}

func TestEgressRejoinsWithTheRenewedKeyOnlyWhenExpired(t *testing.T) {
	t.Parallel()
	tn := tailnet.New(t, tailnet.Options{Policy: policy(allowAll)})
	start(t, tn, router(lan4), newSite(t).dial, nil)
	a := start(t, tn, egress(t, envelope.EgressTarget{Name: "nas", Address: "10.20.0.7"}), nil, nil)
	a.awaitTarget("nas", envelope.ProbeReachable)
	first := a.status().Node.ID
	conn := dialLocal(t, a.listenOf("nas"))

	a.files["key"] = []byte(egressKey(t, tn).Secret)
	a.envelope.ProbeInterval = new(envelope.Duration(patience))
	a.reload()
	check(t, tn.Client.ExpirePreAuthKey(t.Context(), must(tn.Client.Node(t.Context(), first)).KeyID))
	check(t, roundTrip(conn, 10))
	if id := a.status().Node.ID; id != first {
		t.Errorf("a renewed key turned node %s into %s", first, id)
	}

	check(t, tn.ExpireNode(t.Context(), first))
	a.await("a new node", func(s envelope.Status) bool { return s.Ready && s.Node.ID != first })
	a.expectReachable("nas", addr("10.20.0.7"), lan4)
}
