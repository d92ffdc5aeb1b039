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
	"github.com/tailmoor/tailmoor/proxy/httpproxy"
)

// The client of a request without a body goes unwatched for a moment. These tests have what
// must still happen after that, on a backend's connection that has been used before.

// stallsSecond answers a connection's first request, and sends only partial for
// the second. It reports that one, and then the end of the connection.
func stallsSecond(t *testing.T, partial string) (string, <-chan struct{}) {
	events := make(chan struct{}, 2)
	return tcpBackend(t, func(c *net.TCPConn) {
		r := bufio.NewReader(c)
		readHead(r)
		send(c, emptyOK)
		readHead(r)
		send(c, partial)
		events <- struct{}{}
		_, _ = io.Copy(io.Discard, r)
		events <- struct{}{}
	}), events
}

const halfABody = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\na"

func TestAClientThatLeavesFreesAReusedConnection(t *testing.T) {
	overBoth(t, func(t *testing.T, major int) {
		for _, partial := range []string{"", "HTTP/1.1 2", halfABody} {
			address, events := stallsSecond(t, partial)
			spec := target(hostA, address)
			spec.Timeouts.BackendRequest = duration(0)
			client := newRig(t, spec).client(major)
			expectGet(t, client, hostA, 200, "")
			ctx, leave := context.WithCancel(t.Context())
			go func() {
				if resp, err := client.Do(request(t, "GET", hostA, "/", nil).WithContext(ctx)); err == nil {
					_, _ = io.Copy(io.Discard, resp.Body)
					resp.Body.Close()
				}
			}()
			receive(t, "the second request", events)
			leave()
			receive(t, "the backend's connection to close", events)
		}
	})
}

func TestTheHeaderTimeoutHoldsOnAReusedConnection(t *testing.T) {
	t.Parallel()
	const timeout = 2 * time.Second
	stalled := func(t *testing.T, partial string) (*rig, *http.Response) {
		address, _ := stallsSecond(t, partial)
		spec := target(hostA, address)
		r := newRig(t, spec)
		client := r.client(1)
		expectGet(t, client, hostA, 200, "")
		r.record()
		spec.Timeouts.BackendRequest = duration(timeout)
		r.Update([]envelope.Target{spec}, nil)
		return r, start(t, client, request(t, "GET", hostA, "/", nil))
	}
	together(t, map[string]func(*testing.T){
		"headers": func(t *testing.T) {
			r, resp := stalled(t, "HTTP/1.1 200 OK\r\n")
			equal(t, "status", resp.StatusCode, 504)
			equal(t, "waited for the timeout", r.record().Duration >= timeout, true)
		},
		"not for a body": func(t *testing.T) {
			r, _ := stalled(t, halfABody)
			select {
			case record := <-r.records:
				t.Errorf("the response was ended: %v", record.Err)
			case <-time.After(timeout + time.Second):
			}
		},
	})
}

func TestAHeadThatOverfillsTheSocketArrivesWhole(t *testing.T) {
	b := httpBackend(
		t,
		nil,
		func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, len(r.Header.Get("X-Long"))) },
	)
	client := newRigWith(
		t,
		httpproxy.Options{Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
			c, err := new(net.Dialer).DialContext(ctx, network, address)
			if err == nil {
				err = c.(*net.TCPConn).SetWriteBuffer(4 << 10)
			}
			return c, err
		}},
		target(hostA, b.address),
	).client(1)
	for _, size := range []int{1, 200_000, 1} {
		req := request(t, "GET", hostA, "/", nil)
		req.Header.Set("X-Long", strings.Repeat("x", size))
		equal(t, "length", readAll(t, start(t, client, req).Body), fmt.Sprint(size))
	}
	equal(t, "connections", b.accepted.Load(), 1)
}
