package httpproxy_test

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"hash/crc32"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/http/httputil"
	"net/textproto"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"
)

// The plain path is the standard library's alone: its server, ReverseProxy and
// Transport, on sockets that nothing wraps. The backend and the client must not
// be able to tell the proxy from it.
func TestTheFastPathAgreesWithThePlainOne(t *testing.T) {
	overBoth(t, func(t *testing.T, major int) {
		fast := newLane(t)
		plain := newLane(t)
		fast.connect(newRig(t, target(hostA, fast.backend)).address, major)
		plain.connect(plainProxy(t, plain.backend), major)
		rapid.Check(t, func(t *rapid.T) {
			// Each exchange gets the connections as the one before left them.
			for range rapid.IntRange(1, 3).Draw(t, "exchanges") {
				s := drawScript(t)
				extra := spell(
					t,
					s.fields...) + oneOf(
					t,
					"connection",
					"",
					"",
					"Connection: keep-alive, x-hop\r\n",
					"TE: gzip, trailers\r\n",
				)
				if diff := cmp.Diff(plain.run(t, s, extra), fast.run(t, s, extra), cmpopts.EquateEmpty()); diff != "" {
					t.Fatalf("-plain +fast:\n%s", diff)
				}
			}
		})
		if fast.reused.Load() == 0 {
			t.Error("no connection to the backend was used twice, so the fastest path went untested")
		}
	})
}

func plainProxy(t *testing.T, backend string) string {
	quiet := log.New(io.Discard, "", 0)
	forward := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetXForwarded()
			r.Out.URL.Scheme = "http"
			r.Out.URL.Host = backend
			// ReverseProxy would lose these two.
			r.Out.URL.RawQuery = r.In.URL.RawQuery
			r.Out.Trailer = r.In.Trailer
		},
		// With a connection for each exchange, none can be harmed by another.
		Transport:     &http.Transport{DisableKeepAlives: true, DisableCompression: true},
		FlushInterval: -1, ErrorLog: quiet,
	}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex()
		forward.ServeHTTP(inventsNothing{w}, r)
	}))
	server.EnableHTTP2 = true
	server.Config.ErrorLog = quiet
	server.TLS = &tls.Config{
		Certificates: []tls.Certificate{frontCA.Issue(hostA).TLS},
		NextProtos:   []string{"h2", "http/1.1"},
	}
	server.StartTLS()
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// inventsNothing keeps net/http from adding a Date or a Content-Type.
type inventsNothing struct{ http.ResponseWriter }

func (w inventsNothing) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w inventsNothing) WriteHeader(status int) {
	for _, name := range []string{"Date", "Content-Type"} {
		w.Header()[name] = slices.Clip(w.Header()[name])
	}
	w.ResponseWriter.WriteHeader(status)
}

// message is a request or a response as its reader understood it.
type message struct {
	Start           string
	Header, Trailer http.Header
	Body            string
}

// outcome is what the two ends saw of an exchange.
type outcome struct {
	Request  message
	Interim  []string
	Response message
}

// readMessage leaves out what says how one hop is framed.
func readMessage(start string, header http.Header, body io.Reader, trailer *http.Header, sized bool) (message, error) {
	digest := crc32.NewIEEE()
	n, err := io.Copy(digest, body)
	m := message{
		Start:   start,
		Header:  header,
		Trailer: *trailer,
		Body:    fmt.Sprintf("%d bytes, CRC %x", n, digest.Sum32()),
	}
	maps.DeleteFunc(m.Trailer, func(_ string, values []string) bool { return len(values) == 0 })
	delete(header, "Trailer") // It is left only without a body, in any order.
	if !sized {
		delete(header, "Content-Length")
	}
	if slices.Equal(header["Connection"], []string{"close"}) {
		delete(header, "Connection")
	}
	return m, err
}

// lane is a client and a backend, with one of the proxies between them.
type lane struct {
	t              *testing.T
	backend, front string
	script         atomic.Pointer[script]
	seen           chan message
	reused         atomic.Int32

	// client is nil for HTTP/1.1, and wire while there is no connection for that.
	client *http.Client
	wire   *wire
}

