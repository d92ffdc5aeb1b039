package router

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/goleak"

	"github.com/tailmoor/tailmoor/agent/internal/role"
	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy"
	"github.com/tailmoor/tailmoor/proxy/quota"
	"github.com/tailmoor/tailmoor/proxy/udpproxy"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	addrPort = netip.MustParseAddrPort
	peer     = addrPort("100.64.0.1:1000")
)

func routes(prefixes ...string) *rules {
	r := &rules{}
	for _, p := range prefixes {
		r.routes = append(r.routes, netip.MustParsePrefix(p))
	}
	return r
}

func TestWhatIsForwardedTo(t *testing.T) {
	r := routes("0.0.0.0/2", "127.0.0.0/8", "128.0.0.0/1", "10.20.0.0/24", "::/1", "fe00::/7", "fd10::/64")
	r.private = []netip.AddrPort{boundTo(":9080"), boundTo("10.20.0.2:5353"), boundTo("127.0.0.1:8080"), boundTo("")}
	r.hostAddresses = func() ([]net.Addr, error) {
		return []net.Addr{&net.IPNet{IP: net.ParseIP("10.20.0.2")}, &net.IPNet{IP: net.ParseIP("fd10::2")}}, nil
	}
	for dst, want := range map[string]string{
		"10.20.0.1:80": "10.20.0.0/24", "10.21.0.1:80": "0.0.0.0/2", "[fd10::1]:80": "fd10::/64",
		"10.20.0.2:22": "10.20.0.0/24", "10.20.0.2:8080": "10.20.0.0/24", "10.20.0.3:9080": "10.20.0.0/24",
		"10.20.0.2:9080": "", "[fd10::2]:9080": "", "10.20.0.2:5353": "",
		"100.64.0.9:80": "", "[fd11::1]:80": "",
		"127.0.0.1:80": "", "127.9.9.9:80": "", "[::1]:80": "", "[::ffff:10.20.0.1]:80": "",
		"0.0.0.0:80": "", "0.1.2.3:80": "", "[::]:80": "", "169.254.1.1:80": "", "[fe80::1]:80": "",
		"224.0.0.1:80": "", "255.255.255.255:80": "", "[ff02::1]:80": "",
	} {
		if route, ok := r.route(addrPort(dst)); ok != (want != "") || ok && route.String() != want {
			t.Errorf("%s: got %s, %t; want %q", dst, route, ok, want)
		}
	}
	r.hostAddresses = func() ([]net.Addr, error) { return nil, errors.New("too many open files") }
	if _, ok := r.route(addrPort("10.20.0.3:9080")); ok {
		t.Error("the status port is forwarded to while the host's addresses are unknown")
	}
}

// pipeRouter routes 10.20.0.0/24, and hands over the host's end of each flow.
func pipeRouter(t *testing.T) (*forwarder, <-chan net.Conn) {
	hosts := make(chan net.Conn, 1)
	udp := udpproxy.Options{Observe: func(udpproxy.FlowRecord) {}, Quota: quota.New(4 * maxUDPFlows)}
	r := newForwarder(func(context.Context, string, string) (net.Conn, error) {
		near, far := net.Pipe()
		hosts <- far
		return near, nil
	}, func(proxy.ConnRecord) {}, udp, newMeters(prometheus.NewRegistry()))
	r.setRules(routes("10.20.0.0/24"))
	t.Cleanup(r.close)
	return r, hosts
}

func untilClosed(conn net.Conn) time.Duration {
	start := time.Now()
	_, _ = io.Copy(io.Discard, conn)
	return time.Since(start)
}

func TestAHostIsLetGoWhenThePeerNeverFinishesItsHandshake(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, hosts := pipeRouter(t)
		serve := r.tcpFlow(peer, addrPort("10.20.0.1:80"))
		if held := untilClosed(<-hosts); held != handshakeTimeout {
			t.Errorf("the host was held for %s", held)
		}
		late, client := net.Pipe()
		serve(late)
		if held := untilClosed(client); held != 0 {
			t.Errorf("a late peer was held for %s", held)
		}
	})
}

