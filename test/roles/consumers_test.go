package roles

import (
	"errors"
	"net"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/tailmoor/tailmoor/agent"
	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/test/podapi"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

// The callers' addresses. Linux has all of them on its loopback interface.
const shopPod, bankPod, newPod, otherPod = "127.0.0.2", "127.0.0.3", "127.0.0.4", "127.0.0.5"

// guarded is an egress with a target for each protocol, on every local address as in a Pod.
type guarded struct {
	*running
	pods  *podapi.Server
	hosts *site
}

func startGuarded(t *testing.T, consumers ...string) guarded {
	t.Helper()
	tn := tailnet.New(t, tailnet.Options{Policy: policy(allowAll)})
	g := guarded{pods: podapi.New(t), hosts: newSite(t)}
	g.pods.Put(podapi.Pod("shop", "web", shopPod))
	g.pods.Put(podapi.Pod("bank", "web", bankPod))
	g.pods.Put(podapi.Pod("other", "web", otherPod))
	start(t, tn, router(lan4), g.hosts.dial, nil)
	e := egress(t,
		envelope.EgressTarget{Name: "tcp", Address: "10.20.0.1"},
		envelope.EgressTarget{Name: "udp", Address: "10.20.0.2", UDP: true},
	)
	for i, target := range e.Egress.Targets {
		e.Egress.Targets[i].Listen = strings.TrimPrefix(target.Listen, "127.0.0.1")
	}
	e.Egress.ConsumerNamespaces = consumers
	g.running = start(t, tn, e, nil, nil, func(o *agent.Options) {
		o.Pod = agent.Pod{APIServer: g.pods.URL, ServiceAccountDir: g.pods.AccountDir}
	})
	g.awaitTarget("tcp", envelope.ProbeReachable)
	g.await("being ready", func(s envelope.Status) bool { return s.Ready })
	return g
}

// call goes to an address that the kernel would not pick as the source of a reply.
func (g guarded) call(network, from string) net.Conn {
	g.t.Helper()
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(from)}}
	if network == "udp" {
		dialer.LocalAddr = &net.UDPAddr{IP: net.ParseIP(from)}
	}
	conn, err := dialer.Dial(network, "127.0.0.9"+g.listenOf(network))
	check(g.t, err)
	return tended(g.t, conn)
}

// open returns a connection and a flow that work.
func (g guarded) open(from string) (tcp, udp net.Conn) {
	g.t.Helper()
	tcp = g.call("tcp", from)
	udp = g.call("udp", from)
	check(g.t, roundTrip(tcp, 10))
	eventually(g.t, func() error { return datagramTrip(udp) })
	return tcp, udp
}

func (g guarded) awaitRefusal(address, text string) {
	g.t.Helper()
	g.await("a refusal of "+address, func(s envelope.Status) bool {
		return slices.ContainsFunc(s.Consumers.Refusals, func(r envelope.Refusal) bool {
			return r.Address == addr(address) && strings.Contains(r.Message, text)
		})
	})
}

func TestAnEgressAdmitsOnlyItsConsumersPodsAndHoldsANewOnesFirstCall(t *testing.T) {
	t.Parallel()
	g := startGuarded(t, "shop")
	outsider := g.call("tcp", otherPod)
	must(g.call("udp", otherPod).Write([]byte("ping")))
	if err := roundTrip(outsider, 10); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("a Pod of another namespace got %v, want a reset", err)
	}
	g.awaitRefusal(otherPod, `["*"]`)
	g.awaitMetric(`tailmoor_egress_refused_total{protocol="tcp"} 1`)
	g.awaitMetric(`tailmoor_egress_refused_total{protocol="udp"} 1`)
	g.awaitMetric(`tailmoor_tcp_connections_total{result="reset",target="tcp"} 0`)
	if g.hosts.wasDialed("udp", "10.20.0.2:7") {
		t.Error("the outsider's datagram reached the target")
	}

	g.pods.Put(podapi.Pod("shop", "new"))
	tcp := g.call("tcp", newPod)
	udp := g.call("udp", newPod)
	must(udp.Write([]byte("only once")))
	// Calls are read in turn, so the new Pod's are held once these are through.
	g.open(shopPod)
	g.pods.Put(podapi.Pod("shop", "new", newPod))
	check(t, roundTrip(tcp, 10))
	reply := make([]byte, 100)
	if n, err := udp.Read(reply); err != nil || string(reply[:n]) != "only once" {
		t.Errorf("the first datagram's echo is %q, %v", reply[:n], err)
	}

	g.pods.Delete(podapi.Pod("shop", "new"))
	g.awaitMetric(`tailmoor_udp_flows_total{result="ended",target="udp"} 1`)
	g.pods.Put(podapi.Pod("other", "heir", newPod))
	if datagramTrip(udp) == nil {
		t.Error("the address's next owner took over a flow")
	}
}

func TestNarrowingAnEgressEndsTheCallsOfThoseTakenOff(t *testing.T) {
	t.Parallel()
	g := startGuarded(t)
	shopTCP, shopUDP := g.open(shopPod)
	bankTCP, bankUDP := g.open(bankPod)
	otherTCP, otherUDP := g.open(otherPod)
	narrow := func(tcp, udp net.Conn, ended string, consumers ...string) {
		t.Helper()
		g.envelope.Egress.ConsumerNamespaces = consumers
		g.reload()
		expectReset(t, tcp)
		g.awaitMetric(`tailmoor_udp_flows_total{result="ended",target="udp"} ` + ended)
		if datagramTrip(udp) == nil {
			t.Errorf("a flow goes on, with only %v admitted", consumers)
		}
		check(t, roundTrip(shopTCP, 10))
		eventually(t, func() error { return datagramTrip(shopUDP) })
	}
	narrow(otherTCP, otherUDP, "1", "shop", "bank")
	check(t, roundTrip(bankTCP, 10))
	narrow(bankTCP, bankUDP, "2", "shop")
}

func TestKnownConsumersGoOnWhileTheAPIServerIsAway(t *testing.T) {
	t.Parallel()
	g := startGuarded(t, "shop")
	g.pods.Fail("shop", http.StatusServiceUnavailable)
	g.awaitMetric("tailmoor_egress_unwatched_namespaces 1")
	g.pods.Put(podapi.Pod("shop", "new", newPod))
	expectReset(t, g.call("tcp", newPod))
	g.awaitRefusal(newPod, "503")
	g.open(shopPod)
	if status := g.status(); !status.Ready || !strings.Contains(status.Consumers.Errors["shop"], "503") {
		t.Errorf("the status is %q, %+v", status.NotReady, status.Consumers)
	}

	g.pods.Delete(podapi.Pod("shop", "web"))
	g.pods.Fail("shop", 0)
	g.open(newPod)
	if datagramTrip(g.call("udp", shopPod)) == nil {
		t.Error("a Pod that was deleted during the outage is still admitted")
	}
}
