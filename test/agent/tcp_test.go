package agent_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/agent"
	"github.com/tailmoor/tailmoor/envelope"
)

func TestAHalfClosedClientReadsTheWholeReply(t *testing.T) {
	s := newSite(t, tcpTarget("echo", 7, tcpBackend(t, func(c *net.TCPConn) {
		if request, err := io.ReadAll(c); err == nil {
			_, _ = c.Write(request) // The client notices.
		}
	})))
	r := s.start()
	peer := s.peer("alice")
	r.reach(peer, 7)
	request := bytes.Repeat([]byte(rand.Text()), 40_000)
	for _, address := range r.status().Node.Addresses {
		conn := dial(t, peer, netip.AddrPortFrom(address, 7).String())
		must(conn.Write(request))(t)
		check(t, conn.(interface{ CloseWrite() error }).CloseWrite())
		if reply := must(io.ReadAll(conn))(t); !bytes.Equal(reply, request) {
			t.Errorf("%s: %d of %d bytes came back", address, len(reply), len(request))
		}
	}
}

func TestABackendsResetReachesThePeerAsAReset(t *testing.T) {
	s := newSite(t, tcpTarget("rude", 7, tcpBackend(t, func(c *net.TCPConn) {
		_, _ = c.Read(make([]byte, 1)) // It only waits for the client.
		_ = c.SetLinger(0)             // The client notices.
	})))
	r := s.start()
	peer := s.peer("alice")
	conn := dial(t, peer, r.reach(peer, 7))
	must(conn.Write([]byte("x")))(t)
	if _, err := io.ReadAll(conn); err == nil || !strings.Contains(err.Error(), "reset") {
		t.Fatalf("the connection ends with %v, want a reset", err)
	}
}

func TestUnlistedPortsNeverReachTheHostsLoopback(t *testing.T) {
	s := newSite(t, tcpTarget("echo", 7, lineBackend(t, "echo")))
	r := s.start()
	peer := s.peer("alice")
	listed := r.reach(peer, 7)
	for _, address := range r.status().Node.Addresses {
		wantRefused(t, peer, netip.AddrPortFrom(address, netip.MustParseAddrPort(r.address).Port()).String())
	}

	host := must(net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)}))(t)
	defer host.Close()
	flow := must(peer.Dial(t.Context(), "udp", r.at(host.LocalAddr().(*net.UDPAddr).AddrPort().Port())))(t)
	defer flow.Close()
	must(flow.Write([]byte("x")))(t)
	wantBackend(t, dial(t, peer, listed), "echo") // which has come after the datagram
	check(t, host.SetReadDeadline(time.Now().Add(500*time.Millisecond)))
	if _, err := host.Read(make([]byte, 1)); err == nil {
		t.Error("a datagram reached the host's loopback")
	}
}

func TestPortsChangeOnReloadWithoutDroppingOtherConnections(t *testing.T) {
	one := lineBackend(t, "one")
	two := lineBackend(t, "two")
	s := newSite(
		t,
		tcpTarget("kept", 1, one),
		tcpTarget("repointed", 2, one),
		tcpTarget("removed", 3, one),
		tcpTarget("web", 443, one),
	)
	r := s.start(func(o *agent.Options) { o.DrainTimeout = time.Second })
	peer := s.peer("alice")
	kept := dial(t, peer, r.reach(peer, 1))
	repointed := dial(t, peer, r.at(2))
	removed := dial(t, peer, r.at(3))
	for _, conn := range []net.Conn{kept, repointed, removed} {
		wantBackend(t, conn, "one")
	}

	r.serves(
		s.publish(
			tcpTarget("added", 4, two),
			tcpTarget("repointed", 2, two),
			tcpTarget("kept", 1, one),
			newWebBackend(t, nil).target(),
		),
	)
	wantRefused(t, peer, r.at(3))
	wantBackend(t, dial(t, peer, r.at(2)), "two")
	wantBackend(t, dial(t, peer, r.at(4)), "two")
	wantFetch(t, s.browser(peer, r), "200 hello")
	if _, err := io.ReadAll(removed); err == nil || !strings.Contains(err.Error(), "reset") {
		t.Errorf("a removed target's connection ends with %v, want a reset after the drain timeout", err)
	}
	wantBackend(t, kept, "one")
	wantBackend(t, repointed, "one")
	if _, metrics := r.get("/metrics"); strings.Contains(metrics, `"removed"`) {
		t.Error("a removed target still has metrics")
	}
}

