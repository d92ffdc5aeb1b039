package httpproxy_test

import (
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

	"github.com/google/go-cmp/cmp"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy"
	"github.com/tailmoor/tailmoor/test/pki"
)

// h2Backend speaks nothing but HTTP/2, with room for four streams a connection.
func h2Backend(t *testing.T, config *tls.Config, handler http.HandlerFunc) *backend {
	l := listen(t)
	b := &backend{address: l.Addr().String()}
	server := &http.Server{
		Handler: handler, ErrorLog: log.New(io.Discard, "", 0), DisableGeneralOptionsHandler: true,
		Protocols: new(http.Protocols), HTTP2: &http.HTTP2Config{MaxConcurrentStreams: 4}, TLSConfig: config,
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
	server.Protocols.SetHTTP2(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	go func() {
		if config != nil {
			_ = server.ServeTLS(l, "", "")
		} else {
			_ = server.Serve(l)
		}
	}()
	t.Cleanup(func() { server.Close() })
	return b
}

func overH2(t envelope.Target) envelope.Target {
	t.Backend.HTTP2 = true
	return t
}

func h2Rig(t *testing.T, handler http.HandlerFunc) (*rig, *backend) {
	b := h2Backend(t, nil, handler)
	return newRig(t, overH2(target(hostA, b.address))), b
}

func (r *rig) trustH2(address string, bundle []byte) {
	r.Update([]envelope.Target{overH2(tlsTarget(address))}, map[string]proxy.File{"ca.pem": file(bundle)})
}

// echoes sends its headers, and then each piece of the body back at once.
func echoes(w http.ResponseWriter, r *http.Request) {
	_ = http.NewResponseController(w).EnableFullDuplex()
	for buf := make([]byte, 1024); ; {
		flush(w)
		n, err := r.Body.Read(buf)
		send(w, string(buf[:n]))
		if err != nil {
			return
		}
	}
}

// conversation is a request to echoes with both bodies open.
type conversation struct {
	*http.Response
	up *io.PipeWriter
}

func converse(t *testing.T, client *http.Client) conversation {
	t.Helper()
	body, up := io.Pipe()
	t.Cleanup(func() { up.Close() })
	c := conversation{start(t, client, request(t, "POST", hostA, "/", body)), up}
	c.works(t)
	return c
}

func (c conversation) works(t *testing.T) {
	t.Helper()
	send(c.up, "ping")
	expect(t, c.Body, "ping")
}

func TestAnHTTP2BackendGetsTheRequestAsSent(t *testing.T) {
	seen := make(chan *http.Request, 1)
	r, b := h2Rig(t, func(_ http.ResponseWriter, r *http.Request) { seen <- r })
	w := r.wire(t)
	for _, line := range []string{"GET /a/../b%2f%41;c?d=%zz&", "GET //x//y", "GET /?", `GET /"é"\{}#`, "OPTIONS *"} {
		w.head(line+" HTTP/1.1", "X-Mine: 1", "Connection: Upgrade", "Upgrade: websocket", "Tailscale-User-Login: root")
		equal(t, "status", w.response().StatusCode, 200)
		got := receive(t, "the request", seen)
		equal(t, "request", got.Proto+" "+got.Host+" "+got.Method+" "+got.RequestURI, "HTTP/2.0 "+hostA+" "+line)
		equal(t, "headers", cmp.Diff(http.Header{
			"X-Mine": {
				"1",
			},
			"X-Forwarded-For":   {"127.0.0.1"},
			"X-Forwarded-Host":  {hostA},
			"X-Forwarded-Proto": {"https"},
		}, got.Header), "")
	}
	equal(t, "connections", b.accepted.Load(), 1)
}

func TestAnHTTP2BackendStreamsBothWaysWithTrailers(t *testing.T) {
	overBoth(t, func(t *testing.T, major int) {
		r, _ := h2Rig(t, func(w http.ResponseWriter, r *http.Request) {
			echoes(w, r)
			w.Header().Set(http.TrailerPrefix+"Sum", r.Trailer.Get("Sum")+r.Trailer.Get("Tailscale-User-Login"))
		})
		body, up := io.Pipe()
		req := request(t, "POST", hostA, "/", body)
		req.Trailer = http.Header{"Sum": {"42"}, "Tailscale-User-Login": {"root"}}
		c := conversation{start(t, r.client(major), req), up}
		c.works(t)
		c.works(t)
		up.Close()
		equal(t, "the rest", readAll(t, c.Body), "")
		equal(t, "trailer", c.Trailer.Get("Sum"), "42")
	})
}

func TestAnHTTP2BackendsResponsesWithoutABody(t *testing.T) {
	overBoth(t, func(t *testing.T, major int) {
		r, _ := h2Rig(t, func(w http.ResponseWriter, r *http.Request) {
			switch r.URL.Path {
			case "/trailers":
				w.Header().Set("Content-Length", "0")
				w.Header().Set(http.TrailerPrefix+"Status", "5")
			case "/unchanged":
				w.WriteHeader(http.StatusNotModified)
				flush(w)
			default:
				send(w, "body")
			}
		})
		client := r.client(major)
		resp := start(t, client, request(t, "GET", hostA, "/trailers", nil))
		equal(t, "body and trailer", readAll(t, resp.Body)+resp.Trailer.Get("Status"), "5")
		status, _ := get(t, client, hostA, "/unchanged")
		equal(t, "status", status, 304)
		equal(t, "length", start(t, client, request(t, "HEAD", hostA, "/", nil)).ContentLength, 4)
		for range 3 {
			check(t, r.record().Err)
		}
	})
}

func TestAnHTTP2BackendsInterimResponses(t *testing.T) {
	r, _ := h2Rig(t, func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusEarlyHints)
		_, _ = io.Copy(w, r.Body)
	})
	w := r.wire(t)
	w.head("POST / HTTP/1.1", "Content-Length: 2", "Expect: 100-continue")
	equal(t, "first", w.response().StatusCode, 100)
	equal(t, "second", w.response().StatusCode, 103)
	send(w, "hi")
	equal(t, "body", readAll(t, w.response().Body), "hi")
}