func newLane(t *testing.T) *lane {
	l := &lane{t: t, seen: make(chan message, 8)}
	l.backend = tcpBackend(t, l.serve)
	return l
}

func (l *lane) connect(front string, major int) {
	l.front = front
	if major == 2 {
		l.client = (&rig{t: l.t, address: front}).client(2)
	}
}

func (l *lane) serve(c *net.TCPConn) {
	for r, served := bufio.NewReader(c), 0; ; served++ {
		req, err := http.ReadRequest(r)
		if err != nil {
			return
		}
		if served > 0 {
			l.reused.Add(1)
		}
		s := l.script.Load()
		m, err := readMessage(req.Method+" "+req.Host+" "+req.RequestURI, req.Header, req.Body, &req.Trailer, false)
		if err != nil {
			m.Body = err.Error()
		}
		l.seen <- m
		for i, piece := range s.reply {
			if i == s.pauseAt {
				time.Sleep(pause)
			}
			send(c, piece)
		}
		if s.hangUp {
			return
		}
	}
}

// run plays s. In HTTP/1.1 the request has the given fields in place of its own.
func (l *lane) run(t *rapid.T, s *script, fields string) (o outcome) {
	l.script.Store(s)
	interim := func(status int, header textproto.MIMEHeader) error { //nolint:unparam // The signature is httptrace's.
		o.Interim = append(o.Interim, fmt.Sprint(status, header["Link"]))
		return nil
	}
	ask := func() (*http.Response, error) { return l.askHTTP1(s, fields, interim) }
	if l.client != nil {
		ask = func() (*http.Response, error) { return l.askHTTP2(s, interim) }
	}
	resp, err := ask()
	if err == nil {
		o.Response, err = readMessage(fmt.Sprint(resp.StatusCode), resp.Header, resp.Body, &resp.Trailer, s.sized)
		resp.Body.Close()
	}
	if l.wire != nil && (err != nil || resp.Close) {
		l.wire.Close()
		l.wire = nil
	}
	switch {
	case err != nil: // How much arrives before a failure is a matter of timing.
		o.Response = message{Start: "visibly broken"}
	case resp.StatusCode == http.StatusBadGateway: // Each proxy has its own words.
		o.Response = message{Start: "502"}
	}
	if len(l.seen) != 1 {
		t.Fatalf("the backend got %d requests, and the client %+v, %v", len(l.seen), o.Response, err)
	}
	o.Request = <-l.seen
	return o
}

func (l *lane) askHTTP1(
	s *script,
	fields string,
	interim func(int, textproto.MIMEHeader) error,
) (*http.Response, error) {
	if l.wire == nil {
		l.wire = (&rig{address: l.front}).wire(l.t)
	}
	check(l.t, l.wire.SetDeadline(time.Now().Add(patience)))
	send(l.wire, s.method+" "+s.target+" HTTP/1.1\r\nHost: "+hostA+"\r\n"+fields+s.framing+"\r\n"+s.framed)
	for {
		resp, err := http.ReadResponse(l.wire.r, &http.Request{Method: s.method})
		if err != nil || resp.StatusCode >= http.StatusOK {
			return resp, err
		}
		_ = interim(resp.StatusCode, textproto.MIMEHeader(resp.Header))
	}
}

func (l *lane) askHTTP2(s *script, interim func(int, textproto.MIMEHeader) error) (*http.Response, error) {
	req := request(l.t, s.method, hostA, s.target, strings.NewReader(s.upload.String()))
	if s.framed != s.upload.String() {
		// With http.NoBody and trailers, the client would never end its stream.
		req.Body = io.NopCloser(req.Body)
		req.ContentLength = -1
		req.Trailer = http.Header{}
	}
	for _, f := range s.fields {
		req.Header.Add(f.name, f.value)
	}
	for _, f := range s.trailers {
		req.Trailer.Add(f.name, f.value)
	}
	trace := &httptrace.ClientTrace{Got1xxResponse: interim}
	return l.client.Transport.RoundTrip(req.WithContext(httptrace.WithClientTrace(req.Context(), trace)))
}
