package httpproxy_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/proxy/httpproxy"
)

// losingBackend always loses the race of an idle close: a request that comes after
// more than idle meets a connection that closes without running it.
func losingBackend(t *testing.T, idle time.Duration, runs *atomic.Int32) string {
	return tcpBackend(t, func(c *net.TCPConn) {
		var answered time.Time
		for r := bufio.NewReader(c); ; {
			req, err := http.ReadRequest(r)
			if err != nil || !answered.IsZero() && time.Since(answered) > idle {
				return
			}
			_, _ = io.ReadAll(req.Body)
			runs.Add(1)
			send(c, emptyOK)
			answered = time.Now()
		}
	})
}

func TestRequestsSpacedAtTheBackendsIdleTimeoutSucceedOnce(t *testing.T) {
	t.Parallel()
	const idle = 5 * time.Second
	spaced := func(method, body string) func(*testing.T) {
		return func(t *testing.T) {
			var runs atomic.Int32
			client := newRig(t, target(hostA, losingBackend(t, idle, &runs))).client(1)
			for _, pause := range []time.Duration{0, idle + 50*time.Millisecond} {
				time.Sleep(pause)
				equal(
					t,
					"status",
					start(t, client, request(t, method, hostA, "/", strings.NewReader(body))).StatusCode,
					200,
				)
			}
			equal(t, "runs", runs.Load(), 2)
		}
	}
	together(t, map[string]func(*testing.T){
		"GET": spaced(
			"GET",
			"",
		),
		"POST":            spaced("POST", "x"),
		"empty POST":      spaced("POST", ""),
		"GET with a body": spaced("GET", "x"),
		"no request":      testSweep,
	})
}

// testSweep shows that a connection closed by its backend is let go unasked.
func testSweep(t *testing.T) {
	freed := make(chan struct{})
	address := tcpBackend(t, func(c *net.TCPConn) {
		readHead(bufio.NewReader(c))
		send(c, emptyOK)
		_ = c.CloseWrite()
		_, _ = io.Copy(io.Discard, c)
		close(freed)
	})
	expectGet(t, newRig(t, target(hostA, address)).client(1), hostA, 200, "")
	receive(t, "the proxy to close its end", freed)
}

func TestAPOSTIsNeverSentTwice(t *testing.T) {
	var posts atomic.Int32
	b := httpBackend(t, nil, func(_ http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			posts.Add(1)
			panic(http.ErrAbortHandler)
		}
	})
	w := newRig(t, target(hostA, b.address)).wire(t)
	w.head("GET / HTTP/1.1")
	w.response()
	w.head("POST / HTTP/1.1", "Content-Length: 0", "Idempotency-Key: 1")
	equal(t, "status", w.response().StatusCode, 502)
	equal(t, "runs", posts.Load(), 1)
}

// opaqueConn hides that a connection is a kernel socket, as a tailnet's is none.
type opaqueConn struct{ net.Conn }

func TestAnIdleConnectionThatIsClosedOrTalksIsNotUsed(t *testing.T) {
	for name, spoil := range map[string]func(net.Conn){
		"closed":  func(c net.Conn) { c.Close() },
		"talking": func(c net.Conn) { send(c, "HTTP/1.1 408 Stray\r\nContent-Length: 0\r\n\r\n") },
	} {
		for _, kind := range []string{"plain", "TLS", "opaque"} {
			t.Run(name+" "+kind, func(t *testing.T) { testSpoiledConnection(t, kind, spoil) })
		}
	}
}

func testSpoiledConnection(t *testing.T, kind string, spoil func(net.Conn)) {
	conns := make(chan net.Conn, 2)
	address := tcpBackend(t, func(raw *net.TCPConn) {
		var c net.Conn = raw
		if kind == "TLS" {
			c = tls.Server(raw, presenting(caA.Issue(innerName)))
		}
		readHead(bufio.NewReader(c))
		send(c, emptyOK)
		conns <- c
		<-t.Context().Done()
	})
	r := newRigWith(t, httpproxy.Options{Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
		c, err := new(net.Dialer).DialContext(ctx, network, address)
		if err == nil && kind == "opaque" {
			c = opaqueConn{c}
		}
		return c, err
	}}, target(hostA, address))
	if kind == "TLS" {
		r.trust(address, file(caA.PEM()))
	}
	client := r.client(1)
	expectGet(t, client, hostA, 200, "")
	spoil(receive(t, "the backend's connection", conns))
	equal(t, "status", start(t, client, request(t, "POST", hostA, "/", nil)).StatusCode, 200)
}

func TestBytesBehindAResponseAreNotTheNextResponse(t *testing.T) {
	address, _ := cannedBackend(t, emptyOK+"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nstray")
	client := newRig(t, target(hostA, address)).client(1)
	for range 3 {
		expectGet(t, client, hostA, 200, "")
	}
}

func TestUploadsShareConnections(t *testing.T) {
	overBoth(t, func(t *testing.T, major int) {
		b := httpBackend(t, nil, func(_ http.ResponseWriter, r *http.Request) { _, _ = io.ReadAll(r.Body) })
		client := newRig(t, target(hostA, b.address)).client(major)
		const requests = 30
		for range requests {
			resp := start(t, client, request(t, "POST", hostA, "/", strings.NewReader("body")))
			equal(t, "served and kept open", resp.StatusCode == http.StatusOK && !resp.Close, true)
		}
		if n := b.accepted.Load(); n > requests/2 {
			t.Errorf("%d requests took %d connections", requests, n)
		}
	})
}
