//go:build e2e

package netns

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/test/netns"
)

const (
	routerFour, routerSix = "10.20.0.1", "fd10:20::1"
	hostFour, hostSix     = "10.20.0.7", "fd10:20::7"
	// freshHost is first used by the download.
	freshHost  = "10.20.0.8"
	dnsAddress = "10.53.0.53"
)

// download is 100 MiB, the same each time.
func download() io.Reader { return io.LimitReader(rand.NewChaCha8([32]byte{}), 100<<20) }

// startSite runs a router with one host behind it. The host has an echo on port
// 7, and the download on port 8.
func (w *world) startSite(pingGroups string) (gateway *process, router, host *netns.Namespace) {
	t := w.t
	router, address := w.member()
	host = netns.New(t)
	netns.Join(
		t,
		router.End(routerFour+"/24", routerSix+"/64"),
		host.End(hostFour+"/24", freshHost+"/24", hostSix+"/64"),
	)
	router.Sysctl(t, "net.ipv4.ping_group_range", pingGroups)
	serve(t, host, ":7", echoLate)
	serve(t, host, ":8", func(conn net.Conn) { _, _ = io.Copy(conn, download()) })
	for _, address := range []string{hostFour, hostSix} {
		conn := must(host.ListenPacket("udp", net.JoinHostPort(address, "7")))
		t.Cleanup(func() { conn.Close() })
		go echoDatagrams(conn)
	}
	return w.startAgent(router, address, "gateway", envelope.Envelope{Gateway: &envelope.Gateway{
		Routes: []netip.Prefix{
			netip.MustParsePrefix("10.20.0.0/24"),
			netip.MustParsePrefix("fd10:20::/64"),
			netip.MustParsePrefix(dnsAddress + "/32"),
		},
		DNS: &envelope.DNS{
			Zone:      "corp.test",
			Listen:    ":5353",
			HostsFile: "hosts",
			Addresses: []netip.Addr{netip.MustParseAddr(dnsAddress)},
		},
	}}), router, host
}

func echoLate(conn net.Conn) {
	if all, err := io.ReadAll(conn); err == nil {
		_, _ = conn.Write(all)
	}
}

func echoDatagrams(conn net.PacketConn) {
	for buf := make([]byte, 1<<16); ; {
		n, from, err := conn.ReadFrom(buf)
		if err != nil {
			return
		}
		_, _ = conn.WriteTo(buf[:n], from)
	}
}

func TestTailscaledThroughAnUnprivilegedGateway(t *testing.T) {
	w := newWorld(t)
	gateway, router, host := w.startSite(fmt.Sprint(nobody, nobody))
	laptop := w.startTailscaled()
	status := gateway.await("", func(envelope.Status) bool { return true })
	eventually(t, func() error { return laptop.echo("tcp", hostFour, 1) })

	t.Run("TCP, UDP and ping reach a real host", func(t *testing.T) {
		for _, address := range []string{hostFour, hostSix} {
			eventually(t, func() error { return laptop.echo("tcp", address, 1<<20) })
			eventually(t, func() error { return laptop.echo("udp", address, 100) })
			eventually(t, func() error { return laptop.echo("udp", address, 8000) })
			eventually(t, func() error { return laptop.ping(address, 2*time.Second) })
			expectRefused(t, laptop, address, "9")
		}
	})
	t.Run("ping is answered only if the host answers", func(t *testing.T) {
		host.Sysctl(t, "net.ipv4.icmp_echo_ignore_all", "1")
		for _, silent := range []string{hostFour, "10.20.0.99", "fd10:20::99"} {
			if laptop.ping(silent, time.Second) == nil {
				t.Errorf("%s answered", silent)
			}
		}
	})
	t.Run("the router's LAN address is open but for the agent's own ports", func(t *testing.T) {
		serve(t, router, ":7", echoLate)
		for _, address := range []string{routerFour, routerSix} {
			eventually(t, func() error { return laptop.echo("tcp", address, 100) })
			expectRefused(t, laptop, address, "9080")
			expectRefused(t, laptop, address, "5353")
		}
		if laptop.dig(hostFour, "@"+routerFour, "-p", "5353", "nas.corp.test") == nil {
			t.Error("a peer was answered by the listener for local clients")
		}
		expectRefused(t, laptop, status.Node.Addresses[0].String(), "7")
	})
	t.Run("dig", func(t *testing.T) {
		// The last is tailscaled's own resolver, which follows split DNS.
		for _, server := range []string{
			dnsAddress, status.Node.Addresses[0].String(), status.Node.Addresses[1].String(), "100.100.100.100",
		} {
			for _, transport := range []string{"+notcp", "+tcp"} {
				eventually(
					t,
					func() error { return laptop.dig("30\tIN\tA\t"+hostFour, "@"+server, transport, "nas.corp.test") },
				)
			}
		}
		eventually(t, func() error { return laptop.dig("NXDOMAIN", "@"+dnsAddress, "gone.corp.test") })
		eventually(t, func() error { return client{host}.dig(hostFour, "@"+routerSix, "-p", "5353", "nas.corp.test") })
	})
	t.Run("100 MiB from an address never used before", func(t *testing.T) {
		conn := must(laptop.dial("tcp", freshHost, "8", 3*patience))
		defer conn.Close()
		got := sha256.New()
		want := sha256.New()
		must(io.Copy(want, download()))
		if n, err := io.Copy(got, conn); err != nil || !bytes.Equal(got.Sum(nil), want.Sum(nil)) {
			t.Errorf("got %d bytes that are not the download, and %v", n, err)
		}
	})
	gateway.terminate()
	eventually(t, func() error {
		if routes := must(w.Client.Node(t.Context(), status.Node.ID)).AvailableRoutes; len(routes) > 0 {
			return fmt.Errorf("after SIGTERM the node still offers %v", routes)
		}
		return nil
	})
}

