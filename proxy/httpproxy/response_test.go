package httpproxy_test

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tailmoor/tailmoor/proxy/httpproxy"
)

func TestResponseHeadersArriveAsSent(t *testing.T) {
	address, _ := cannedBackend(
		t,
		"HTTP/1.1 299 Odd\r\nLocation: http://inner.test/a//b\r\nSet-Cookie: b\r\nSet-Cookie: a\r\n"+
			"Pragma: no-cache\r\nConnection: close, X-Hop\r\nX-Hop: 1\r\nKeep-Alive: timeout=5\r\n"+
			"Content-Length: 6\r\n\r\n<html>",
	)
	r := newRig(t, target(hostA, address))
	w := r.wire(t)
	w.head("GET / HTTP/1.1")
	head, _ := readHead(w.r)
	expectFields(
		t,
		head,
		"Location: http://inner.test/a//b",
		"Set-Cookie: b",
		"Set-Cookie: a",
		"Pragma: no-cache",
		"Content-Length: 6",
	)

	resp := start(t, r.client(2), request(t, "GET", hostA, "/", nil))
	equal(t, "status", resp.StatusCode, 299)
	want := http.Header{
		"Location":       {"http://inner.test/a//b"},
		"Set-Cookie":     {"b", "a"},
		"Pragma":         {"no-cache"},
		"Content-Length": {"6"},
	}
	equal(t, "headers", cmp.Diff(want, resp.Header), "")
}

func TestResponsesWithoutABodyKeepTheConnection(t *testing.T) {
	overBoth(t, func(t *testing.T, major int) {
		b := httpBackend(t, nil, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Length", "1234")
			w.WriteHeader(map[string]int{"/": 200, "/204": 204, "/304": 304}[r.URL.Path])
		})
		client := newRig(t, target(hostA, b.address)).client(major)
		equal(t, "length for HEAD", start(t, client, request(t, "HEAD", hostA, "/", nil)).ContentLength, 1234)
		for _, want := range []int{204, 304} {
			status, _ := get(t, client, hostA, fmt.Sprint("/", want))
			equal(t, "status", status, want)
		}
		equal(t, "backend connections", b.accepted.Load(), 1)
	})
}

func TestResponseTrailersArrive(t *testing.T) {
	const head = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nSum: header\r\n"
	for name, response := range map[string]string{
		"announced":     head + "Trailer: Sum\r\n\r\n1\r\nx\r\n0\r\nSum: 1\r\n\r\n",
		"unannounced":   head + "\r\n1\r\nx\r\n0\r\nSum: 1\r\n\r\n",
		"after no body": head + "\r\n0\r\nSum: 1\r\n\r\n",
	} {
		t.Run(name, func(t *testing.T) {
			overBoth(t, func(t *testing.T, major int) {
				address, _ := cannedBackend(t, response)
				resp := start(t, newRig(t, target(hostA, address)).client(major), request(t, "GET", hostA, "/", nil))
				readAll(t, resp.Body)
				equal(t, "header", resp.Header.Get("Sum"), "header")
				equal(t, "trailers", cmp.Diff(http.Header{"Sum": {"1"}}, resp.Trailer), "")
			})
		})
	}
}

func TestInterimResponsesArriveBeforeTheFinalOneIsWritten(t *testing.T) {
	overBoth(t, func(t *testing.T, major int) {
		seen := make(chan struct{})
		b := httpBackend(t, nil, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Link", "</a.css>")
			w.WriteHeader(http.StatusEarlyHints)
			w.Header().Del("Link")
			select {
			case <-seen:
			case <-r.Context().Done():
			}
		})
		req := request(t, "GET", hostA, "/", nil)
		req = req.WithContext(httptrace.WithClientTrace(req.Context(), &httptrace.ClientTrace{
			Got1xxResponse: func(status int, header textproto.MIMEHeader) error {
				equal(t, "interim", fmt.Sprint(status, header), "103 map[Link:[</a.css>]]")
				close(seen)
				return nil
			},
		}))
		resp := start(t, newRig(t, target(hostA, b.address)).client(major), req)
		equal(t, "Link in the final response", resp.Header.Get("Link"), "")
	})
}