func TestAStalledTargetDelaysNoOther(t *testing.T) {
	const stalled, dials = "stalled.invalid:1", 200
	s := newSite(t, tcpTarget("stalled", 1, stalled), tcpTarget("healthy", 2, lineBackend(t, "healthy")))
	var pending atomic.Int64
	r := s.start(func(o *agent.Options) {
		o.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
			if address != stalled {
				return new(net.Dialer).DialContext(ctx, network, address)
			}
			// Held to the end, so that the count does not depend on the machine's speed.
			pending.Add(1)
			<-t.Context().Done()
			return nil, errors.New("stalled")
		}
	})
	peer := s.peer("alice")
	healthy := r.reach(peer, 2)
	dead := r.at(1)
	for range dials {
		dial(t, peer, dead)
	}
	eventually(t, "all dials are pending", func() bool { return pending.Load() >= dials })
	wantBackend(t, dial(t, peer, healthy), "healthy")
	r.await(
		"the healthy target is probed",
		func(s envelope.Status) bool { return s.Targets[1].Probe == envelope.ProbeReachable },
	)
}

func TestAFailedConnectionBringsTheProbeForward(t *testing.T) {
	backend := newWebBackend(t, nil)
	s := newSite(t, tcpTarget("db", 7, backend.Listener.Addr().String()))
	r := s.start()
	peer := s.peer("alice")
	address := r.reach(peer, 7)
	r.probed(envelope.ProbeReachable)
	backend.Close()
	if conn, err := peer.Dial(t.Context(), "tcp", address); err == nil {
		defer conn.Close()
	}
	if status := r.probed(envelope.ProbeUnreachable); !status.Ready {
		t.Errorf("a dead backend costs readiness: %s", status.NotReady)
	}
	_, metrics := r.get("/metrics")
	wantText(t, metrics, `tailmoor_target_up{target="db"} 0`)
}

func TestADrainDeliversWhatIsStillInTheSendBuffer(t *testing.T) {
	// This is more than the peer takes unread.
	reply := bytes.Repeat([]byte("0123456789abcdef"), 90<<10)
	s := newSite(t, tcpTarget("file", 7, tcpBackend(t, func(c *net.TCPConn) {
		if request, _ := io.ReadAll(c); len(request) > 0 {
			_, _ = c.Write(reply) // The client notices.
		}
	})))
	accessLog := new(logBuffer)
	r := s.start(withAccessLog(accessLog))
	peer := s.peer("alice")
	conn := dial(t, peer, r.reach(peer, 7))
	must(conn.Write([]byte("x")))(t)
	check(t, conn.(interface{ CloseWrite() error }).CloseWrite())
	// The reader stays behind, so the end of the reply is in the agent's buffer when it is done.
	got := 0
	for !strings.Contains(accessLog.String(), "bytesIn=1 ") {
		time.Sleep(20 * time.Millisecond)
		got += must(conn.Read(make([]byte, 16<<10)))(t)
	}

	r.terminate()
	for buffer := make([]byte, 32<<10); ; time.Sleep(20 * time.Millisecond) { // a slow reader
		n, err := conn.Read(buffer)
		got += n
		if errors.Is(err, io.EOF) {
			break
		}
		check(t, err)
	}
	if got != len(reply) {
		t.Errorf("%d of %d bytes arrived", got, len(reply))
	}
	check(t, r.wait())
}

func TestADrainCutsWhatOutlastsIt(t *testing.T) {
	s := newSite(t, tcpTarget("db", 7, lineBackend(t, "db")))
	r := s.start(func(o *agent.Options) { o.DrainTimeout = 300 * time.Millisecond })
	peer := s.peer("alice")
	conn := dial(t, peer, r.reach(peer, 7))
	wantBackend(t, conn, "db")
	r.stop()
	if _, err := io.ReadAll(conn); err == nil || !strings.Contains(err.Error(), "reset") {
		t.Fatalf("the connection ends with %v, want a reset", err)
	}
}
