package httpproxy_test

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy/httpproxy"
)

const (
	// short is for a timeout that must run out.
	short = 200 * time.Millisecond
	// roomy is for one that must first let a response begin.
	roomy = 2 * time.Second
)

func timedRig(t *testing.T, address string, request, backendRequest time.Duration) *rig {
	a := target(hostA, address)
	a.Timeouts = envelope.Timeouts{Request: duration(request), BackendRequest: duration(backendRequest)}
	return newRig(t, a)
}

// muteBackend sends prefix and no more, and reports when it is hung up on.
func muteBackend(t *testing.T, prefix string) (string, <-chan struct{}) {
	freed := make(chan struct{}, 10)
	return tcpBackend(t, func(c *net.TCPConn) {
		readHead(bufio.NewReader(c))
		send(c, prefix)
		_, _ = io.Copy(io.Discard, c)
		freed <- struct{}{}
	}), freed
}

func expect504(t *testing.T, r *rig, major int, body io.Reader, cause string) {
	t.Helper()
	resp := start(t, r.client(major), request(t, "POST", hostA, "/", body))
	equal(t, "status", resp.StatusCode, 504)
	equal(t, "body", readAll(t, resp.Body), "Gateway Timeout\n")
	mentions(t, r.record().Err, cause)
}

func stalledBody(t *testing.T) io.Reader {
	body, upload := io.Pipe()
	context.AfterFunc(t.Context(), func() { upload.Close() })
	return body
}

func TestTimeouts(t *testing.T) {
	t.Parallel()
	tests := map[string]func(*testing.T){
		"stalled handshake":       testStalledHandshake,
		"stalled request headers": testStalledHeaders,
		"no timeout on a tunnel":  testIdleTunnel,
	}
	for name, test := range map[string]func(*testing.T, int){
		"request, mute backend":                testRequestTimeoutOnAMuteBackend,
		"request, stalled dial":                testRequestTimeoutOnADial,
		"request, stalled upload":              testRequestTimeoutOnAnUpload,
		"request, busy stream":                 testRequestTimeoutOnAStream,
		"request, stalled reader":              testRequestTimeoutOnAReader,
		"backendRequest, mute backend":         testBackendTimeout,
		"backendRequest spares slow bodies":    testBackendTimeoutSparesBodies,
		"backendRequest spares a full duplex":  testBackendTimeoutAfterAnEarlyHead,
		"request leaves the connection usable": testRequestTimeoutLeavesNoDeadline,
	} {
		tests[name] = func(t *testing.T) { overBoth(t, test) }
	}
	together(t, tests)
}

func expectHangUp(t *testing.T, r io.Reader) {
	t.Helper()
	if _, err := io.Copy(io.Discard, r); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Error("the connection stayed open")
	}
}

func testStalledHandshake(t *testing.T) {
	c := dial(t, newRig(t).address)
	send(c, "\x16\x03\x01")
	expectHangUp(t, c)
}

func testStalledHeaders(t *testing.T) {
	w := newRig(t, target(hostA, deadAddress(t))).wire(t)
	send(w, "GET / HTTP/1.1\r\nHost: ")
	expectHangUp(t, w.r)
}

func testIdleTunnel(t *testing.T) {
	w := openTunnel(t, timedRig(t, tunnelBackend(t), roomy, roomy))
	time.Sleep(10*time.Second + short) // The longest of them is for a client's headers.
	send(w, "still here")
	expect(t, w.r, "still here")
}

func testRequestTimeoutOnAMuteBackend(t *testing.T, major int) {
	address, freed := muteBackend(t, "")
	expect504(t, timedRig(t, address, roomy, 0), major, nil, "the request timeout")
	receive(t, "the backend to be freed", freed)
}

func testRequestTimeoutOnADial(t *testing.T, major int) {
	a := target(hostA, deadAddress(t))
	a.Timeouts.Request = duration(short)
	expect504(t, newRigWith(t, httpproxy.Options{Dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	}}, a), major, stalledBody(t), "the request timeout")
}

func testRequestTimeoutOnAnUpload(t *testing.T, major int) {
	address, freed := muteBackend(t, "")
	expect504(t, timedRig(t, address, roomy, 0), major, stalledBody(t), "the request timeout")
	receive(t, "the backend to be freed", freed)
}

func testRequestTimeoutOnAStream(t *testing.T, major int) {
	b := httpBackend(t, nil, func(w http.ResponseWriter, r *http.Request) {
		for r.Context().Err() == nil {
			send(w, "tick")
			flush(w)
			time.Sleep(20 * time.Millisecond)
		}
	})
	r := timedRig(t, b.address, roomy, 0)
	resp := start(t, r.client(major), request(t, "GET", hostA, "/", nil))
	expect(t, resp.Body, "tick")
	expectAborted(t, resp)
	mentions(t, r.record().Err, "the request timeout")
}

func testRequestTimeoutOnAReader(t *testing.T, major int) {
	b := httpBackend(t, nil, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.Copy(w, zeros{}) })
	r := timedRig(t, b.address, roomy, 0)
	resp := start(t, r.client(major), request(t, "GET", hostA, "/", nil))
	mentions(t, r.record().Err, "the request timeout")
	eventually(t, "the backend is freed", func() bool { return b.open.Load() == 0 })
	expectAborted(t, resp)
}

func testRequestTimeoutLeavesNoDeadline(t *testing.T, major int) {
	address := httpBackend(t, nil, says("ok")).address
	r := timedRig(t, address, roomy, roomy)
	client := r.client(major)
	expectGet(t, client, hostA, 200, "ok")
	r.Update([]envelope.Target{target(hostA, address)}, nil)
	time.Sleep(roomy + short)
	expectGet(t, client, hostA, 200, "ok")
	equal(t, "the client's connection", r.record().Peer, r.record().Peer)
}

func testBackendTimeout(t *testing.T, major int) {
	for _, prefix := range []string{"", "HTTP/1.1 102 Processing\r\n\r\n", "HTTP/1.1 200 OK\r\nHalf a na"} {
		address, freed := muteBackend(t, prefix)
		r := timedRig(t, address, 0, short)
		expect504(t, r, major, strings.NewReader("body"), "backendRequest")
		receive(t, "the backend to be freed", freed)
		expect504(t, r, major, nil, "backendRequest")
	}
}

func testBackendTimeoutSparesBodies(t *testing.T, major int) {
	b := httpBackend(t, nil, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		flush(w)
		time.Sleep(roomy + short)
		send(w, string(body))
	})
	body, upload := io.Pipe()
	time.AfterFunc(roomy+short, func() {
		send(upload, "slow")
		upload.Close()
	})
	resp := start(t, timedRig(t, b.address, 0, roomy).client(major), request(t, "POST", hostA, "/", body))
	equal(t, "body", readAll(t, resp.Body), "slow")
}

func testBackendTimeoutAfterAnEarlyHead(t *testing.T, major int) {
	b := httpBackend(t, nil, func(w http.ResponseWriter, r *http.Request) {
		echo(w, r)
		time.Sleep(3 * short)
		send(w, "late")
	})
	body, upload := io.Pipe()
	resp := start(t, timedRig(t, b.address, 0, short).client(major), request(t, "POST", hostA, "/", body))
	upload.Close()
	equal(t, "body", readAll(t, resp.Body), "late")
}
