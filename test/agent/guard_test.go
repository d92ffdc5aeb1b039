package agent_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/agent"
	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

// allowAll keeps nobody out, so that every refusal is the agent's own.
const allowAll = `{
	"tagOwners": {"tag:web": [], "tag:ci": [], "tag:eu": []},
	"autoApprovers": {"routes": {"10.30.0.0/24": ["tag:ci"]}},
	"grants": [{"src": ["*"], "dst": ["*"], "ip": ["*"]}]
}`

// newGuardedSite probes no backend, so that each dial is on behalf of a caller.
func newGuardedSite(t *testing.T, targets ...envelope.Target) *site {
	s := newSite(t, targets...)
	s.envelope.ProbeInterval = new(envelope.Duration(0))
	check(t, s.tn.SetPolicy(t.Context(), allowAll))
	return s
}

// admit writes an envelope in which every target allows just these sets.
func (s *site) admit(sets ...envelope.Callers) (digest string) {
	var names []string
	for _, set := range sets {
		names = append(names, set.Name)
	}
	for i := range s.envelope.Targets {
		s.envelope.Targets[i].Access = &envelope.Access{Allow: names}
	}
	s.envelope.Callers = sets
	return s.write()
}

// user returns the set of one user, by the id that the control server's API gives.
func (s *site) user(name string) envelope.Callers {
	id := must(s.tn.CreateUser(s.t.Context(), name))(s.t)
	return envelope.Callers{Name: name, Users: []uint64{must(strconv.ParseUint(id, 10, 64))(s.t)}}
}

func (s *site) taggedPeer(hostname, tag string, routes ...netip.Prefix) *tailnet.Peer {
	options := tailnet.PeerOptions{Hostname: hostname, Tags: []string{tag}, Routes: routes}
	return must(s.tn.Join(s.t.Context(), options))(s.t)
}

func (r *running) refusals(target string) int {
	_, body := r.get("/metrics")
	_, rest, _ := strings.Cut(body, fmt.Sprintf("tailmoor_access_refusals_total{target=%q} ", target))
	value, _, _ := strings.Cut(rest, "\n")
	return must(strconv.Atoi(value))(r.t)
}

// wantFlowRefused sends datagrams until the agent has counted a refusal.
func wantFlowRefused(r *running, flow io.Writer) {
	r.t.Helper()
	before := r.refusals("datagrams")
	eventually(r.t, "a flow is refused", func() bool {
		must(flow.Write([]byte("ping")))(r.t)
		return r.refusals("datagrams") > before
	})
}

func redirectCode(t *testing.T, peer *tailnet.Peer, address string) int {
	t.Helper()
	transport := &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(context.Context, string, string) (net.Conn, error) {
			return dial(t, peer, address), nil
		},
	}
	request := must(http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+webName, nil))(t)
	response := must(transport.RoundTrip(request))(t)
	defer response.Body.Close()
	return response.StatusCode
}

