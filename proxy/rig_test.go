package proxy_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy"
	"github.com/tailmoor/tailmoor/test/pki"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// patience bounds every wait for something that must happen.
const patience = 40 * time.Second

const (
	hostA = "a.example.test"
	hostB = "b.example.test"
)

var frontCA = pki.NewCA("front")

func file(content []byte) proxy.File { return proxy.File{Content: content} }

func duration(d time.Duration) *envelope.Duration { return new(envelope.Duration(d)) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

func mentions(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want one with %q", err, text)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for start := time.Now(); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Since(start) > patience {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func receive[T any](t *testing.T, what string, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(patience):
		t.Fatalf("gave up waiting for %s", what)
	}
	return value
}

// together runs subtests that mostly wait, whatever -parallel allows.
func together(t *testing.T, tests map[string]func(*testing.T)) {
	var wg sync.WaitGroup
	for name, test := range tests {
		wg.Go(func() { t.Run(name, test) })
	}
	wg.Wait()
}

// overBoth runs a test with an HTTP/1.1 client and with an HTTP/2 one.
func overBoth(t *testing.T, test func(t *testing.T, major int)) {
	together(t, map[string]func(*testing.T){
		"HTTP1": func(t *testing.T) { test(t, 1) },
		"HTTP2": func(t *testing.T) { test(t, 2) },
	})
}

func listen(t *testing.T) net.Listener {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { l.Close() })
	return l
}

func dial(t *testing.T, address string) *net.TCPConn {
	t.Helper()
	c, err := net.Dial("tcp", address)
	check(t, err)
	t.Cleanup(func() { c.Close() })
	check(t, c.SetDeadline(time.Now().Add(patience)))
	return c.(*net.TCPConn)
}

// deadAddress refuses connections. Its port is held by a connection of the
// test's own, so that no other listener can be given it.
func deadAddress(t *testing.T) string {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}}
	c, err := dialer.Dial("tcp", listen(t).Addr().String())
	check(t, err)
	t.Cleanup(func() { c.Close() })
	return c.LocalAddr().String()
}

func send(w io.Writer, text string) { _, _ = io.WriteString(w, text) }

func expect(t *testing.T, r io.Reader, want string) {
	t.Helper()
	got := make([]byte, len(want))
	if _, err := io.ReadFull(r, got); err != nil || string(got) != want {
		t.Fatalf("read %q, %v; want %q", got, err, want)
	}
}

// tcpBackend runs serve for each connection, and closes that afterwards.
func tcpBackend(t *testing.T, serve func(*net.TCPConn)) string {
	l := listen(t)
	var wg sync.WaitGroup
	wg.Go(func() {
		for {
			c, err := l.Accept()
			if err != nil {
				return
			}
			wg.Go(func() {
				defer c.Close()
				defer context.AfterFunc(t.Context(), func() { c.Close() })()
				serve(c.(*net.TCPConn))
			})
		}
	})
	t.Cleanup(func() { l.Close(); wg.Wait() })
	return l.Addr().String()
}

// readHead returns a message's start line and headers as they were sent.
func readHead(r *bufio.Reader) (head string, ok bool) {
	for !strings.HasSuffix(head, "\r\n\r\n") {
		line, err := r.ReadString('\n')
		if err != nil {
			return head, false
		}
		head += line
	}
	return head, true
}

const emptyOK = "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"

// cannedBackend answers each request with response, and reports its head.
func cannedBackend(t *testing.T, response string) (string, <-chan string) {
	heads := make(chan string, 100)
	return tcpBackend(t, func(c *net.TCPConn) {
		for r := bufio.NewReader(c); ; {
			head, ok := readHead(r)
			if !ok {
				return
			}
			heads <- head
			send(c, response)
		}
	}), heads
}

// backend is an HTTP server that counts its connections.
type backend struct {
	address        string
	accepted, open atomic.Int32
}

func httpBackend(t *testing.T, config *tls.Config, handler http.HandlerFunc) *backend {
	l := listen(t)
	b := &backend{address: l.Addr().String()}
	server := &http.Server{Handler: handler, ErrorLog: log.New(io.Discard, "", 0), ConnState: func(_ net.Conn, state http.ConnState) {
		switch state {
		case http.StateNew:
			b.accepted.Add(1)
			b.open.Add(1)
		case http.StateClosed:
			b.open.Add(-1)
		}
	}}
	if config != nil {
		l = tls.NewListener(l, config)
	}
	go func() { _ = server.Serve(l) }()
	t.Cleanup(func() { server.Close() })
	return b
}