func TestExpectContinue(t *testing.T) {
	post := func(t *testing.T, serve func(*net.TCPConn, *bufio.Reader)) *wire {
		w := newRig(t, target(hostA, tcpBackend(t, func(c *net.TCPConn) {
			r := bufio.NewReader(c)
			if head, _ := readHead(r); strings.Contains(head, "Expect: 100-continue") {
				serve(c, r)
			}
		}))).wire(t)
		w.head("POST / HTTP/1.1", "Expect: 100-continue", "Content-Length: 1")
		return w
	}
	continues := func(before, after string) func(*testing.T) {
		return func(t *testing.T) {
			w := post(t, func(c *net.TCPConn, r *bufio.Reader) {
				send(c, before)
				if b, _ := r.ReadByte(); b == 'x' {
					send(c, after+emptyOK)
				}
			})
			equal(t, "interim status", w.response().StatusCode, 100)
			send(w, "x")
			equal(t, "final status", w.response().StatusCode, 200)
		}
	}
	const goAhead = "HTTP/1.1 100 Continue\r\n\r\n"
	together(t, map[string]func(*testing.T){
		"granted":      continues(goAhead, ""),
		"ignored":      continues("", ""),
		"granted late": continues("", goAhead),
		"refused": func(t *testing.T) {
			w := post(
				t,
				func(c *net.TCPConn, _ *bufio.Reader) { send(c, "HTTP/1.1 401 No\r\nContent-Length: 0\r\n\r\n") },
			)
			equal(t, "first status", w.response().StatusCode, 401)
		},
	})
}

func TestEachEventArrivesBeforeTheNextIsWritten(t *testing.T) {
	for name, length := range map[string][]string{"chunked": nil, "with a length": {"6"}} {
		t.Run(name, func(t *testing.T) {
			overBoth(t, func(t *testing.T, major int) {
				events := make(chan string)
				defer close(events)
				b := httpBackend(t, nil, func(w http.ResponseWriter, _ *http.Request) {
					w.Header()["Content-Length"] = length
					flush(w)
					for event := range events {
						send(w, event)
						flush(w)
					}
				})
				resp := start(t, newRig(t, target(hostA, b.address)).client(major), request(t, "GET", hostA, "/", nil))
				for _, event := range []string{"one", "two"} {
					events <- event
					expect(t, resp.Body, event)
				}
			})
		})
	}
}

func echo(w http.ResponseWriter, r *http.Request) {
	_ = http.NewResponseController(w).EnableFullDuplex()
	flush(w)
	for buf := make([]byte, 32<<10); ; {
		n, err := r.Body.Read(buf)
		_, _ = w.Write(buf[:n])
		flush(w)
		if err != nil {
			return
		}
	}
}

func TestBothBodiesFlowAtOnce(t *testing.T) {
	overBoth(t, func(t *testing.T, major int) {
		r := newRig(t, target(hostA, httpBackend(t, nil, echo).address))
		body, upload := io.Pipe()
		defer upload.Close()
		resp := start(t, r.client(major), request(t, "POST", hostA, "/", body))
		for _, word := range []string{"ping", "pong"} {
			send(upload, word)
			expect(t, resp.Body, word)
		}
		big := make([]byte, 3<<20)
		_, _ = rand.Read(big)
		go func() {
			_, _ = upload.Write(big)
			upload.Close()
		}()
		equal(t, "the big echo is intact", readAll(t, resp.Body) == string(big), true)
	})
}

// A proxy that stored a body would take all of it while the far side reads none.
func TestBigBodiesAreHeldBackRatherThanStored(t *testing.T) {
	const size = 96 << 20
	overBoth(t, func(t *testing.T, major int) {
		r := newRig(t, target(hostA, httpBackend(t, nil, echo).address))
		source := &countingReader{Reader: io.LimitReader(zeros{}, size)}
		req := request(t, "PUT", hostA, "/", source)
		req.ContentLength = size
		resp := start(t, r.client(major), req)
		var got, ahead int64
		for buf := make([]byte, 64<<10); got < size; {
			n, err := resp.Body.Read(buf)
			got += int64(n)
			ahead = max(ahead, source.n.Load()-got)
			if err != nil {
				break
			}
		}
		equal(t, "bytes echoed", got, size)
		if ahead > size*3/4 {
			t.Errorf("%d bytes were on their way at once", ahead)
		}
	})
}

type countingReader struct {
	io.Reader
	n atomic.Int64
}

func (r *countingReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.n.Add(int64(n))
	return n, err
}

func TestAnEarlyAnswerReachesAClientThatIsStillUploading(t *testing.T) {
	overBoth(t, func(t *testing.T, major int) {
		address := tcpBackend(t, func(c *net.TCPConn) {
			readHead(bufio.NewReader(c))
			send(c, "HTTP/1.1 413 Too Large\r\nContent-Length: 4\r\n\r\nless")
		})
		client := newRig(t, target(hostA, address)).client(major)
		for _, length := range []int64{-1, 1 << 30, -1, 1 << 30} {
			req := request(t, "POST", hostA, "/", io.LimitReader(zeros{}, 1<<30))
			req.ContentLength = length
			resp := start(t, client, req)
			equal(t, "answer", fmt.Sprint(resp.StatusCode, readAll(t, resp.Body)), "413less")
		}
	})
}