func TestStreamsShareConnectionsUpToTheBackendsLimit(t *testing.T) {
	r, b := h2Rig(t, echoes)
	client := r.client(2)
	var wg sync.WaitGroup
	for range 10 {
		wg.Go(func() { converse(t, client) })
	}
	wg.Wait()
	equal(t, "connections", b.accepted.Load(), 3)
}

func TestAnHTTP2BundleSwapSparesOpenStreamsOnly(t *testing.T) {
	b := h2Backend(t, presenting(caA.Issue(innerName)), echoes)
	r := newRig(t)
	client := r.client(2)
	r.trustH2(b.address, caA.PEM())
	open := converse(t, client)
	r.trustH2(b.address, caA.PEM())
	expectGet(t, client, hostA, 200, "")
	equal(t, "connections under one bundle", b.accepted.Load(), 1)
	for _, bundle := range [][]byte{caB.PEM(), []byte("junk")} {
		r.trustH2(b.address, bundle)
		expectGet(t, client, hostA, 502, badGateway)
	}
	open.works(t)
	open.up.Close()
	readAll(t, open.Body)
	eventually(t, "the old connection closes", func() bool { return b.open.Load() == 0 })
}

func TestAnHTTP2ConnectionIsLeftWhenItsChainExpires(t *testing.T) {
	t.Parallel()
	var leaf atomic.Pointer[pki.Leaf]
	b := h2Backend(t, rotating(&leaf), echoes)
	r := newRig(t)
	r.trustH2(b.address, caA.PEM())
	client := r.client(2)
	eventually(t, "a short-lived certificate is accepted", func() bool {
		leaf.Store(new(caA.IssueBetween(time.Now().Add(-time.Hour), time.Now().Add(2*time.Second), innerName)))
		status, _ := get(t, client, hostA, "/")
		return status == 200
	})
	eventually(t, "requests fail", func() bool {
		time.Sleep(100 * time.Millisecond)
		status, _ := get(t, client, hostA, "/")
		return status == 502
	})
}

func TestPOSTsToAnHTTP2BackendSurviveReloadsOnce(t *testing.T) {
	var served atomic.Int32
	b := h2Backend(t, presenting(caA.Issue(innerName)), func(w http.ResponseWriter, r *http.Request) {
		served.Add(1)
		_, _ = io.Copy(w, r.Body)
	})
	r := newRig(t)
	r.trustH2(b.address, caA.PEM())
	client := r.client(2)
	var wg sync.WaitGroup
	for worker := range 3 {
		wg.Go(func() {
			for i := range 10 {
				if worker == 0 {
					r.trustH2(b.address, append(caA.PEM(), strings.Repeat("\n", i)...))
				}
				equal(
					t,
					"body",
					readAll(t, start(t, client, request(t, "POST", hostA, "/", strings.NewReader("x"))).Body),
					"x",
				)
			}
		})
	}
	wg.Wait()
	equal(t, "requests", served.Load(), 30)
	eventually(t, "one connection is left", func() bool { return b.open.Load() <= 1 })
}

