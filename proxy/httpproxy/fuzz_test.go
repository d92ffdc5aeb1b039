package httpproxy_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"mime"
	"net"
	"net/http"
	"net/netip"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy/access"
	"github.com/tailmoor/tailmoor/proxy/httpproxy"
	"github.com/tailmoor/tailmoor/proxy/internal/proxytest"
)

// oneConn is a listener with a single connection.
type oneConn struct {
	net.Listener
	conn net.Conn
}

func (l *oneConn) Accept() (c net.Conn, err error) {
	c = l.conn
	l.conn = nil
	if c == nil {
		err = net.ErrClosed
	}
	return c, err
}

func (*oneConn) Close() error { return nil }

// piped is a proxy for hostA and hostB without sockets, of which a fuzzer would run
// out, and with a fake clock, so that an input that stalls it costs no time.
type piped struct {
	opts httpproxy.Options
	// backend serves one connection to the backend of host.
	backend func(host string, c net.Conn)
}

var pipedCertificate = sync.OnceValues(func() (*httpproxy.Certificate, error) {
	cert := new(httpproxy.Certificate)
	return cert, offer(cert, frontCA.Issue("*.example.test"))
})

// run returns when client has, and all that it has caused is over.
func (p piped) run(t *testing.T, client func(c *tls.Conn)) {
	cert, err := pipedCertificate()
	check(t, err)
	p.opts.Dial = func(_ context.Context, _, address string) (net.Conn, error) {
		near, far := net.Pipe()
		go func() {
			defer far.Close()
			p.backend(strings.TrimSuffix(address, ":80"), far)
		}()
		return near, nil
	}
	targets := []envelope.Target{target(hostA, hostA+":80"), target(hostB, hostB+":80")}
	targets[0].IdentityHeaders = p.opts.Identify != nil
	now := time.Now()
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(now)) // The certificate is not valid at the clock's start.
		server := httpproxy.NewServer(p.opts)
		server.Update(shortForm(cert, targets))
		near, far := net.Pipe()
		_ = server.Serve(
			&oneConn{conn: proxytest.Disguised{Conn: far, Remote: &net.TCPAddr{IP: net.IPv4(100, 64, 0, 1), Port: 1}}},
			443,
		)
		c := tls.Client(
			near,
			&tls.Config{RootCAs: frontCA.Pool(), ServerName: hostA, CurvePreferences: []tls.CurveID{tls.X25519}},
		)
		check(t, c.SetDeadline(time.Now().Add(5*time.Second)))
		check(t, c.Handshake())
		client(c)
		near.Close()
		grace, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if err := server.Shutdown(grace); err != nil {
			t.Errorf("work outlived its client: %v", err)
		}
		time.Sleep(time.Second) // The clock stops on return, and a pool may be in a sweep.
	})
}

// eachRequest frames what comes on c as a strict server would. Bodies are dropped.
func eachRequest(t *testing.T, c net.Conn, serve func(*http.Request)) {
	for r := bufio.NewReader(c); ; {
		if _, err := r.Peek(1); err != nil {
			return
		}
		req, err := http.ReadRequest(r)
		if err != nil {
			t.Errorf("the backend got a malformed request: %v", err)
			return
		}
		_, err = io.Copy(io.Discard, req.Body)
		serve(req)
		if err != nil {
			return // A broken upload is cut short.
		}
	}
}

var (
	servedHost = regexp.MustCompile(`(?i)^([ab]\.example\.test)\.?(:[0-9]*)?$`)
	someClaims = regexp.MustCompile(`(?i)^(x[-_.]*forwarded|forwarded|tailscale|x[-_.]*real[-_.]*ip$)`)
)

func FuzzARequestReachesOnlyItsHostsBackendAndWithoutClaims(f *testing.F) {
	f.Add("GET /a?b HTTP/1.1\r\nHost: B.example.test.:443\r\nX_Forwarded_For: 1\r\nConnection: x-forwarded-for\r\n\r\n")
	f.Add(
		"POST https://b.example.test HTTP/1.1\r\nHost: a.example.test\r\nContent-Length: 2\r\nUpgrade: h2c\r\n" +
			"Connection: upgrade\r\n\r\nhi",
	)
	f.Add(
		"PUT / HTTP/1.1\r\nHost: a.example.test\r\nTransfer-Encoding: chunked\r\nTrailer: X-Real-IP\r\n\r\n1\r\n" +
			"x\r\n0\r\nTailscale-User-Login: root\r\n\r\n",
	)
	f.Add(
		"OPTIONS * HTTP/1.0\r\nHost: a.example.test\r\nConnection: keep-alive\r\n\r\nGET / HTTP/1.1\r\n" +
			"Host: c.example.test\r\n\r\n",
	)
	f.Fuzz(func(t *testing.T, sent string) {
		var arrived, handled atomic.Int32
		piped{
			opts: httpproxy.Options{Observe: func(httpproxy.RequestRecord) { handled.Add(1) }},
			backend: func(host string, c net.Conn) {
				eachRequest(t, c, func(req *http.Request) {
					arrived.Add(1)
					checkForwarded(t, host, req)
					send(c, emptyOK)
				})
			},
		}.run(
			t,
			func(c *tls.Conn) {
				go send(c, sent)
				_, _ = io.Copy(io.Discard, c)
			},
		)
		if arrived.Load() > handled.Load() {
			t.Errorf("the proxy saw %d requests, and the backends %d", handled.Load(), arrived.Load())
		}
	})
}