func TestAnUnreadBodyIsNeverTakenForARequest(t *testing.T) {
	address, heads := cannedBackend(t, emptyOK)
	w := newRig(t, target(hostA, address)).wire(t)
	const inner = "GET /inner HTTP/1.1\r\nHost: " + hostA + "\r\n\r\n"
	w.head("POST / HTTP/1.1", fmt.Sprint("Content-Length: ", len(inner)))
	equal(t, "the connection closes", w.response().Close, true)
	send(w, inner)
	equal(t, "after the response", readAll(t, w.r), "")
	equal(t, "requests at the backend", len(heads), 1)
}

func TestAResponseCutShortIsAnErrorForTheClient(t *testing.T) {
	for _, framing := range []string{
		"Content-Length: 9\r\n\r\npart", "Transfer-Encoding: chunked\r\n\r\n4\r\npart\r\n",
	} {
		cut := make(chan struct{})
		r := newRig(t, target(hostA, tcpBackend(t, func(c *net.TCPConn) {
			readHead(bufio.NewReader(c))
			send(c, "HTTP/1.1 200 OK\r\n"+framing)
			select {
			case <-cut:
			case <-t.Context().Done():
			}
		})))
		old := r.wire(t)
		old.head("GET / HTTP/1.0")
		responses := []*http.Response{
			old.response(),
			start(t, r.client(1), request(t, "GET", hostA, "/", nil)),
			start(t, r.client(2), request(t, "GET", hostA, "/", nil)),
		}
		for _, resp := range responses {
			expect(t, resp.Body, "part")
		}
		close(cut)
		for _, resp := range responses {
			expectAborted(t, resp)
			mentions(t, r.record().Err, "unexpected EOF")
		}
	}
}

func expectAborted(t *testing.T, resp *http.Response) {
	t.Helper()
	if _, err := io.Copy(io.Discard, resp.Body); err == nil || errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("the %s body ended with %v, want an abort", resp.Proto, err)
	}
}

func TestABrokenBackendIsABare502(t *testing.T) {
	addresses := map[string]string{"refusing": deadAddress(t), "silent": tcpBackend(t, func(*net.TCPConn) {})}
	for name, response := range map[string]string{
		"not HTTP":        "SSH-2.0-inner\r\n",
		"status 099":      "HTTP/1.1 099 X\r\n\r\n",
		"two lengths":     "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nxx",
		"huge headers":    "HTTP/1.1 200 OK\r\nX: " + strings.Repeat("x", 2<<20) + "\r\n\r\n",
		"unasked upgrade": switching("websocket"),
	} {
		addresses[name], _ = cannedBackend(t, response)
	}
	for name, address := range addresses {
		t.Run(name, func(t *testing.T) {
			var logged bytes.Buffer
			r := newRigWith(
				t,
				httpproxy.Options{Logger: slog.New(slog.NewTextHandler(&logged, nil))},
				target(hostA, address),
			)
			for major := 1; major <= 2; major++ {
				expectGet(t, r.client(major), hostA, 502, "Bad Gateway\n")
				equal(t, "the record has a cause", r.record().Err != nil, true)
			}
			equal(t, "warnings", strings.Count(logged.String(), "the backend is failing"), 1)
		})
	}
}

func TestTheObserverIsToldOfEachRequest(t *testing.T) {
	overBoth(t, func(t *testing.T, major int) {
		b := httpBackend(t, nil, func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.ReadAll(r.Body)
			w.WriteHeader(http.StatusCreated)
			send(w, "12345")
		})
		r := newRig(t, target(hostA, b.address))
		resp := start(t, r.client(major), request(t, "PUT", hostA, "/a%0Ab?token=secret", strings.NewReader("123")))
		got := r.record()
		equal(t, "has a peer and a duration", strings.HasPrefix(got.Peer, "127.0.0.1:") && got.Duration > 0, true)
		got.Peer = ""
		got.Duration = 0
		equal(t, "record", got, httpproxy.RequestRecord{
			Target:   "a",
			Backend:  "a",
			Proto:    resp.Proto,
			Method:   "PUT",
			Host:     hostA,
			Path:     "/a%0Ab",
			Status:   201,
			BytesIn:  3,
			BytesOut: 5,
		})
	})
}

func TestAClientThatLeavesFreesTheBackend(t *testing.T) {
	overBoth(t, func(t *testing.T, major int) {
		ctx, leave := context.WithCancel(t.Context())
		b := httpBackend(t, nil, func(_ http.ResponseWriter, r *http.Request) {
			leave()
			<-r.Context().Done()
		})
		r := newRig(t, target(hostA, b.address))
		_, err := r.client(major).Do(request(t, "GET", hostA, "/", nil).WithContext(ctx))
		mentions(t, err, "canceled")
		equal(t, "status", r.record().Status, 499)
		eventually(t, "the backend's connection closes", func() bool { return b.open.Load() == 0 })
	})
}
