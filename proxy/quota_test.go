package proxy_test

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/proxy"
)

func peerNumber(n byte) netip.Addr { return netip.AddrFrom4([4]byte{127, 0, 0, n}) }

// takeAll admits a peer until it is refused. cut gets the index of each claim that is shed.
func takeAll(q *proxy.Quota, peer netip.Addr, cut func(int)) (claims []*proxy.Claim) {
	for i := 0; ; i++ {
		claim, err := q.Admit(peer, func() { cut(i) })
		if err != nil {
			return claims
		}
		claims = append(claims, claim)
	}
}

func dialAs(t *testing.T, peer byte, address string) net.Conn {
	t.Helper()
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: peerNumber(peer).AsSlice()}}
	c, err := dialer.Dial("tcp", address)
	check(t, err)
	t.Cleanup(func() { c.Close() })
	check(t, c.SetDeadline(time.Now().Add(patience)))
	return c
}

// expectTurnedAway wants a reset, which on loopback may overtake the end of the dial.
func expectTurnedAway(t *testing.T, address string) {
	t.Helper()
	c, err := net.Dial("tcp", address)
	if err == nil {
		defer c.Close()
		check(t, c.SetDeadline(time.Now().Add(patience)))
		_, err = c.Read(make([]byte, 1))
	}
	if !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("a connection past the quota got %v, want a reset", err)
	}
}

func holds(t *testing.T, q *proxy.Quota, places int) {
	t.Helper()
	eventually(t, "the quota has the right count", func() bool { return q.Stats().Held == places })
}

// liveBytes is the memory that the process holds on to.
func liveBytes() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // Pools keep their content through one collection.
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc + stats.StackInuse)
}

func TestEachGreedyPeerLeavesHalfOfWhatIsFree(t *testing.T) {
	q := proxy.NewQuota(64)
	var all []*proxy.Claim
	for i, want := range []int{32, 16, 8, 4, 2, 1, 1, 0} {
		claims := takeAll(q, peerNumber(byte(i)), nil)
		equal(t, "a peer's share", len(claims), want)
		all = append(all, claims...)
	}
	equal(t, "stats", q.Stats(), proxy.QuotaStats{Held: 64, OverShare: 8, Largest: peerNumber(0), LargestHeld: 32})
	for _, claim := range slices.Concat(all, all) {
		claim.Release()
	}
	equal(t, "stats after release", q.Stats(), proxy.QuotaStats{OverShare: 8})
}

func TestAShortageOfMemorySparesModestPeers(t *testing.T) {
	q := proxy.NewQuota(10000)
	var cut []int
	for i := range 160 {
		_, err := q.Admit(peerNumber(1), func() { cut = append(cut, i) })
		check(t, err)
	}
	q.SetShort(true)
	equal(t, "the modest peer's share", len(takeAll(q, peerNumber(2), func(int) {})), 80)
	equal(t, "what the greedy peer gets besides", len(takeAll(q, peerNumber(1), nil)), 0)
	equal(t, "refusals", q.Stats().ShortOfMemory, 2)

	peer, count := q.Shed()
	if peer != peerNumber(1) || count != 32 || cut[0] != 159 || cut[31] != 128 {
		t.Errorf("shed %d of %s, want its newest 32: %v", count, peer, cut)
	}
	for count > 0 {
		_, count = q.Shed()
	}
	equal(t, "places after all shedding", q.Stats().Held, 64)
	q.SetShort(true)
	equal(t, "a newcomer's share after that", len(takeAll(q, peerNumber(3), nil)), 32)
	q.SetShort(false)
	if len(takeAll(q, peerNumber(1), nil)) == 0 {
		t.Error("the refusals outlast the shortage")
	}
}

func TestAForwarderResetsPastTheQuotaAndServesOtherPeers(t *testing.T) {
	q, l := proxy.NewQuota(66), listen(t)
	address := l.Addr().String()
	f := proxy.NewForwarder(to(tcpBackend(t, func(c *net.TCPConn) { _, _ = io.Copy(c, c) })), proxy.ForwarderOptions{Quota: q})
	go func() { _ = f.Serve(l) }()
	t.Cleanup(func() { _ = f.Shutdown(t.Context()) })
	echoed := func(peer byte) net.Conn {
		c := dialAs(t, peer, address)
		send(c, "x")
		expect(t, c, "x")
		return c
	}
	var conns []net.Conn
	for range 33 {
		conns = append(conns, echoed(1))
	}
	expectTurnedAway(t, address)
	conns = append(conns, echoed(2))

	q.Shed()
	if _, err := conns[32].Read(make([]byte, 1)); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("the connection that was shed got %v, want a reset", err)
	}
	for _, c := range conns {
		c.Close()
	}
	holds(t, q, 0)
}

