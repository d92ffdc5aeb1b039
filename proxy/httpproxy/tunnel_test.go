package httpproxy_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy/httpproxy"
)

func switching(protocol string) string {
	return "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: " + protocol + "\r\n\r\n"
}

// tunnelBackend upgrades, says hello, echoes, and says bye at the client's EOF.
func tunnelBackend(t *testing.T) string {
	return tcpBackend(t, func(c *net.TCPConn) {
		r := bufio.NewReader(c)
		readHead(r)
		send(c, switching("websocket")+"hello")
		if _, err := io.Copy(struct{ io.Writer }{c}, struct{ io.Reader }{r}); err == nil {
			send(c, "bye")
		}
	})
}

// openTunnel has both ends send their first bytes right behind the headers.
func openTunnel(t *testing.T, r *rig) *wire {
	w := r.wire(t)
	send(w, "GET / HTTP/1.1\r\nHost: "+hostA+"\r\nConnection: keep-alive, Upgrade\r\nUpgrade: WebSocket\r\n\r\nearly")
	equal(t, "status", w.response().StatusCode, 101)
	expect(t, w.r, "helloearly")
	return w
}

func TestAWebSocketOutlivesReloads(t *testing.T) {
	b := httpBackend(t, presenting(caA.Issue(innerName)), func(w http.ResponseWriter, r *http.Request) {
		c, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: []string{"chat"}})
		if err != nil {
			return
		}
		stream := websocket.NetConn(t.Context(), c, websocket.MessageText)
		defer stream.Close()
		_, _ = io.Copy(stream, stream)
	})
	r := newRig(t)
	r.trust(b.address, file(caA.PEM()))
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	c, _, err := websocket.Dial(
		ctx,
		"wss://"+hostA,
		&websocket.DialOptions{HTTPClient: r.client(1), Subprotocols: []string{"chat"}},
	)
	check(t, err)
	equal(t, "subprotocol", c.Subprotocol(), "chat")
	stream := websocket.NetConn(ctx, c, websocket.MessageText)
	for _, reload := range []func(){
		func() { r.trust(b.address, file(caB.PEM())) },
		func() { r.Update([]envelope.Target{target(hostB, deadAddress(t))}, nil) },
	} {
		reload()
		send(stream, "ping")
		expect(t, stream, "ping")
	}
	check(t, stream.Close())
}

func TestATunnelKeepsHalfClose(t *testing.T) {
	r := newRig(t, target(hostA, tunnelBackend(t)))
	w := openTunnel(t, r)
	check(t, w.CloseWrite())
	equal(t, "after the half-close", readAll(t, w.r), "bye")
	record := r.record()
	check(t, record.Err)
	equal(t, "status and bytes", [3]int64{int64(record.Status), record.BytesIn, record.BytesOut}, [3]int64{101, 5, 13})
}

func TestAHalfClosedTunnelOutlastsTheHandshakesDeadline(t *testing.T) {
	t.Parallel()
	r := newRig(t, target(hostA, tcpBackend(t, func(c *net.TCPConn) {
		readHead(bufio.NewReader(c))
		send(c, switching("websocket")+"helloearly")
		_, _ = io.Copy(io.Discard, c)
		time.Sleep(12 * time.Second)
		send(c, "late")
	})))
	w := openTunnel(t, r)
	check(t, w.CloseWrite())
	equal(t, "after the half-close", readAll(t, w.r), "late")
}

func TestAnUpgradeThatCarriesHTTPNeverReachesTheBackend(t *testing.T) {
	address, heads := cannedBackend(t, emptyOK)
	w := newRig(t, target(hostA, address)).wire(t)
	upgrade := []string{"Connection: Upgrade", "Upgrade: websocket"}
	for offer, want := range map[string][]string{
		"h2c": nil, "H2C": nil, "h2c-14": nil, "h2": nil, "HTTP/2.0": nil, "TLS/1.2": nil, "websoc\u212aet": nil,
		"websocket": upgrade, "h2c, websocket": upgrade, "websocket\r\nUpgrade: h2c": upgrade,
	} {
		w.head("GET / HTTP/1.1", "Connection: Upgrade", "Upgrade: "+offer, "HTTP2-Settings: AAMAAABk")
		equal(t, offer, w.response().StatusCode, 200)
		expectFields(t, receive(t, "a request", heads), withOurs(want...)...)
	}
}

func TestABackendCannotSwitchToAnotherProtocol(t *testing.T) {
	for _, protocol := range []string{"h2c", "websocket, h2c", ""} {
		address, freed := muteBackend(t, switching(protocol))
		w := newRig(t, target(hostA, address)).wire(t)
		w.head("GET / HTTP/1.1", "Connection: Upgrade", "Upgrade: websocket")
		equal(t, protocol, w.response().StatusCode, 502)
		receive(t, "the backend to be freed", freed)
	}
}

