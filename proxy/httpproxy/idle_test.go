package httpproxy_test

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy/httpproxy"
)

// onFakeClock runs client against a route with timeouts, whose backend has read the request's head.
func onFakeClock(
	t *testing.T, timeouts envelope.Timeouts, backend func(net.Conn, *bufio.Reader), client func(*testing.T, net.Conn),
) {
	synctest.Test(t, func(t *testing.T) {
		over := make(chan struct{})
		server := httpproxy.NewServer(httpproxy.Options{Dial: func(context.Context, string, string) (net.Conn, error) {
			near, far := net.Pipe()
			go func() {
				defer far.Close()
				r := bufio.NewReader(far)
				readHead(r)
				backend(far, r)
				<-over
			}()
			return near, nil
		}})
		route := routeTo("web", hostA)
		route.Timeouts = timeouts
		server.Update(httpproxy.Config{Envelope: new(longForm(oneBackend("web:80"), route))})
		near, far := net.Pipe()
		_ = server.ServePlain(&oneConn{conn: far}, 80) // It ends with its one connection accepted.
		client(t, near)
		near.Close()
		close(over)
		check(t, server.Shutdown(t.Context()))
	})
}

const (
	idleLimit = time.Minute
	// busyPause is a wait that is within idleLimit.
	busyPause = idleLimit - time.Second
	plainGet  = "GET / HTTP/1.1\r\nHost: " + hostA + "\r\n"
)

var idleTimeouts = envelope.Timeouts{Read: duration(idleLimit), Send: duration(idleLimit)}

func statusOn(t *testing.T, r *bufio.Reader) *http.Response {
	resp, err := http.ReadResponse(r, nil)
	check(t, err)
	return resp
}

func TestWithoutTimeoutsALongPollMayTakeHours(t *testing.T) {
	onFakeClock(t, envelope.Timeouts{}, func(c net.Conn, _ *bufio.Reader) {
		time.Sleep(5 * time.Hour)
		send(c, emptyOK)
	}, func(t *testing.T, c net.Conn) {
		send(c, plainGet+"\r\n")
		equal(t, "status", statusOn(t, bufio.NewReader(c)).StatusCode, 200)
	})
}

func TestTheReadTimeoutBoundsTheWaitForAnAnswer(t *testing.T) {
	onFakeClock(t, idleTimeouts, func(net.Conn, *bufio.Reader) {}, func(t *testing.T, c net.Conn) {
		began := time.Now()
		send(c, plainGet+"\r\n")
		equal(t, "status", statusOn(t, bufio.NewReader(c)).StatusCode, 504)
		equal(t, "after", time.Since(began), idleLimit)
	})
}

func TestTheReadTimeoutEndsAStreamOnlyWhenTheBackendFallsSilent(t *testing.T) {
	onFakeClock(t, idleTimeouts, func(c net.Conn, _ *bufio.Reader) {
		send(c, "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
		for range 5 {
			time.Sleep(busyPause)
			send(c, "1\r\nx\r\n")
		}
	}, func(t *testing.T, c net.Conn) {
		send(c, plainGet+"\r\n")
		body := statusOn(t, bufio.NewReader(c)).Body
		time.Sleep(3 * idleLimit) // A slow client is not the backend's silence.
		expect(t, body, "xxxxx")
		silent := time.Now()
		_, err := body.Read(make([]byte, 1))
		equal(t, "the end", err, io.ErrUnexpectedEOF)
		equal(t, "after", time.Since(silent), idleLimit)
	})
}

func TestTheSendTimeoutBoundsOnlyTheWaitForTheBackendToTakeABody(t *testing.T) {
	const post = "POST / HTTP/1.1\r\nHost: " + hostA + "\r\nContent-Length: 2\r\n\r\n"
	sendOnly := envelope.Timeouts{Send: duration(idleLimit)}
	onFakeClock(t, sendOnly, func(c net.Conn, r *bufio.Reader) {
		_, _ = r.Discard(2)
		time.Sleep(3 * idleLimit)
		send(c, emptyOK)
	}, func(t *testing.T, c net.Conn) {
		send(c, post+"a")
		time.Sleep(3 * idleLimit)
		send(c, "b")
		equal(t, "a slow client and a slow answer", statusOn(t, bufio.NewReader(c)).StatusCode, 200)
	})
	onFakeClock(t, sendOnly, func(net.Conn, *bufio.Reader) {}, func(t *testing.T, c net.Conn) {
		began := time.Now()
		// A short body would come with the head, which this backend does read.
		send(c, strings.Replace(post, ": 2", ": 20000", 1)+"ab")
		equal(t, "a backend that takes nothing", statusOn(t, bufio.NewReader(c)).StatusCode, 504)
		equal(t, "after", time.Since(began), idleLimit)
	})
}

func TestTheReadTimeoutEndsATunnelOnlyWhenBothDirectionsAreSilent(t *testing.T) {
	onFakeClock(t, idleTimeouts, func(c net.Conn, r *bufio.Reader) {
		send(c, switching("websocket"))
		_, _ = io.Copy(io.Discard, r)
	}, func(t *testing.T, c net.Conn) {
		send(c, plainGet+"Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
		r := bufio.NewReader(c)
		head, _ := readHead(r)
		equal(t, "switched", strings.HasPrefix(head, "HTTP/1.1 101"), true)
		for range 5 {
			time.Sleep(busyPause)
			send(c, "x")
		}
		silent := time.Now()
		_, _ = r.ReadByte()
		equal(t, "the end comes after", time.Since(silent), idleLimit)
	})
}
