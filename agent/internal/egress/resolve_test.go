package egress

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/miekg/dns"
	"go.uber.org/goleak"

	"github.com/tailmoor/tailmoor/agent/internal/node"
	"github.com/tailmoor/tailmoor/envelope"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var addr = netip.MustParseAddr

// fakeTailnet has the nodes 100.64.0.1 (tag:db) and .2 (tag:ingress-evil), and
// a route to 10.20.0.0/24, where 10.20.0.53 answers from zone.
type fakeTailnet struct {
	zone    []string
	queries atomic.Int32
	served  sync.WaitGroup
}

func (*fakeTailnet) Greet(context.Context, netip.Addr) {}

func (*fakeTailnet) RouterAway(netip.Addr) bool { return false }

func (*fakeTailnet) Route(a netip.Addr) (node.Route, bool) {
	own := netip.PrefixFrom(a, a.BitLen())
	lan := netip.MustParsePrefix("10.20.0.0/24")
	switch {
	case a == addr("100.64.0.1"), a == addr("fd7a:115c:a1e0::1"):
		return node.Route{Prefix: own, Peer: "db", Tags: []string{"tag:db"}, ToPeer: true}, true
	case a == addr("100.64.0.2"):
		return node.Route{
			Prefix: own,
			Peer:   "evil",
			Tags:   []string{"tag:other", "tag:ingress-evil"},
			ToPeer: true,
		}, true
	case lan.Contains(a):
		return node.Route{Prefix: lan, Peer: "router", Tags: []string{"tag:ingress-router"}}, true
	}
	return node.Route{}, false
}

// Dial gives a stream whatever the network, which dns.Conn frames on both ends.
func (f *fakeTailnet) Dial(_ context.Context, network string, to netip.AddrPort) (net.Conn, error) {
	if to.Addr() != addr("10.20.0.53") {
		return nil, errors.New("connection refused")
	}
	client, server := net.Pipe()
	f.served.Go(func() {
		conn := dns.Conn{Conn: server}
		defer conn.Close()
		request, err := conn.ReadMsg()
		if err != nil {
			return
		}
		f.queries.Add(1)
		reply := new(dns.Msg).SetReply(request)
		// Every answer is the whole zone, so that only the chain may be believed.
		for _, line := range f.zone {
			record, _ := dns.NewRR(line)
			reply.Answer = append(reply.Answer, record)
		}
		if strings.HasPrefix(request.Question[0].Name, "big.") && network == "udp" {
			reply.Answer = nil
			reply.Truncated = true
		}
		_ = conn.WriteMsg(reply)
	})
	return client, nil
}

var testNames = node.Names{
	Suffix: "tail.test",
	Hosts: map[string][]netip.Addr{
		"db.tail.test":    {addr("fd7a:115c:a1e0::1"), addr("100.64.0.1")},
		"evil.tail.test":  {addr("100.64.0.2")},
		"nas.tail.test":   {addr("10.20.0.7")},
		"record.example":  {addr("100.64.0.2")},
		"mapped.example":  {addr("::ffff:100.64.0.2")},
		"several.example": {addr("100.64.0.2"), addr("10.20.0.9"), addr("10.20.0.8"), addr("10.1.0.1")},
	},
	Split: map[string][]netip.AddrPort{
		"corp.test": {netip.MustParseAddrPort("10.20.0.54:53"), netip.MustParseAddrPort("10.20.0.53:53")},
	},
}

