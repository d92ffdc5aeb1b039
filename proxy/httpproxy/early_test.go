package httpproxy_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/envelope"
)

// overAllProtocols runs a test with each kind of client before each kind of backend.
func overAllProtocols(t *testing.T, handler http.HandlerFunc, test func(*testing.T, *rig, *http.Client)) {
	overBoth(t, func(t *testing.T, major int) {
		t.Run("to HTTP1", func(t *testing.T) {
			r := newRig(t, target(hostA, httpBackend(t, nil, handler).address))
			test(t, r, r.client(major))
		})
		t.Run("to HTTP2", func(t *testing.T) {
			r, _ := h2Rig(t, handler)
			test(t, r, r.client(major))
		})
	})
}

// unfinishedUpload announces 300 kB, sends a part of that, and then waits for the test's end.
func unfinishedUpload(t *testing.T) *http.Request {
	rest, writer := io.Pipe()
	req := request(t, "POST", hostA, "/", nil)
	context.AfterFunc(req.Context(), func() { writer.Close() })
	req.ContentLength = 300_000
	req.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(io.LimitReader(zeros{}, 10_000), rest), rest}
	return req
}

func TestAnAnswerBeforeTheEndOfTheUploadArrivesWhole(t *testing.T) {
	for _, status := range []int{200, 413} {
		answer := strings.Repeat("less ", 20_000)
		handler := func(w http.ResponseWriter, r *http.Request) {
			_ = http.NewResponseController(w).EnableFullDuplex()
			_, _ = io.CopyN(io.Discard, r.Body, 5000)
			w.WriteHeader(status)
			flush(w)
			time.Sleep(5 * time.Millisecond) // The headers come alone.
			send(w, answer)
			flush(w)
		}
		t.Run(fmt.Sprint(status), func(t *testing.T) {
			overAllProtocols(t, withLength(len(answer), handler), func(t *testing.T, r *rig, client *http.Client) {
				for range 10 {
					resp := start(t, client, unfinishedUpload(t))
					equal(t, "status", resp.StatusCode, status)
					equal(t, "length", len(readAll(t, resp.Body)), len(answer))
					r.record() // A client that has all may leave before the backend ends its stream.
				}
			})
		})
	}
}

func withLength(length int, handler http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Length", fmt.Sprint(length))
		handler(w, r)
	}
}

func TestAnHTTP2BackendThatFailsDuringTheUploadIsA502(t *testing.T) {
	overBoth(t, func(t *testing.T, major int) {
		r, _ := h2Rig(t, func(_ http.ResponseWriter, r *http.Request) {
			_, _ = io.CopyN(io.Discard, r.Body, 5000)
			panic(http.ErrAbortHandler)
		})
		for range 10 {
			resp := start(t, r.client(major), unfinishedUpload(t))
			equal(t, "answer", fmt.Sprint(resp.StatusCode, readAll(t, resp.Body)), "502"+badGateway)
		}
	})
}

func TestAClientThatLeavesDuringOrAfterItsUploadFreesAnHTTP2Backend(t *testing.T) {
	for _, length := range []int{1, 2} {
		begun := make(chan struct{})
		ended := make(chan struct{})
		r, _ := h2Rig(t, func(_ http.ResponseWriter, r *http.Request) {
			_, _ = io.CopyN(io.Discard, r.Body, 1)
			close(begun)
			<-r.Context().Done()
			close(ended)
		})
		w := r.wire(t)
		w.head("POST / HTTP/1.1", fmt.Sprint("Content-Length: ", length))
		send(w, "x")
		receive(t, "the request", begun)
		w.Close()
		receive(t, "the backend to be freed", ended)
		equal(t, "status", r.record().Status, 499)
	}
}

// Many clients read nothing until they have sent all, and give up if a write fails.
func TestASlowUploadMayGoOnAfterItsAnswer(t *testing.T) {
	t.Parallel()
	address, _ := cannedBackend(t, "HTTP/1.1 413 Too Large\r\nContent-Length: 4\r\n\r\nless")
	w := newRig(t, target(hostA, address)).wire(t)
	const pieces = 70
	w.head("POST / HTTP/1.1", fmt.Sprint("Content-Length: ", pieces))
	for range pieces {
		time.Sleep(50 * time.Millisecond)
		_, err := io.WriteString(w, "x")
		check(t, err)
	}
	equal(t, "answer", readAll(t, w.response().Body), "less")
}

func TestAShortBodyLeavesWithItsHeadUnlessItIsLate(t *testing.T) {
	const head = "POST / HTTP/1.1\r\nHost: " + hostA + "\r\nContent-Length: 4\r\n\r\n"
	for _, early := range []string{"body", ""} {
		onFakeClock(t, envelope.Timeouts{}, func(c net.Conn, r *bufio.Reader) {
			send(c, fmt.Sprintf("HTTP/1.1 %d Seen\r\nContent-Length: 0\r\n\r\n", 200+r.Buffered()))
		}, func(t *testing.T, c net.Conn) {
			send(c, head+early)
			equal(t, "bytes that came with the head", statusOn(t, bufio.NewReader(c)).StatusCode-200, len(early))
		})
	}
}
