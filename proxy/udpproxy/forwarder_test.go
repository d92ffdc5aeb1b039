package udpproxy_test

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/proxy"
	"github.com/tailmoor/tailmoor/proxy/internal/proxytest"
	"github.com/tailmoor/tailmoor/proxy/udpproxy"
)

func listenUDP(t *testing.T) net.PacketConn {
	pc, err := net.ListenPacket("udp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { pc.Close() })
	return pc
}

// udpEcho answers each datagram with prefix and the datagram.
func udpEcho(t *testing.T, prefix string) proxy.Destination {
	pc := listenUDP(t)
	go func() {
		for buf := make([]byte, 1<<16); ; {
			n, from, err := pc.ReadFrom(buf)
			if err != nil {
				return
			}
			_, _ = pc.WriteTo(append([]byte(prefix), buf[:n]...), from)
		}
	}()
	return proxy.Destination{Target: "echo", Dial: func(ctx context.Context) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "udp", pc.LocalAddr().String())
	}}
}

type udpRig struct {
	*udpproxy.Forwarder
	t       *testing.T
	pc      net.PacketConn
	records chan udpproxy.FlowRecord
}

func newUDPRig(t *testing.T, dest proxy.Destination, opts udpproxy.Options) *udpRig {
	r := &udpRig{t: t, pc: listenUDP(t), records: make(chan udpproxy.FlowRecord, 1000)}
	opts.Observe = func(record udpproxy.FlowRecord) { r.records <- record }
	r.Forwarder = udpproxy.NewForwarder(dest, opts)
	served := make(chan error, 1)
	go func() { served <- r.ServePackets(r.pc) }()
	t.Cleanup(func() {
		r.Shutdown()
		check(t, receive(t, "ServePackets to return", served))
		equal(t, "flows after Shutdown", r.Flows(), 0)
	})
	return r
}

func (r *udpRig) client() net.Conn {
	c, err := net.Dial("udp", r.pc.LocalAddr().String())
	check(r.t, err)
	r.t.Cleanup(func() { c.Close() })
	return c
}

func (r *udpRig) record() udpproxy.FlowRecord {
	r.t.Helper()
	return receive(r.t, "a record", r.records)
}

// perFlow returns the ends of a flow that has a connection to itself, as on a tailnet.
func perFlow(t *testing.T, source string) (client, peer net.Conn) {
	client, peer = net.Pipe()
	t.Cleanup(func() { client.Close() })
	return client, proxytest.Disguised{Conn: peer, Remote: net.UDPAddrFromAddrPort(netip.MustParseAddrPort(source))}
}

func exchangeDatagram(t *testing.T, c net.Conn, text, want string) {
	t.Helper()
	check(t, c.SetDeadline(time.Now().Add(patience)))
	_, err := c.Write([]byte(text))
	check(t, err)
	buf := make([]byte, 1<<16)
	n, err := c.Read(buf)
	check(t, err)
	if string(buf[:n]) != want {
		t.Fatalf("got %d bytes (%.20q), want %d (%.20q)", n, buf[:n], len(want), want)
	}
}

func TestDatagramsPassWholeAndToTheirOwnSource(t *testing.T) {
	largest := 65507
	if runtime.GOOS != "linux" {
		largest = 8000
	}
	r := newUDPRig(t, udpEcho(t, ""), udpproxy.Options{})
	clients := map[string]net.Conn{"a": r.client(), "b": r.client()}
	for _, size := range []int{0, 1, largest, 0} {
		for letter, c := range clients {
			exchangeDatagram(t, c, strings.Repeat(letter, size), strings.Repeat(letter, size))
		}
	}
	equal(t, "flows", r.Flows(), 2)
	r.Shutdown()
	got := r.record()
	got.Peer = ""
	got.Duration = 0
	equal(t, "record", got, udpproxy.FlowRecord{
		ConnRecord: proxy.ConnRecord{
			Target:    "echo",
			Connected: true,
			BytesIn:   int64(largest + 1),
			BytesOut:  int64(largest + 1),
		},
		DatagramsIn:  4,
		DatagramsOut: 4,
	})
}

