package dnsserver

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/miekg/dns"
	"go.uber.org/goleak"

	"github.com/tailmoor/tailmoor/envelope"
)

const patience = 30 * time.Second

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func mustHosts(t testing.TB, text string) Hosts {
	t.Helper()
	hosts, err := ParseHosts([]byte(text), 0)
	if err != nil {
		t.Fatal(err)
	}
	return hosts
}

func mustServer(t testing.TB, opts Options, src Source) *Server {
	t.Helper()
	s := New(opts)
	if err := s.Update(src); err != nil {
		t.Fatal(err)
	}
	return s
}

// listen opens one loopback port for both UDP and TCP.
func listen(t testing.TB) (net.PacketConn, net.Listener) {
	t.Helper()
	for range 20 {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		if pc, err := net.ListenPacket("udp", l.Addr().String()); err == nil {
			return pc, l
		}
		l.Close()
	}
	t.Fatal("found no port that is free for both UDP and TCP")
	return nil, nil
}

// serve runs s until the test ends, and returns its address.
func serve(t testing.TB, s *Server, view View) string {
	pc, l := listen(t)
	background(t, func(ctx context.Context) error { return s.ServePacket(ctx, pc, view) })
	background(t, func(ctx context.Context) error { return s.ServeListener(ctx, l, view) })
	return l.Addr().String()
}

func background(t testing.TB, run func(context.Context) error) {
	var done sync.WaitGroup
	done.Go(func() {
		if err := run(t.Context()); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(done.Wait)
}

// resolver runs handler as an upstream, and returns its address.
func resolver(t *testing.T, handler dns.HandlerFunc) string {
	pc, l := listen(t)
	for _, server := range []*dns.Server{{PacketConn: pc}, {Listener: l}} {
		started := make(chan struct{})
		server.Handler = handler
		server.NotifyStartedFunc = func() { close(started) }
		go func() { _ = server.ActivateAndServe() }()
		<-started
		t.Cleanup(func() { _ = server.Shutdown() })
	}
	return l.Addr().String()
}

func forwarding(upstreams ...string) Source {
	return Source{
		Config: envelope.DNS{
			Zone:       "corp.test",
			ExtraZones: []envelope.ExtraZone{{Zone: "lan.test", Upstreams: upstreams}},
		},
	}
}

func ask(name string, qtype uint16) *dns.Msg { return new(dns.Msg).SetQuestion(name, qtype) }

func exchange(t testing.TB, network, address string, request *dns.Msg) *dns.Msg {
	t.Helper()
	reply, _, err := (&dns.Client{Net: network, Timeout: patience}).Exchange(request, address)
	if err != nil {
		t.Errorf("asking %v over %s: %v", request.Question, network, err)
		return &dns.Msg{MsgHdr: dns.MsgHdr{Rcode: dns.RcodeNotZone}}
	}
	return reply
}

// describe puts a reply on one line: its code, its answers, and its SOA's zone.
func describe(reply *dns.Msg) string {
	parts := []string{dns.RcodeToString[reply.Rcode]}
	for _, r := range reply.Answer {
		parts = append(
			parts,
			fmt.Sprintf("%s %s %s", r.Header().Name, dns.TypeToString[r.Header().Rrtype], dns.Field(r, 1)),
		)
	}
	for _, r := range reply.Ns {
		parts = append(parts, fmt.Sprintf("(%s %s)", dns.TypeToString[r.Header().Rrtype], r.Header().Name))
	}
	return strings.Join(parts, ", ")
}

func expect(t *testing.T, address, name string, qtype uint16, want string) {
	t.Helper()
	for _, network := range []string{"udp", "tcp"} {
		if got := describe(exchange(t, network, address, ask(name, qtype))); got != want {
			t.Errorf("%s %s over %s:\n got %s\nwant %s", name, dns.TypeToString[qtype], network, got, want)
		}
	}
}

func manyAddresses(name string, n int) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, "10.1.%d.%d %s\n", i/256, i%256, name)
	}
	return text.String()
}