func TestWhereANameMayLead(t *testing.T) {
	fake := &fakeTailnet{zone: []string{
		"nas.corp.test. 30 A 10.20.0.7",
		"big.corp.test. 30 A 10.20.0.8",
		"far.corp.test. 30 A 10.1.0.1",
		"two.corp.test. 30 CNAME NAS.corp.test.",
		"one.corp.test. 30 CNAME two.corp.test.",
		"trap.corp.test. 30 CNAME evil.tail.test.",
		"out.corp.test. 30 CNAME public.example.",
		"a.corp.test. 30 CNAME b.corp.test.",
		"b.corp.test. 30 CNAME c.corp.test.",
		"c.corp.test. 30 CNAME a.corp.test.",
	}}
	defer fake.served.Wait()
	const unresolved = "NameUnresolved"
	for _, c := range []struct{ address, tag, want string }{
		{"db", "", "[100.64.0.1]"},
		{"db", "tag:db", "[100.64.0.1]"},
		{"db.tail.test", "tag:web", unresolved},
		{"evil", "", unresolved},
		{"evil", "tag:ingress-evil", "[100.64.0.2]"},
		{"100.64.0.2", "tag:db", "[100.64.0.2]"},
		{"record.example", "", unresolved},
		{"record.example", "tag:db", unresolved},
		{"mapped.example", "", unresolved},
		{"several.example", "", "[10.20.0.8 10.20.0.9]"},
		{"nas", "", "[10.20.0.7]"},
		{"nas", "tag:db", unresolved},
		{"nas.tail.test", "tag:db", "[10.20.0.7]"},
		{"one.corp.test", "", "[10.20.0.7]"},
		{"big.corp.test", "", "[10.20.0.8]"},
		{"far.corp.test", "", "NoRoute"},
		{"gone.corp.test", "", unresolved},
		{"trap.corp.test", "", unresolved},
		{"out.corp.test", "", unresolved},
		{"a.corp.test", "", unresolved},
	} {
		target := envelope.EgressTarget{Address: c.address, Tag: c.tag, DenyTags: []string{"tag:[", "tag:ingress-*"}}
		d := newResolver(target, fake).diagnose(t.Context(), testNames)
		got := fmt.Sprint(d.addresses)
		if d.err != nil {
			got = string(d.verdict)
		}
		if got != c.want {
			t.Errorf("%s with the tag %q: got %s (%v), want %s", c.address, c.tag, got, d.err, c.want)
		}
	}
}

func TestABurstOfConnectionsAsksOnceAndNewResolversAreAskedAnew(t *testing.T) {
	fake := &fakeTailnet{zone: []string{"nas.corp.test. 300 A 10.20.0.7"}}
	defer fake.served.Wait()
	split := newSplitDNS(fake)
	resolvers := testNames.Split["corp.test"]
	var burst sync.WaitGroup
	for range 50 {
		burst.Go(func() {
			if found := split.lookup(
				t.Context(),
				"nas.corp.test",
				resolvers,
			); !slices.Contains(
				found.addresses,
				addr("10.20.0.7"),
			) {
				t.Errorf("got %+v", found)
			}
		})
	}
	burst.Wait()
	if n := fake.queries.Load(); n != 2 {
		t.Errorf("%d queries, want one for A and one for AAAA", n)
	}
	if found := split.lookup(t.Context(), "nas.corp.test", resolvers[:1]); found.err == nil {
		t.Errorf("a resolver that is gone still answers: %+v", found)
	}
}

func TestTheNextAddressIsTriedWhenOneFails(t *testing.T) {
	fake := &fakeTailnet{}
	defer fake.served.Wait()
	tg := target{resolver: newResolver(envelope.EgressTarget{}, fake)}
	conn, err := tg.connect(t.Context(), []netip.Addr{addr("10.20.0.1"), addr("10.20.0.53")})
	if err != nil {
		t.Fatal(err)
	}
	conn.Close()
}

func TestGlobs(t *testing.T) {
	for glob, want := range map[string]bool{
		"tag:a-b-c": true, "*": true, "tag:*": true, "tag:*-c": true, "tag:*-*-*": true, "tag:a-b-c*": true,
		"tag:a": false, "tag:*-b": false, "tag:a-b*b-c": false, "tag:?-b-c": false, "tag:*-*-*-*": false, "": false,
	} {
		if got := matches(glob, "tag:a-b-c"); got != want {
			t.Errorf("%q: got %t", glob, got)
		}
	}
}

func TestOnlyAnAnswerTakesAnAddressAway(t *testing.T) {
	fake := &fakeTailnet{}
	defer fake.served.Wait()
	r := newResolver(envelope.EgressTarget{Address: "nas.corp.test"}, fake)
	dead := node.Names{Split: map[string][]netip.AddrPort{"corp.test": testNames.Split["corp.test"][:1]}}
	inUse, left := r.follow([]netip.Addr{addr("10.20.0.7")}, r.diagnose(t.Context(), dead))
	if left {
		t.Error("a resolver's silence ended the flows")
	}
	_, left = r.follow(inUse, r.diagnose(t.Context(), testNames))
	if !left {
		t.Error("the flows outlived the name")
	}
}