func TestANewUDPDestinationIsForNewFlows(t *testing.T) {
	r := newUDPRig(
		t,
		proxy.Destination{Dial: func(context.Context) (net.Conn, error) { return nil, errors.New("no route") }},
		udpproxy.Options{},
	)
	c := r.client()
	send(c, "lost")
	mentions(t, r.record().Err, "no route")
	r.Update(udpEcho(t, "old "))
	exchangeDatagram(t, c, "1", "old 1")
	r.Update(udpEcho(t, "new "))
	exchangeDatagram(t, c, "2", "old 2")
	exchangeDatagram(t, r.client(), "3", "new 3")
	r.EndFlows()
	exchangeDatagram(t, c, "4", "new 4")
}

func TestAnIdleFlowExpires(t *testing.T) {
	r := newUDPRig(t, udpEcho(t, ""), udpproxy.Options{Idle: 50 * time.Millisecond})
	c := r.client()
	for range 2 {
		send(c, "x")
		check(t, r.record().Err)
		equal(t, "flows", r.Flows(), 0)
	}
}

func TestAFloodOfFlowsEvictsItsOwn(t *testing.T) {
	dest := udpEcho(t, "")
	r := newUDPRig(t, dest, udpproxy.Options{MaxFlows: 4})
	quiet, peer := perFlow(t, "100.64.0.9:1")
	go r.Relay(t.Context(), peer, dest)
	exchangeDatagram(t, quiet, "x", "x")
	for range 20 {
		exchangeDatagram(t, r.client(), "x", "x")
	}
	equal(t, "flows", r.Flows(), 4)
	for range 17 {
		equal(t, "evicted", r.record().Evicted, true)
	}
	exchangeDatagram(t, quiet, "x", "x")
}

func TestASlowDialQueuesLittleAndHoldsUpNobody(t *testing.T) {
	dialling := make(chan struct{})
	r := newUDPRig(t, proxy.Destination{}, udpproxy.Options{})
	echo := udpEcho(t, "")
	release := make(chan struct{})
	r.Update(proxy.Destination{Dial: func(ctx context.Context) (net.Conn, error) {
		close(dialling)
		select {
		case <-release:
		case <-t.Context().Done():
		}
		return echo.Dial(context.WithoutCancel(ctx))
	}})
	stuck := r.client()
	other := r.client()
	datagram := strings.Repeat("x", 8<<10)
	send(stuck, datagram)
	receive(t, "the dial", dialling)
	r.Update(echo)
	for range 99 {
		send(stuck, datagram)
		exchangeDatagram(t, other, "x", "x")
	}
	close(release)
	check(t, stuck.SetDeadline(time.Now().Add(patience)))
	expect(t, stuck, datagram)
	r.Shutdown()
	if dropped := r.record().Dropped + r.record().Dropped; dropped < 100-64 {
		t.Errorf("dropped %d datagrams of 100, but a queue has room for 64", dropped)
	}
}

func TestAFlowEndsWithItsContextOrItsPeer(t *testing.T) {
	dest := udpEcho(t, "")
	r := newUDPRig(t, dest, udpproxy.Options{})
	ctx, cancel := context.WithCancel(t.Context())
	client, peer := perFlow(t, "100.64.0.1:1")
	go r.Relay(ctx, peer, dest)
	exchangeDatagram(t, client, "x", "x")
	cancel()
	equal(t, "peer", r.record().Peer, "100.64.0.1:1")
	equal(t, "after the end", readAll(t, client), "")

	client, peer = perFlow(t, "100.64.0.2:2")
	l := listen(t)
	go func() {
		_ = r.Serve(proxytest.Wrapping{Listener: l, Wrap: func(c net.Conn) net.Conn {
			c.Close()
			return peer
		}})
	}()
	dial(t, l.Addr().String())
	exchangeDatagram(t, client, "x", "x")
	peer.Close()
	equal(t, "peer", r.record().Peer, "100.64.0.2:2")
}

func TestASilentUDPFlowHoldsNoBuffer(t *testing.T) {
	const flows = 100
	r := newUDPRig(t, udpEcho(t, ""), udpproxy.Options{})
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
		f := udpproxy.NewForwarder(udpEcho(t, ""), udpproxy.Options{})
		go func() { _ = f.ServePackets(pc) }()
		t.Cleanup(f.Shutdown)
		// One socket asks both addresses, as a resolver with two servers does.
		client := listenUDP(t).(*net.UDPConn)
		buf := make([]byte, 16)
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