func TestAUDPFlowLivesWhileEitherSideSpeaksAndThenExpires(t *testing.T) {
	const udpIdle = 2 * time.Minute
	synctest.Test(t, func(t *testing.T) {
		r, hosts := pipeRouter(t)
		near, client := net.Pipe()
		go r.udpFlow(peer, addrPort("10.20.0.1:123"))(near)
		host := <-hosts
		for _, ends := range [][2]net.Conn{{client, host}, {host, client}, {host, client}} {
			time.Sleep(udpIdle - time.Second)
			_, _ = ends[0].Write([]byte("x"))
			if _, err := ends[1].Read(make([]byte, 1)); err != nil {
				t.Fatal(err)
			}
		}
		if held := untilClosed(host); held != udpIdle {
			t.Errorf("an idle flow lasted %s", held)
		}
		synctest.Wait()
		if r.udp.count() != 0 {
			t.Error("the flow is still listed")
		}
	})
}

// flowFrom gives a pipe the address by which the relay tells peers apart.
type flowFrom struct {
	net.Conn
	source netip.AddrPort
}

func (f flowFrom) RemoteAddr() net.Addr { return net.UDPAddrFromAddrPort(f.source) }

func TestAFloodOfUDPFlowsIsBoundedAndEvictsItsOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, hosts := pipeRouter(t)
		open := func(src netip.AddrPort) (client, host net.Conn) {
			near, client := net.Pipe()
			go r.udpFlow(src, addrPort("10.20.0.1:123"))(flowFrom{near, src})
			return client, <-hosts
		}
		client, host := open(addrPort("100.64.0.2:1000"))
		var flood []net.Conn
		for range maxUDPFlows + 200 {
			_, host := open(peer)
			flood = append(flood, host)
		}
		synctest.Wait()
		alive := 1
		for _, host := range flood {
			if host.SetDeadline(time.Time{}) == nil {
				alive++
			}
		}
		if alive != maxUDPFlows {
			t.Errorf("%d sockets are open, want %d", alive, maxUDPFlows)
		}
		_, _ = client.Write([]byte("x"))
		if _, err := host.Read(make([]byte, 1)); err != nil {
			t.Errorf("the quiet peer's flow: %v", err)
		}
	})
}

func TestAConnectionEndsOnlyWhenNoRouteCoversIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, hosts := pipeRouter(t)
		near, client := net.Pipe()
		r.tcpFlow(peer, addrPort("10.20.0.1:80"))(near)
		host := <-hosts
		r.setRules(routes("10.0.0.0/8"))
		if r.tcp.count() != 1 {
			t.Error("a wider route ended the connection")
		}
		r.setRules(routes("10.30.0.0/24"))
		if held := untilClosed(host) + untilClosed(client); held != 0 {
			t.Errorf("the connection went on for %s", held)
		}
		if r.tcpFlow(peer, addrPort("10.20.0.1:80")) != nil || r.udpFlow(peer, addrPort("10.20.0.1:80")) != nil {
			t.Error("a flow into a withdrawn route was admitted")
		}
	})
}

func TestCheckNamesTheFieldAndLineOfABadHostsFile(t *testing.T) {
	e := &envelope.Envelope{Gateway: &envelope.Gateway{DNS: &envelope.DNS{HostsFile: "missing", LocalHostsFile: "bad"}}}
	problems := Check(e, role.Files{"missing": {Err: io.ErrUnexpectedEOF}, "bad": {Content: []byte("\nname")}})
	if len(problems) != 1 || !strings.HasPrefix(problems[0].Error(), "gateway.dns.localHostsFile: bad: line 2:") {
		t.Errorf("got %v", problems)
	}
}

func TestADNSAddressIsForwardedToOnlyAlongAWiderRoute(t *testing.T) {
	r := routes("10.20.0.0/24", "10.20.0.53/32", "10.30.0.53/32", "10.30.0.1/32")
	r.dnsAddresses = []netip.Addr{netip.MustParseAddr("10.20.0.53"), netip.MustParseAddr("10.30.0.53")}
	for dst, want := range map[string]bool{"10.20.0.53:22": true, "10.30.0.53:22": false, "10.30.0.1:22": true} {
		if _, ok := r.route(addrPort(dst)); ok != want {
			t.Errorf("%s: got %t", dst, ok)
		}
	}
}