func TestShutdownWaitsForStreamsAndTunnels(t *testing.T) {
	overBoth(t, func(t *testing.T, major int) {
		r := newRig(t, target(hostA, tunnelBackend(t)), target(hostB, httpBackend(t, nil, echo).address))
		tunnel := openTunnel(t, r)
		body, upload := io.Pipe()
		defer upload.Close()
		stream := start(t, r.client(major), request(t, "POST", hostB, "/", body))
		idle := r.wire(t)
		send(idle, "GET / HTTP/1.1\r\nHost: other.test\r\n\r\n")
		readAll(t, idle.response().Body)

		done := make(chan error, 1)
		go func() { done <- r.Shutdown(t.Context()) }()
		equal(t, "on the idle connection", readAll(t, idle.r), "")
		send(upload, "last")
		upload.Close()
		equal(t, "the stream", readAll(t, stream.Body), "last")
		send(tunnel, "ping")
		expect(t, tunnel.r, "ping")
		equal(t, "Shutdown has returned", len(done) > 0, false)
		tunnel.Close()
		check(t, receive(t, "Shutdown", done))
		equal(t, "records", len(r.records), 3)
	})
}

func TestShutdownCutsWhatOutlastsIt(t *testing.T) {
	overBoth(t, func(t *testing.T, major int) {
		endless := httpBackend(t, nil, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.Copy(w, zeros{}) })
		r := newRig(t, target(hostA, tunnelBackend(t)), target(hostB, endless.address))
		tunnel := openTunnel(t, r)
		unread := start(t, r.client(major), request(t, "GET", hostB, "/", nil))
		ctx, cancel := context.WithTimeout(t.Context(), short)
		defer cancel()
		equal(t, "Shutdown", r.Shutdown(ctx), context.DeadlineExceeded)
		equal(t, "records", len(r.records), 2)
		expectAborted(t, unread)
		expectReset(t, tunnel.r)
	})
}

func TestATunnelEndsWhenItsBackendIsRevoked(t *testing.T) {
	address := tunnelBackend(t)
	g := newGatewayRig(t, []envelope.Backend{
		{Name: "own", Address: address}, {Name: "granted", Address: address, Revocable: true},
	})
	g.apply(routeTo("granted", hostA))
	w := openTunnel(t, g.rig)
	g.apply(routeTo("own", hostA))
	aborted(t, w.r)
}

// TLS may still hold records when the socket has nothing more.
func TestATunnelThatRestsLeavesNoRecordUnread(t *testing.T) {
	w := openTunnel(t, newRig(t, target(hostA, tunnelBackend(t))))
	for _, size := range []int{1, 2 << 10, 2<<10 + 1, 16 << 10, 100 << 10} {
		time.Sleep(20 * time.Millisecond)
		message := strings.Repeat("x", size)
		for range 3 {
			send(w, message)
		}
		expect(t, w.r, message+message+message)
	}
}

// A socket reports a reset once, and here the proxy's closing alert is the first to meet it.
func TestATunnelPassesOnAResetThatComesBeforeTheBackendsHalfClose(t *testing.T) {
	reset := make(chan struct{})
	outcome := make(chan error, 1)
	address := tcpBackend(t, func(c *net.TCPConn) {
		r := bufio.NewReader(c)
		readHead(r)
		send(c, switching("websocket"))
		<-reset
		_ = c.CloseWrite() // The copy fails too.
		time.Sleep(short)
		_, err := io.Copy(io.Discard, r)
		outcome <- err
	})
	// The upload stalls towards the backend, so that the proxy is not reading when the reset comes.
	narrow := func(ctx context.Context, network, address string) (net.Conn, error) {
		c, err := new(net.Dialer).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return c, c.(*net.TCPConn).SetWriteBuffer(4096)
	}
	r := newRigWith(t, httpproxy.Options{Dial: narrow}, target(hostA, address))
	raw := dial(t, r.address)
	secured := tls.Client(raw, &tls.Config{RootCAs: frontCA.Pool(), ServerName: hostA})
	w := &wire{Conn: secured, t: t, r: bufio.NewReader(secured)}
	w.head("GET / HTTP/1.1", "Connection: Upgrade", "Upgrade: websocket")
	equal(t, "status", w.response().StatusCode, 101)
	for range 160 {
		send(w, strings.Repeat("x", 1000))
		time.Sleep(time.Millisecond)
	}
	check(t, raw.SetLinger(0))
	check(t, raw.Close())
	close(reset)
	if receive(t, "the backend's end", outcome) == nil || r.record().Err == nil {
		t.Error("the upload looked whole")
	}
}