func says(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { send(w, text) }
}

func flush(w http.ResponseWriter) { w.(http.Flusher).Flush() }

func target(host, address string) envelope.Target {
	name, _, _ := strings.Cut(host, ".")
	return envelope.Target{Name: name, Mode: envelope.ModeHTTP, Port: 443, DNSName: host, Backend: envelope.Backend{Address: address}}
}

// rig is a running HTTPServer with a certificate for *.example.test.
type rig struct {
	*proxy.HTTPServer
	t       *testing.T
	address string
	cert    *proxy.Certificate
	records chan proxy.RequestRecord
}

func newRig(t *testing.T, targets ...envelope.Target) *rig {
	return newRigWith(t, proxy.HTTPOptions{}, targets...)
}

func newRigWith(t *testing.T, opts proxy.HTTPOptions, targets ...envelope.Target) *rig {
	l := listen(t)
	r := &rig{t: t, address: l.Addr().String(), cert: new(proxy.Certificate), records: make(chan proxy.RequestRecord, 100)}
	check(t, offer(r.cert, frontCA.Issue("*.example.test")))
	opts.Certificate = r.cert
	opts.Observe = func(record proxy.RequestRecord) {
		select {
		case r.records <- record:
		default:
		}
	}
	r.HTTPServer = proxy.NewHTTPServer(opts)
	r.Update(targets, nil)
	served := make(chan error, 1)
	go func() { served <- r.Serve(l) }()
	t.Cleanup(func() {
		_ = r.Shutdown(t.Context())
		check(t, receive(t, "Serve to return", served))
	})
	return r
}

func offer(c *proxy.Certificate, leaf pki.Leaf, names ...string) error {
	return c.Update(file(leaf.CertPEM), file(leaf.KeyPEM), names)
}

func (r *rig) record() proxy.RequestRecord {
	r.t.Helper()
	return receive(r.t, "a record", r.records)
}

// client speaks one major version of HTTP, and reaches the rig under every name.
func (r *rig) client(major int) *http.Client {
	var protocols http.Protocols
	protocols.SetHTTP1(major == 1)
	protocols.SetHTTP2(major == 2)
	transport := &http.Transport{
		Protocols: &protocols, DisableCompression: true, MaxIdleConnsPerHost: 16,
		TLSClientConfig: &tls.Config{RootCAs: frontCA.Pool()},
		DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, r.address)
		},
	}
	r.t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport}
}

// request ends with the test, or when patience does.
func request(t *testing.T, method, host, path string, body io.Reader) *http.Request {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	req, err := http.NewRequestWithContext(ctx, method, "https://"+host+path, body)
	check(t, err)
	return req
}

func start(t *testing.T, client *http.Client, req *http.Request) *http.Response {
	t.Helper()
	resp, err := client.Do(req)
	check(t, err)
	t.Cleanup(func() { resp.Body.Close() })
	return resp
}

func readAll(t *testing.T, r io.Reader) string {
	t.Helper()
	all, err := io.ReadAll(r)
	check(t, err)
	return string(all)
}

func get(t *testing.T, client *http.Client, host, path string) (int, string) {
	t.Helper()
	resp := start(t, client, request(t, http.MethodGet, host, path, nil))
	return resp.StatusCode, readAll(t, resp.Body)
}

func expectGet(t *testing.T, client *http.Client, host string, status int, body string) {
	t.Helper()
	if gotStatus, gotBody := get(t, client, host, "/"); gotStatus != status || gotBody != body {
		t.Errorf("%s: got %d %q, want %d %q", host, gotStatus, gotBody, status, body)
	}
}

// wire is an HTTP/1.1 connection on which a test writes the bytes itself.
type wire struct {
	*tls.Conn
	t *testing.T
	r *bufio.Reader
}

func (r *rig) wire(t *testing.T) *wire {
	c := tls.Client(dial(t, r.address), &tls.Config{RootCAs: frontCA.Pool(), ServerName: hostA})
	check(t, c.Handshake())
	return &wire{Conn: c, t: t, r: bufio.NewReader(c)}
}

// head sends a start line and headers for hostA.
func (w *wire) head(line string, headers ...string) {
	send(w, strings.Join(append([]string{line, "Host: " + hostA}, headers...), "\r\n")+"\r\n\r\n")
}

func (w *wire) response() *http.Response {
	w.t.Helper()
	resp, err := http.ReadResponse(w.r, nil)
	check(w.t, err)
	return resp
}

// zeros never ends.
type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}