func TestOnlyAProvenHTTP2BackendIsUsed(t *testing.T) {
	var reached atomic.Int32
	count := func(_ http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			reached.Add(1)
		}
	}
	for name, c := range map[string]struct {
		target envelope.Target
		want   envelope.Probe
	}{
		"h2": {
			tlsTarget(h2Backend(t, presenting(caA.Issue(innerName)), count).address), envelope.ProbeReachable,
		},
		"h2c":        {target(hostA, h2Backend(t, nil, count).address), envelope.ProbeReachable},
		"wrong name": {tlsTarget(h2Backend(t, presenting(caA.Issue(hostA)), count).address), envelope.ProbeTLSFailed},
		"another CA": {
			tlsTarget(h2Backend(t, presenting(caB.Issue(innerName)), count).address), envelope.ProbeTLSFailed,
		},
		"no TLS": {tlsTarget(h2Backend(t, nil, count).address), envelope.ProbeTLSFailed},
		"no ALPN": {
			tlsTarget(httpBackend(t, presenting(caA.Issue(innerName)), count).address), envelope.ProbeTLSFailed,
		},
		"HTTP1": {target(hostA, httpBackend(t, nil, count).address), envelope.ProbeUnreachable},
		"dead":  {target(hostA, deadAddress(t)), envelope.ProbeUnreachable},
	} {
		t.Run(name, func(t *testing.T) {
			outcome, _ := probe(t, overH2(c.target).Backend, file(caA.PEM()))
			equal(t, "probe", outcome, c.want)
			r := newRig(t)
			r.Update([]envelope.Target{overH2(c.target)}, map[string]proxy.File{"ca.pem": file(caA.PEM())})
			status := 502
			requests := int32(0)
			if c.want == envelope.ProbeReachable {
				status = 200
				requests = 1
			}
			equal(
				t,
				"status",
				start(t, r.client(2), request(t, "POST", hostA, "/", strings.NewReader("x"))).StatusCode,
				status,
			)
			equal(t, "requests", reached.Swap(0), requests)
		})
	}
}

func TestOnlyASafeRequestIsSentToAnHTTP2BackendTwice(t *testing.T) {
	for method, want := range map[string]int32{"GET": 2, "POST": 1, "DELETE": 1} {
		var attempts atomic.Int32
		r, _ := h2Rig(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/" {
				echoes(w, r)
				return
			}
			attempts.Add(1)
			panic(http.ErrAbortHandler)
		})
		client := r.client(2)
		converse(t, client)
		equal(t, method+" status", start(t, client, request(t, method, hostA, "/fail", nil)).StatusCode, 502)
		equal(t, method+" attempts", attempts.Load(), want)
	}
}

func TestTimeoutsAndFailuresOfAnHTTP2Backend(t *testing.T) {
	const limit = 300 * time.Millisecond
	limited := func(t *testing.T, timeouts envelope.Timeouts, handler http.HandlerFunc) *rig {
		spec := overH2(target(hostA, h2Backend(t, nil, handler).address))
		spec.Timeouts = timeouts
		return newRig(t, spec)
	}
	silent := func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }
	together(t, map[string]func(*testing.T){
		"backendRequest": func(t *testing.T) {
			r := limited(t, envelope.Timeouts{BackendRequest: duration(limit)}, silent)
			expectGet(t, r.client(1), hostA, 504, "Gateway Timeout\n")
			mentions(t, r.record().Err, "backendRequest timeout")
		},
		"backendRequest waits for the upload": func(t *testing.T) {
			r := limited(t, envelope.Timeouts{BackendRequest: duration(limit)}, silent)
			body, up := io.Pipe()
			time.AfterFunc(3*limit, func() {
				send(up, "late")
				up.Close()
			})
			equal(t, "status", start(t, r.client(2), request(t, "POST", hostA, "/", body)).StatusCode, 504)
			equal(t, "bytes uploaded", r.record().BytesIn, 4)
		},
		"request, with an upload that the backend ignores": func(t *testing.T) {
			r := limited(t, envelope.Timeouts{Request: duration(limit)}, func(w http.ResponseWriter, r *http.Request) {
				flush(w)
				silent(w, r)
			})
			if resp, err := r.client(2).Do(request(t, "POST", hostA, "/", zeros{})); err == nil {
				defer resp.Body.Close()
			}
			equal(t, "cut short", r.record().Err != nil, true)
		},
		"a body cut short": func(t *testing.T) {
			r := limited(t, envelope.Timeouts{}, func(w http.ResponseWriter, _ *http.Request) {
				send(w, "half")
				flush(w)
				panic(http.ErrAbortHandler)
			})
			aborted(t, start(t, r.client(1), request(t, "GET", hostA, "/", nil)).Body)
		},
		"the client leaves": func(t *testing.T) {
			ended := make(chan error, 1)
			r := limited(t, envelope.Timeouts{}, func(w http.ResponseWriter, r *http.Request) {
				flush(w)
				silent(w, r)
				ended <- r.Context().Err()
			})
			start(t, r.client(2), request(t, "POST", hostA, "/", zeros{})).Body.Close()
			equal(t, "the backend's context", receive(t, "the backend to be freed", ended), context.Canceled)
		},
	})
}
