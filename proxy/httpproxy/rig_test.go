package httpproxy_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy"
	"github.com/tailmoor/tailmoor/proxy/httpproxy"
	"github.com/tailmoor/tailmoor/proxy/internal/proxytest"
	"github.com/tailmoor/tailmoor/test/pki"
)

const (
	hostA = "a.example.test"
	hostB = "b.example.test"
)

var frontCA = pki.NewCA("front")

func file(content []byte) proxy.File { return proxy.File{Content: content} }

func duration(d time.Duration) *envelope.Duration { return new(envelope.Duration(d)) }

// overBoth runs a test with an HTTP/1.1 client and with an HTTP/2 one.
func overBoth(t *testing.T, test func(t *testing.T, major int)) {
	together(t, map[string]func(*testing.T){
		"HTTP1": func(t *testing.T) { test(t, 1) },
		"HTTP2": func(t *testing.T) { test(t, 2) },
	})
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
	server := &http.Server{
		Handler:  handler,
		ErrorLog: log.New(io.Discard, "", 0),
		ConnState: func(_ net.Conn, state http.ConnState) {
			switch state {
			case http.StateNew:
				b.accepted.Add(1)
				b.open.Add(1)
			case http.StateClosed:
				b.open.Add(-1)
			}
		},
	}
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
	return envelope.Target{
		Name:    name,
		Mode:    envelope.ModeHTTP,
		Port:    443,
		DNSName: host,
		Backend: envelope.Backend{Address: address},
	}
}

// rig is a running HTTPServer with a certificate for *.example.test.
type rig struct {
	*httpproxy.Server
	t       *testing.T
	address string
	cert    *httpproxy.Certificate
	records chan httpproxy.RequestRecord
}

func newRig(t *testing.T, targets ...envelope.Target) *rig {
	return newRigWith(t, httpproxy.Options{}, targets...)
}

func newRigWith(t *testing.T, opts httpproxy.Options, targets ...envelope.Target) *rig {
	l := listen(t)
	r := &rig{
		t:       t,
		address: l.Addr().String(),
		cert:    new(httpproxy.Certificate),
		records: make(chan httpproxy.RequestRecord, 100),
	}
	check(t, offer(r.cert, frontCA.Issue("*.example.test")))
	opts.Observe = func(record httpproxy.RequestRecord) {
		select {
		case r.records <- record:
		default:
		}
	}
	r.Server = httpproxy.NewServer(opts)
	r.Update(targets, nil)
	served := make(chan error, 1)
	go func() { served <- r.Serve(l, 443) }()
	t.Cleanup(func() {
		_ = r.Shutdown(t.Context())
		check(t, receive(t, "Serve to return", served))
	})
	return r
}

// shortForm is the configuration of a server that has targets, and cert for all of them.
func shortForm(cert *httpproxy.Certificate, targets []envelope.Target, callers ...envelope.Callers) httpproxy.Config {
	return httpproxy.Config{
		Envelope:     proxytest.LongForm(targets, callers...),
		Certificates: map[string]*httpproxy.Certificate{envelope.ShortFormCertificate: cert},
	}
}

// Update takes the short form.
func (r *rig) Update(
	targets []envelope.Target, bundles map[string]proxy.File, callers ...envelope.Callers,
) map[string]envelope.FileStatus {
	config := shortForm(r.cert, targets, callers...)
	config.Bundles = bundles
	return r.Server.Update(config)
}

func offer(c *httpproxy.Certificate, leaf pki.Leaf, names ...string) error {
	return c.Update(file(leaf.CertPEM), file(leaf.KeyPEM), names)
}

func (r *rig) record() httpproxy.RequestRecord {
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

// probe gives a backend that has TLS bundle as its CA file.
func probe(t *testing.T, backend envelope.Backend, bundle proxy.File) (envelope.Probe, error) {
	files := map[string]proxy.File{}
	if backend.TLS != nil {
		files[backend.TLS.CAFile] = bundle
	}
	return httpproxy.Probe(t.Context(), nil, backend, files)
}
