package agent_test

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/agent"
	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/test/pki"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

func udpTarget(port uint16, backend string) envelope.Target {
	return envelope.Target{
		Name:    "datagrams",
		Mode:    envelope.ModeUDP,
		Port:    port,
		Backend: envelope.Backend{Address: backend},
	}
}

// udpBackend answers each datagram with its own name.
func udpBackend(t *testing.T, name string) string {
	socket := must(net.ListenPacket("udp", "127.0.0.1:0"))(t)
	var wg sync.WaitGroup
	t.Cleanup(func() {
		socket.Close()
		wg.Wait()
	})
	wg.Go(func() {
		for buf := make([]byte, 100); ; {
			_, from, err := socket.ReadFrom(buf)
			if err != nil {
				return
			}
			_, _ = socket.WriteTo([]byte(name), from)
		}
	})
	return socket.LocalAddr().String()
}

func dialUDP(t *testing.T, peer *tailnet.Peer, address string) net.Conn {
	t.Helper()
	conn := must(peer.Dial(t.Context(), "udp", address))(t)
	t.Cleanup(func() { conn.Close() })
	return conn
}

func exchange(conn net.Conn) (string, error) {
	_ = conn.SetDeadline(time.Now().Add(time.Second))
	if _, err := conn.Write([]byte("ping")); err != nil {
		return "", err
	}
	buf := make([]byte, 100)
	n, err := conn.Read(buf)
	return string(buf[:n]), err
}

func awaitDatagram(t *testing.T, conn net.Conn, backend string) {
	t.Helper()
	eventually(t, backend+" answers", func() bool {
		answer, _ := exchange(conn)
		return answer == backend
	})
}

func TestAUDPTargetSharesItsNumberWithTCPAndFollowsReloads(t *testing.T) {
	stream := tcpTarget("stream", 53, lineBackend(t, "stream"))
	s := newSite(t, udpTarget(53, udpBackend(t, "first")), stream)
	r := s.start()
	peer := s.peer("alice")
	conn := dial(t, peer, r.reach(peer, 53))
	flow := dialUDP(t, peer, r.at(53))
	awaitDatagram(t, flow, "first")
	awaitDatagram(t, dialUDP(t, peer, netip.AddrPortFrom(r.ready().Node.Addresses[1], 53).String()), "first")
	if got := r.status().Targets[0].Probe; got != envelope.ProbeDisabled {
		t.Errorf("the probe is %s", got)
	}

	r.serves(s.publish(udpTarget(53, udpBackend(t, "second")), stream))
	awaitDatagram(t, flow, "second")
	r.awaitMetric(`tailmoor_udp_flows_total{result="ended",target="datagrams"} 2`)

	r.serves(s.publish(stream))
	eventually(t, "nothing answers", func() bool {
		_, err := exchange(flow)
		return err != nil
	})
	wantBackend(t, conn, "stream")
}

func TestPort80RedirectsWhileTheEnvelopeSaysSo(t *testing.T) {
	s := newSite(t, newWebBackend(t, nil).target())
	r := s.start()
	peer := s.peer("alice")
	r.reach(peer, 443)
	wantRefused(t, peer, r.at(80))

	s.envelope.RedirectHTTP = true
	r.serves(s.write())
	for host, want := range map[string]string{
		webName: "308 https://" + webName + "/a?b", "other.example.test": "421 ",
	} {
		conn := dial(t, peer, r.at(80))
		must(fmt.Fprintf(conn, "GET /a?b HTTP/1.1\r\nHost: %s\r\n\r\n", host))(t)
		response := must(http.ReadResponse(bufio.NewReader(conn), nil))(t)
		response.Body.Close()
		if got := fmt.Sprint(response.StatusCode, " ", response.Header.Get("Location")); got != want {
			t.Errorf("%s got %q, want %q", host, got, want)
		}
	}

	s.envelope.RedirectHTTP = false
	r.serves(s.write())
	wantRefused(t, peer, r.at(80))
}

func TestThePROXYHeaderHasTheCallersAddress(t *testing.T) {
	target := tcpTarget("db", 5432, tcpBackend(t, func(c *net.TCPConn) {
		fixed := make([]byte, 16)
		if _, err := io.ReadFull(
			c,
			fixed,
		); err != nil ||
			!strings.HasPrefix(string(fixed), "\r\n\r\n\x00\r\nQUIT\n\x21") {
			return
		}
		block := make([]byte, binary.BigEndian.Uint16(fixed[14:]))
		if _, err := io.ReadFull(c, block); err != nil {
			return
		}
		size := (len(block) - 4) / 2
		for i := range 2 {
			addr, _ := netip.AddrFromSlice(block[i*size:][:size])
			fmt.Fprintln(c, netip.AddrPortFrom(addr, binary.BigEndian.Uint16(block[2*size+2*i:])))
		}
	}))
	target.ProxyProtocol = true
	s := newSite(t, target)
	r := s.start()
	peer := s.peer("alice")
	r.reach(peer, 5432)
	status := r.await(
		"the probe passes",
		func(s envelope.Status) bool { return s.Targets[0].Probe == envelope.ProbeReachable },
	)
	for _, own := range status.Node.Addresses {
		conn := dial(t, peer, netip.AddrPortFrom(own, 5432).String())
		want := fmt.Sprintf("%s\n%s\n", conn.LocalAddr(), conn.RemoteAddr())
		if got := string(must(io.ReadAll(conn))(t)); got != want {
			t.Errorf("the backend was told %q, want %q", got, want)
		}
	}
}

func h2cBackend(t *testing.T) envelope.Backend {
	server := httptest.NewUnstartedServer(
		http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Proto) }),
	)
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	t.Cleanup(server.Close)
	return envelope.Backend{Address: server.Listener.Addr().String(), HTTP2: true}
}

func TestEachRouteHasItsOwnBackendBundleAndProbe(t *testing.T) {
	ca := pki.NewCA("backend")
	target := newWebBackend(t, nil).target()
	target.Routes = []envelope.PathRoute{
		{Path: "/api", PathType: envelope.PathPrefix, Backend: h2cBackend(t)},
		{
			Path:     "/api",
			PathType: envelope.PathExact,
			Backend:  newWebBackend(t, new(ca.Issue(backendName))).verifiedTarget().Backend,
		},
	}
	s := newSite(t, target)
	s.bundle([]byte("not a certificate"))
	wantText(t, fmt.Sprint(must(agent.Check(s.configFile()))(t).Warnings), "targets[0].routes[1].backend.tls.caFile: ")
	r := s.start()
	client := s.browser(s.peer("alice"), r)
	status := r.await("only the second route fails", func(s envelope.Status) bool {
		own := s.Targets[0]
		return own.Probe == envelope.ProbeReachable && own.Routes[0].Probe == envelope.ProbeReachable &&
			own.Routes[1].Probe == envelope.ProbeTLSFailed
	})
	wantText(t, status.NotReady, `target web, route "/api": `)
	r.awaitMetric(`tailmoor_route_up{route="1",target="web"} 0`)
	r.awaitMetric(`tailmoor_ca_bundle_usable{target="web"} 0`)
	for path, want := range map[string]string{"/apix": "200 hello", "/api/x": "200 HTTP/2.0", "/api": "502"} {
		wantText(t, fetch(client, path), want)
	}

	digest := s.bundle(ca.PEM())
	r.await("the bundle is in use", func(s envelope.Status) bool {
		route := s.Targets[0].Routes[1]
		return s.Ready && route.Name == "/api" && route.Probe == envelope.ProbeReachable &&
			route.CABundle.Digest == digest
	})
	wantText(t, fetch(client, "/api"), "200 hello")
}