func TestUnderAnAllowAllPolicyOnlyTheListedCallersGetIn(t *testing.T) {
	backend := newWebBackend(t, nil)
	s := newGuardedSite(t, backend.target(), tcpTarget("line", linePort, lineBackend(t, "line")),
		udpTarget(datagramPort, udpBackend(t, "datagrams")))
	s.envelope.RedirectHTTP = true
	s.admit()
	var dials atomic.Int64
	r := s.start(func(o *agent.Options) {
		o.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
			dials.Add(1)
			return new(net.Dialer).DialContext(ctx, network, address)
		}
	})
	addresses := r.ready().Node.Addresses
	// They join after the agent, as a person's new laptop does.
	bob := s.peer("bob")
	runner := s.taggedPeer("runner", "tag:ci")
	alice := s.peer("alice")
	peers := map[string]*tailnet.Peer{"alice": alice, "bob": bob, "runner": runner}
	for _, peer := range peers {
		r.reach(peer, 443)
	}
	const taggedDevices = 2147455555 // The user that Headscale gives every tagged node.
	bobsAddresses := []netip.Prefix{netip.PrefixFrom(bob.IPv4, 32), netip.PrefixFrom(bob.IPv6, 128)}

	for i, c := range []struct {
		set      envelope.Callers
		admitted []string
	}{
		{envelope.Callers{Name: "nobody"}, nil},
		{s.user("alice"), []string{"alice"}},
		{envelope.Callers{Name: "tag", Tags: []string{"tag:ci"}}, []string{"runner"}},
		{envelope.Callers{Name: "any user", AnyUser: true}, []string{"alice", "bob"}},
		{envelope.Callers{Name: "any tag", AnyTag: true}, []string{"runner"}},
		{envelope.Callers{Name: "address", Prefixes: bobsAddresses}, []string{"bob"}},
		{envelope.Callers{Name: "owner of tagged nodes", Users: []uint64{taggedDevices}}, nil},
		{envelope.Callers{Name: "expired", AnyUser: true, AnyTag: true, Until: time.Now()}, nil},
	} {
		r.serves(s.admit(c.set))
		r.wantCode("/readyz", http.StatusOK)
		if got := r.status().Targets[0].AdmitsNobody; got != (c.set.Name == "nobody" || c.set.Name == "expired") {
			t.Errorf("for %q, the status has admitsNobody %t", c.set.Name, got)
		}
		at := func(port uint16) string { return netip.AddrPortFrom(addresses[i%2], port).String() }
		for name, peer := range peers {
			t.Logf("%s calls a target for %q", name, c.set.Name)
			before := dials.Load() + backend.requests.Load()
			web := codeOf(t, s.browserAt(peer, at(443)), webName)
			redirect := redirectCode(t, peer, at(80))
			if slices.Contains(c.admitted, name) {
				if web != http.StatusOK || redirect != http.StatusPermanentRedirect {
					t.Fatalf("HTTPS answers %d and port 80 %d, want 200 and 308", web, redirect)
				}
				wantBackend(t, dial(t, peer, at(linePort)), "line")
				awaitDatagram(t, dialUDP(t, peer, at(datagramPort)), "datagrams")
				continue
			}
			if web != http.StatusForbidden || redirect != http.StatusForbidden {
				t.Fatalf("HTTPS answers %d and port 80 %d, want 403 of both", web, redirect)
			}
			wantRefused(t, peer, at(linePort))
			wantFlowRefused(r, dialUDP(t, peer, at(datagramPort)))
			if dials.Load()+backend.requests.Load() != before {
				t.Fatal("a backend was contacted for a caller who was refused")
			}
		}
	}
	r.awaitMetric(`tailmoor_access_refusals_total{target="web"} 36`)
	r.awaitMetric(`tailmoor_tcp_connections_total{result="dial_failed",target="line"} 0`)
	if got := r.refusals("line"); got < 18 {
		t.Errorf("%d refused connections are counted, want 18", got)
	}
}

func TestLosingAccessEndsEveryKindOfStreamOfThatCallerAlone(t *testing.T) {
	t.Parallel()
	machines := envelope.Callers{Name: "machines", Tags: []string{"tag:ci"}}
	for name, revoke := range map[string]func(s *site, r *running, runner *tailnet.Peer){
		"a new envelope": func(s *site, r *running, _ *tailnet.Peer) { r.serves(s.admit(s.user("bob"))) },
		"an envelope whose files are bad": func(s *site, r *running, _ *tailnet.Peer) {
			s.envelope.TLS.CertFile = "../tls/missing.crt"
			s.envelope.Targets[0].Backend.TLS = &envelope.BackendTLS{ServerName: webName, CAFile: "missing.pem"}
			r.serves(s.admit(s.user("bob")))
		},
		"the clock, with the control server down": func(s *site, r *running, _ *tailnet.Peer) {
			bob := s.user("bob")
			expiring := machines
			check(s.t, s.tn.Stop())
			expiring.Until = time.Now().Add(2 * time.Second)
			r.serves(s.admit(bob, expiring))
			r.awaitMetric(`tailmoor_access_revocations_total{target="line"} 1`)
			if time.Now().Before(expiring.Until) {
				s.t.Error("a connection ended before its set expired")
			}
		},
		"another tag": func(s *site, _ *running, runner *tailnet.Peer) {
			check(s.t, s.tn.SetTags(s.t.Context(), runner.ID, "tag:eu"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newGuardedSite(t, streamTargets(t)...)
			runner := s.taggedPeer("runner", "tag:ci")
			bob := s.peer("bob")
			s.admit(s.user("bob"), machines)
			var backends sockets
			r := s.start(backends.count, func(o *agent.Options) { o.DrainTimeout = time.Millisecond })
			its := openStreams(s, r, runner)
			his := openStreams(s, r, bob)
			its.wantOpen(t)
			his.wantOpen(t)
			eventually(t, "all streams are open", func() bool { return backends.open.Load() == 2*streamsOfAPeer })

			revoke(s, r, runner)
			its.wantReset(t)
			for target, count := range map[string]int{"web": 3, "line": 1, "deaf": 1, "mute": 1, "datagrams": 1} {
				r.awaitMetric(fmt.Sprintf("tailmoor_access_revocations_total{target=%q} %d", target, count))
			}
			check(t, its.udp.SetDeadline(time.Time{}))
			wantFlowRefused(r, its.udp)
			wantRefused(t, runner, r.at(linePort))
			his.wantOpen(t)
			eventually(
				t,
				"only his backend sockets are open",
				func() bool { return backends.open.Load() == streamsOfAPeer },
			)
		})
	}
}

func TestAccessIsTakenAwayDuringADrain(t *testing.T) {
	s := newGuardedSite(t, tcpTarget("line", linePort, lineBackend(t, "line")))
	bob := s.peer("bob")
	s.admit(s.user("bob"))
	r := s.start(func(o *agent.Options) { o.DrainTimeout = 2 * patience })
	address := r.reach(bob, linePort)
	conn := dial(t, bob, address)
	wantBackend(t, conn, "line")
	r.terminate()
	eventually(t, "the port is closed", func() bool {
		late, err := bob.Dial(t.Context(), "tcp", address)
		return err != nil || late.Close() != nil
	})
	s.admit()
	if _, err := conn.Read(make([]byte, 1)); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("the connection was not ended: %v", err)
	}
}