func expectRefused(t *testing.T, c client, host, port string) {
	t.Helper()
	conn, err := c.dial("tcp", host, port, patience)
	if err == nil {
		conn.Close()
	}
	if !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("port %s of %s gave %v, want a refusal", port, host, err)
	}
}

func TestEgressDoesNotFallBackToAHostAtTheSameAddress(t *testing.T) {
	w := newWorld(t)
	gateway, _, _ := w.startSite("1 0")
	gateway.await(
		"the word on ping",
		func(s envelope.Status) bool { return strings.Contains(s.Gateway.EchoError, "ping_group_range") },
	)

	pod, address := w.member()
	twin := netns.New(t)
	netns.Join(t, pod.End("10.20.0.2/24"), twin.End(hostFour+"/24"))
	var reached atomic.Int32
	serve(t, twin, ":7", func(conn net.Conn) {
		reached.Add(1)
		echoLate(conn)
	})
	check(t, client{pod}.echo("tcp", hostFour, 1))

	egress := w.startAgent(
		pod,
		address,
		"egress",
		envelope.Envelope{Egress: &envelope.Egress{Targets: []envelope.EgressTarget{
			{Name: "address", Listen: ":7007", Address: hostFour, Port: 7},
			{Name: "name", Listen: ":7008", Address: "nas.corp.test", Port: 7},
		}}},
	)
	expect := func(probe envelope.Probe, want error) {
		t.Helper()
		egress.await(
			string(probe),
			func(s envelope.Status) bool { return s.Targets[0].Probe == probe && s.Targets[1].Probe == probe },
		)
		for _, port := range []string{"7007", "7008"} {
			conn, err := client{pod}.dial("tcp", "127.0.0.1", port, patience)
			if err == nil {
				if want == nil {
					_, _ = conn.Write([]byte("x"))
					_ = conn.(*net.TCPConn).CloseWrite()
				}
				_, err = conn.Read(make([]byte, 1))
				conn.Close()
			}
			if !errors.Is(err, want) {
				t.Errorf("port %s gave %v, want %v", port, err, want)
			}
		}
	}
	expect(envelope.ProbeReachable, nil)
	gateway.envelope.Gateway.Routes = gateway.envelope.Gateway.Routes[1:]
	gateway.write("envelope.json", must(envelope.Encode(gateway.envelope)))
	expect(envelope.ProbeNoRoute, syscall.ECONNRESET)
	egress.terminate()
	if n := reached.Load() - 1; n != 0 {
		t.Errorf("the host on the agent's own network got %d connections from it", n)
	}
}