func TestTheFrontRefusesConnectionsAndStreamsPastTheQuota(t *testing.T) {
	q := proxy.NewQuota(80)
	r := newRigWith(t, proxy.HTTPOptions{Quota: q}, target(hostA, endlessBackend(t).address))
	client := r.client(2)
	var open []*http.Response
	for range 39 {
		open = append(open, start(t, client, request(t, http.MethodGet, hostA, "/silent", nil)))
	}
	refused := start(t, client, request(t, http.MethodGet, hostA, "/", nil))
	equal(t, "status past the quota", refused.StatusCode, http.StatusServiceUnavailable)
	equal(t, "Retry-After", refused.Header.Get("Retry-After"), "1")
	mentions(t, r.record().Err, "has its share")
	expectTurnedAway(t, r.address)

	other := tls.Client(dialAs(t, 2, r.address), &tls.Config{RootCAs: frontCA.Pool(), ServerName: hostA})
	send(other, "GET / HTTP/1.0\r\nHost: "+hostA+"\r\n\r\n")
	expect(t, other, "HTTP/1.0 200")
	other.Close()

	open[0].Body.Close()
	holds(t, q, 39)
	expectGet(t, client, hostA, http.StatusOK, "ok")

	q.Shed()
	if _, err := io.ReadAll(open[1].Body); err == nil || errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a stream that was shed ended with %v", err)
	}
	holds(t, q, 0)
}

func TestWhileMemoryIsShortAGreedyPeersRequestsAreRefusedOnOpenConnections(t *testing.T) {
	q := proxy.NewQuota(1000)
	r := newRigWith(t, proxy.HTTPOptions{Quota: q}, target(hostA, endlessBackend(t).address))
	first, second := r.wire(t), r.wire(t)
	for range 31 {
		dial(t, r.address)
	}
	holds(t, q, 33)
	q.SetShort(true)
	first.head("GET / HTTP/1.1")
	equal(t, "status with 33 places", first.response().StatusCode, http.StatusServiceUnavailable)
	holds(t, q, 32)
	second.head("GET / HTTP/1.1")
	equal(t, "status with 32", second.response().StatusCode, http.StatusOK)
}

func TestUDPFlowsOfAllTargetsShareTheQuota(t *testing.T) {
	q := proxy.NewQuota(4)
	first, second := newUDPRig(t, udpEcho(t, ""), proxy.UDPOptions{Quota: q}), newUDPRig(t, udpEcho(t, ""), proxy.UDPOptions{Quota: q})
	exchangeDatagram(t, first.client(), "a", "a")
	exchangeDatagram(t, second.client(), "b", "b")
	late := second.client()
	send(late, "dropped")
	eventually(t, "the third flow is refused", func() bool { return q.Stats().OverShare == 1 })
	first.EndFlows()
	holds(t, q, 1)
	exchangeDatagram(t, late, "c", "c")
}

func TestASilentUDPFlowHoldsNoBuffer(t *testing.T) {
	const flows = 100
	r := newUDPRig(t, udpEcho(t, ""), proxy.UDPOptions{})
	before := liveBytes()
	for range flows {
		exchangeDatagram(t, r.client(), "x", "x")
	}
	if each := (liveBytes() - before) / flows; each > 56<<10 {
		t.Errorf("a flow holds %d KiB, and one buffer is 64", each>>10)
	}
}

func TestAUDPReplyComesFromTheAddressThatWasAsked(t *testing.T) {
	for _, network := range []string{"udp", "udp4"} {
		pc, err := net.ListenPacket(network, ":0")
		check(t, err)
		f := proxy.NewUDPForwarder(udpEcho(t, ""), proxy.UDPOptions{})
		go func() { _ = f.ServePackets(pc) }()
		t.Cleanup(f.Shutdown)
		// One socket asks both addresses, as a resolver with two servers does.
		client, buf := listenUDP(t).(*net.UDPConn), make([]byte, 16)
		check(t, client.SetDeadline(time.Now().Add(patience)))
		for _, n := range []byte{2, 3, 2} {
			asked := netip.AddrPortFrom(peerNumber(n), uint16(pc.LocalAddr().(*net.UDPAddr).Port))
			_, err := client.WriteToUDPAddrPort([]byte("x"), asked)
			check(t, err)
			_, from, err := client.ReadFromUDPAddrPort(buf)
			check(t, err)
			equal(t, network+": the reply's source", from.String(), asked.String())
		}
	}
}

// endlessBackend answers "ok", but for the paths that name a way of not finishing.
func endlessBackend(t *testing.T) *backend {
	return httpBackend(t, nil, func(w http.ResponseWriter, r *http.Request) {
		switch strings.TrimPrefix(r.URL.Path, "/") {
		case "endless":
			_, _ = io.Copy(w, zeros{})
		case "silent":
			flush(w)
			select {
			case <-r.Context().Done():
			case <-t.Context().Done():
			}
		default:
			_, _ = io.Copy(io.Discard, r.Body)
			send(w, "ok")
		}
	})
}