func TestARestrictedHostNeedsAllowAndEitherItsListOrTheCapability(t *testing.T) {
	s := threeHosts(t, newWebBackend(t, nil))
	alice := s.peer("alice")
	bob := s.peer("bob")
	carol := s.peer("carol")
	s.setPolicy(portGrant("*", "tcp:443"),
		capabilityGrant("bob@", `{"exposes": ["wiki"]}`), capabilityGrant("carol@", `{"exposes": ["wiki"]}`))
	s.envelope.Callers = []envelope.Callers{s.user("alice"), s.user("bob"), s.user("carol")}
	both := []string{"alice", "bob"}
	s.envelope.Targets[0].Access = &envelope.Access{Allow: both}
	s.envelope.Targets[1].Access = &envelope.Access{Allow: both, RestrictedTo: []string{"alice", "carol"}}
	s.envelope.Targets[2].Access = &envelope.Access{Allow: both}
	s.write()
	r := s.start()
	want := map[*tailnet.Peer][]int{alice: {200, 200, 403}, bob: {200, 403, 200}, carol: {403, 403, 403}}
	for peer, codes := range want {
		client := s.browser(peer, r)
		for i, host := range s.envelope.CertificateDNSNames {
			if got := codeOf(t, client, host); got != codes[i] {
				t.Errorf("%s got %d from %s, want %d", peer.IPv4, got, host, codes[i])
			}
		}
	}
}

// routedFlow is a UDP flow from an address behind a subnet router.
type routedFlow struct {
	socket net.PacketConn
	to     net.Addr
}

func (f routedFlow) Write(p []byte) (int, error) { return f.socket.WriteTo(p, f.to) }

func TestAnAddressBehindARouterMatchesOnlyAPrefix(t *testing.T) {
	s := newGuardedSite(t, tcpTarget("line", linePort, lineBackend(t, "line")),
		udpTarget(datagramPort, udpBackend(t, "datagrams")))
	router := s.taggedPeer("router", "tag:ci", netip.MustParsePrefix("10.30.0.0/24"))
	nodes := envelope.Callers{Name: "nodes", AnyUser: true, AnyTag: true, Tags: []string{"tag:ci"}}
	s.admit(nodes)
	r := s.start()
	open := dial(t, router, r.reach(router, linePort))
	wantBackend(t, open, "line")
	from := func(address string) routedFlow {
		socket := must(router.ListenPacket("udp", address))(t)
		t.Cleanup(func() { socket.Close() })
		return routedFlow{socket, net.UDPAddrFromAddrPort(netip.MustParseAddrPort(r.at(datagramPort)))}
	}

	office := envelope.Callers{Name: "office", Prefixes: []netip.Prefix{netip.MustParsePrefix("10.30.0.0/28")}}
	r.serves(s.admit(nodes, office))
	wantFlowRefused(r, from("10.30.0.99:4000"))
	listed := from("10.30.0.5:4000")
	eventually(t, "the backend answers", func() bool {
		must(listed.Write([]byte("ping")))(t)
		check(t, listed.socket.SetReadDeadline(time.Now().Add(time.Second)))
		_, _, err := listed.socket.ReadFrom(make([]byte, 100))
		return err == nil
	})
	wantBackend(t, open, "line")

	r.serves(s.admit(nodes))
	r.awaitMetric(`tailmoor_access_revocations_total{target="datagrams"} 1`)
	wantBackend(t, open, "line")
}
