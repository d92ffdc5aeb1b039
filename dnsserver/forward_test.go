package dnsserver

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/tailmoor/tailmoor/envelope"
)

const upstreamAnswer = "NOERROR, nas.lan.test. A 10.7.7.7"

// lan answers for any name that starts with nas, and denies the others.
func lan(w dns.ResponseWriter, request *dns.Msg) {
	reply := new(dns.Msg).SetRcode(request, dns.RcodeNameError)
	if name := request.Question[0].Name; strings.HasPrefix(name, "nas") {
		reply.Rcode = dns.RcodeSuccess
		reply.Answer = []dns.RR{addressRecord(name, addr("10.7.7.7"))}
	}
	_ = w.WriteMsg(reply)
}

func replying(rcode int) dns.HandlerFunc {
	return func(w dns.ResponseWriter, request *dns.Msg) { _ = w.WriteMsg(new(dns.Msg).SetRcode(request, rcode)) }
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func TestExtraZonesAreHostsFirstAndThenUpstream(t *testing.T) {
	src := forwarding(resolver(t, lan))
	src.Config.AliasZones = []string{"own.lan.test"}
	src.Config.Records = []envelope.Record{{Name: "files.corp.test", Target: "nas.lan.test"}}
	src.Hosts = mustHosts(t, "10.0.0.1 nas2.lan.test a.b.lan.test")
	src.LocalHosts = mustHosts(t, "10.96.0.1 nas.lan.test")
	expectAll(t, src, Peers, []lookupCase{
		{"nas.lan.test.", dns.TypeA, upstreamAnswer},
		{"NaS.lan.test.", dns.TypeA, "NOERROR, NaS.lan.test. A 10.7.7.7"},
		{"gone.lan.test.", dns.TypeA, "NXDOMAIN"},
		{"nas2.lan.test.", dns.TypeA, "NOERROR, nas2.lan.test. A 10.0.0.1"},
		{"nas2.lan.test.", dns.TypeAAAA, "NOERROR, (SOA lan.test.)"},
		{"b.lan.test.", dns.TypeA, "NOERROR"},
		{"nas.own.lan.test.", dns.TypeA, "NXDOMAIN, (SOA own.lan.test.)"},
		{"nas.example.", dns.TypeA, "REFUSED"},
		{"files.corp.test.", dns.TypeA, "NOERROR, files.corp.test. CNAME nas.lan.test., nas.lan.test. A 10.7.7.7"},
	})
	expectAll(t, src, Local, []lookupCase{{"nas.lan.test.", dns.TypeA, "NOERROR, nas.lan.test. A 10.96.0.1"}})
}

func TestFailover(t *testing.T) {
	t.Parallel()
	var ignored atomic.Int32
	silent := resolver(t, func(dns.ResponseWriter, *dns.Msg) { ignored.Add(1) })
	bad := []string{resolver(t, replying(dns.RcodeServerFailure)), resolver(t, replying(dns.RcodeRefused))}
	s := mustServer(t, Options{}, forwarding(silent, bad[0], bad[1], resolver(t, lan)))
	expect(t, serve(t, s, Peers), "nas.lan.test.", dns.TypeA, upstreamAnswer)
	if n := ignored.Load(); n != 1 {
		t.Errorf("the silent upstream was asked %d times, want once and then last", n)
	}
	expectAll(t, forwarding(bad...), Peers, []lookupCase{{"nas.lan.test.", dns.TypeA, "SERVFAIL"}})
}

func TestAnUpstreamWithoutEDNSIsAskedAgainWithout(t *testing.T) {
	old := resolver(t, func(w dns.ResponseWriter, request *dns.Msg) {
		if request.IsEdns0() != nil {
			_ = w.WriteMsg(new(dns.Msg).SetRcodeFormatError(request))
			return
		}
		lan(w, request)
	})
	expectAll(t, forwarding(old), Peers, []lookupCase{{"nas.lan.test.", dns.TypeA, upstreamAnswer}})
}

func TestRepliesToAnotherQueryAreIgnored(t *testing.T) {
	confused := resolver(t, func(w dns.ResponseWriter, request *dns.Msg) {
		wrongID := request.Copy()
		wrongName := request.Copy()
		wrongID.Id++
		wrongName.Question[0].Name = "other.lan.test."
		replying(dns.RcodeNameError)(w, wrongID)
		replying(dns.RcodeNameError)(w, wrongName)
		lan(w, request)
	})
	expectAll(t, forwarding(confused), Peers, []lookupCase{{"nas.lan.test.", dns.TypeA, upstreamAnswer}})
}

func TestAnUpstreamThatForwardsBackGivesSERVFAILAndBoundedWork(t *testing.T) {
	t.Parallel()
	s := New(Options{})
	address := serve(t, s, Peers)
	var turns atomic.Int32
	back := func(w dns.ResponseWriter, request *dns.Msg) {
		turns.Add(1)
		// A query of its own, as a real resolver makes.
		replying(exchange(t, "udp", address, ask(request.Question[0].Name, dns.TypeA)).Rcode)(w, request)
	}
	if err := s.Update(forwarding(resolver(t, back), resolver(t, back))); err != nil {
		t.Fatal(err)
	}
	if got := describe(exchange(t, "udp", address, ask("nas.lan.test.", dns.TypeA))); got != "SERVFAIL" {
		t.Errorf("got %s", got)
	}
	f := s.forwarders["lan.test."]
	eventually(t, "the loop to unwind", func() bool { return len(f.slots) == 0 })
	if n := turns.Load(); n > 4*maxAlike {
		t.Errorf("the query went round %d times", n)
	}
}

func TestACrowdWithOneQuestionIsNotTakenForALoop(t *testing.T) {
	const crowd = 2 * maxAlike
	release := make(chan struct{})
	s := mustServer(t, Options{}, forwarding(resolver(t, func(w dns.ResponseWriter, request *dns.Msg) {
		<-release
		lan(w, request)
	})))
	packed, _ := ask("nas.lan.test.", dns.TypeA).Pack()
	sess := session{server: s}
	for range crowd {
		sess.handle(t.Context(), packed, func(message []byte) {
			var reply dns.Msg
			if err := reply.Unpack(message); err != nil || describe(&reply) != upstreamAnswer {
				t.Errorf("got %s, %v", describe(&reply), err)
			}
		})
	}
	close(release)
	sess.forwards.Wait()
}

func TestQueriesInFlightAreBoundedForEachZone(t *testing.T) {
	src := forwarding("192.0.2.1")
	src.Config.ExtraZones = append(
		src.Config.ExtraZones,
		envelope.ExtraZone{Zone: "ok.test", Upstreams: []string{resolver(t, lan)}},
	)
	release := make(chan struct{})
	s := mustServer(t, Options{Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
		if address == "192.0.2.1:53" {
			<-release
			return nil, net.ErrClosed
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	}}, src)
	sess := session{server: s}
	var answered atomic.Int32
	for i := range maxInFlight + 10 {
		if err := s.Update(src); err != nil {
			t.Fatal(err)
		}
		packed, _ := ask(fmt.Sprintf("n%d.lan.test.", i), dns.TypeA).Pack()
		sess.handle(t.Context(), packed, func([]byte) { answered.Add(1) })
	}
	if n := answered.Load(); n != 10 {
		t.Errorf("%d queries were turned away at once, want 10", n)
	}
	expect(t, serve(t, s, Peers), "nas.ok.test.", dns.TypeA, "NOERROR, nas.ok.test. A 10.7.7.7")
	close(release)
	sess.forwards.Wait()
}

func TestASlowQueryHoldsUpNoOtherOnItsConnectionAndSurvivesHalfClose(t *testing.T) {
	release := make(chan struct{})
	answer := sync.OnceFunc(func() { close(release) })
	defer answer()
	s := mustServer(t, Options{}, forwarding(resolver(t, func(w dns.ResponseWriter, request *dns.Msg) {
		<-release
		lan(w, request)
	})))
	conn := dial(t, "tcp", serve(t, s, Peers))
	client := dns.Conn{Conn: conn}
	_ = client.WriteMsg(ask("nas.lan.test.", dns.TypeA))
	_ = client.WriteMsg(ask("gone.corp.test.", dns.TypeA))
	_ = conn.(*net.TCPConn).CloseWrite()
	for _, want := range []string{noName, upstreamAnswer} {
		if reply, err := client.ReadMsg(); err != nil || describe(reply) != want {
			t.Fatalf("got %v, %v, want %s", reply, err, want)
		}
		answer()
	}
}

func TestAForwardedQueryIsStillAnsweredWhenServingEnds(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	s := mustServer(t, Options{}, forwarding(resolver(t, func(w dns.ResponseWriter, request *dns.Msg) {
		stop()
		lan(w, request)
	})))
	pc, l := listen(t)
	l.Close()
	background(t, func(context.Context) error { return s.ServePacket(ctx, pc, Peers) })
	if got := describe(
		exchange(t, "udp", pc.LocalAddr().String(), ask("nas.lan.test.", dns.TypeA)),
	); got != upstreamAnswer {
		t.Errorf("got %s", got)
	}
}

func TestAClientThatDoesNotReadHoldsNoSlotOfTheZone(t *testing.T) {
	s := mustServer(t, Options{}, forwarding(resolver(t, lan)))
	sess := session{server: s, tcp: true}
	defer sess.forwards.Wait()
	sending := make(chan struct{})
	resume := make(chan struct{})
	defer close(resume)
	packed, _ := ask("nas.lan.test.", dns.TypeA).Pack()
	for range maxInFlight {
		sess.handle(t.Context(), packed, func([]byte) {
			sending <- struct{}{}
			<-resume
		})
		<-sending
	}
	expect(t, serve(t, s, Peers), "nas.lan.test.", dns.TypeA, upstreamAnswer)
	var reply dns.Msg
	sess.handle(t.Context(), packed, func(message []byte) { _ = reply.Unpack(message) })
	if reply.Rcode != dns.RcodeServerFailure {
		t.Error("the stalled client's queries are not bounded")
	}
}