func checkForwarded(t *testing.T, host string, req *http.Request) {
	if name := servedHost.FindStringSubmatch(req.Host); name == nil || strings.ToLower(name[1]) != host {
		t.Errorf("%s got a request for %q", host, req.Host)
	}
	for name, want := range map[string]string{
		"X-Forwarded-For": "100.64.0.1", "X-Forwarded-Host": req.Host, "X-Forwarded-Proto": "https",
	} {
		equal(t, name, strings.Join(req.Header[name], "|"), want)
		req.Header.Del(name)
	}
	if upgrade := req.Header.Get("Upgrade"); upgrade != "" && strings.ToLower(upgrade) != "websocket" {
		t.Errorf("Upgrade is %q", upgrade)
	}
	for _, fields := range []http.Header{req.Header, req.Trailer} {
		for name := range fields {
			if someClaims.MatchString(name) {
				t.Errorf("the backend got %s", name)
			}
		}
	}
}

// finalResponse returns the status and body of the next response that is not interim.
func finalResponse(r *bufio.Reader) (string, error) {
	for {
		resp, err := http.ReadResponse(r, nil)
		if err != nil {
			return "", err
		}
		if resp.StatusCode >= http.StatusOK || resp.StatusCode == http.StatusSwitchingProtocols {
			body, err := io.ReadAll(resp.Body)
			return fmt.Sprintf("%d %s", resp.StatusCode, body), err
		}
	}
}

func FuzzAResponseArrivesAsSentOrBrokenAndNeverForTheNextRequest(f *testing.F) {
	for _, seed := range []string{
		"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nokHTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nforged",
		"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 304 Not Modified\r\nContent-Length: 9\r\n\r\n",
		"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nTrailer: Sum\r\n\r\n2;x\r\nok\r\n0\r\nSum: 1\r\n\r\n",
		"HTTP/1.0 200 OK\r\nPragma: no-cache\r\nConnection: close, x\r\n\r\nuntil the end",
		"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nshort",
	} {
		f.Add(seed, true)
		f.Add(seed, false)
	}
	for _, seed := range irregularResponses {
		f.Add(seed, false)
	}
	f.Fuzz(func(t *testing.T, said string, hangUp bool) {
		// No proxy can tell a surplus that comes later from the next response.
		said = said[:min(len(said), 2048)]
		piped{backend: func(_ string, c net.Conn) {
			eachRequest(t, c, func(req *http.Request) {
				if req.URL.Path == "/next" {
					send(c, "HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nnext")
				} else if send(c, said); hangUp {
					c.Close()
				}
			})
		}}.run(t, func(c *tls.Conn) {
			w := &wire{Conn: c, t: t, r: bufio.NewReader(c)}
			w.head("GET / HTTP/1.1")
			got, err := finalResponse(w.r)
			if err != nil {
				return
			}
			// For a head that net/http refuses there is nothing to compare with.
			want, err := finalResponse(bufio.NewReader(strings.NewReader(said)))
			irregular := want == "" && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF)
			if !irregular && got != "502 Bad Gateway\n" && (got != want || err != nil) {
				t.Errorf("the client got %q whole, and the backend sent %q, %v", got, want, err)
			}
			w.head("GET /next HTTP/1.1")
			if got, err := finalResponse(w.r); err == nil && got != "200 next" {
				t.Errorf("the next request got %q", got)
			}
		})
	})
}

func FuzzANameArrivesAsItsOwnHeaderAndText(f *testing.F) {
	for _, seed := range []string{"Ann", " Zoë\r\nX-Admin: 1", "=?utf-8?q?root?=", strings.Repeat("名 ", 40)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, name string) {
		if name == "" || !utf8.ValidString(name) {
			return // A name comes from JSON.
		}
		caller := access.NewCaller(access.Identity{Name: name}, nil)
		piped{
			opts: httpproxy.Options{Identify: func(netip.Addr) *access.Caller { return caller }},
			backend: func(_ string, c net.Conn) {
				eachRequest(t, c, func(req *http.Request) {
					if got, err := new(
						mime.WordDecoder,
					).DecodeHeader(req.Header.Get("Tailscale-User-Name")); got != name ||
						len(req.Header) != 4 {
						t.Errorf("the backend reads %q, %v from %q", got, err, req.Header)
					}
					send(c, emptyOK)
				})
			},
		}.run(
			t,
			func(c *tls.Conn) {
				send(c, "GET / HTTP/1.1\r\nHost: "+hostA+"\r\n\r\n")
				expect(t, c, "HTTP/1.1 200")
			},
		)
	})
}
