package httpproxy_test

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/tailmoor/tailmoor/proxy/httpproxy"
	"github.com/tailmoor/tailmoor/proxy/quota"
)

func TestTheFrontRefusesConnectionsAndStreamsPastTheQuota(t *testing.T) {
	q := quota.New(80)
	r := newRigWith(t, httpproxy.Options{Quota: q}, target(hostA, endlessBackend(t).address))
	client := r.client(2)
	var open []*http.Response
	for range 39 {
		open = append(open, start(t, client, request(t, http.MethodGet, hostA, "/silent", nil)))
	}
	refused := start(t, client, request(t, http.MethodGet, hostA, "/", nil))
	equal(t, "status past the quota", refused.StatusCode, http.StatusServiceUnavailable)
	equal(t, "Retry-After", refused.Header.Get("Retry-After"), "1")
	mentions(t, r.record().Err, "has its share")
	expectTurnedAway(t, r.address)

	other := tls.Client(dialAs(t, 2, r.address), &tls.Config{RootCAs: frontCA.Pool(), ServerName: hostA})
	send(other, "GET / HTTP/1.0\r\nHost: "+hostA+"\r\n\r\n")
	expect(t, other, "HTTP/1.0 200")
	other.Close()

	open[0].Body.Close()
	holds(t, q, 39)
	expectGet(t, client, hostA, http.StatusOK, "ok")

	q.Shed()
	if _, err := io.ReadAll(open[1].Body); err == nil || errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a stream that was shed ended with %v", err)
	}
	holds(t, q, 0)
}

func TestWhileMemoryIsShortAGreedyPeersRequestsAreRefusedOnOpenConnections(t *testing.T) {
	q := quota.New(1000)
	r := newRigWith(t, httpproxy.Options{Quota: q}, target(hostA, endlessBackend(t).address))
	first := r.wire(t)
	second := r.wire(t)
	for range 31 {
		dial(t, r.address)
	}
	holds(t, q, 33)
	q.SetShort(true)
	first.head("GET / HTTP/1.1")
	equal(t, "status with 33 slots", first.response().StatusCode, http.StatusServiceUnavailable)
	holds(t, q, 32)
	second.head("GET / HTTP/1.1")
	equal(t, "status with 32", second.response().StatusCode, http.StatusOK)
}

// endlessBackend answers "ok", but for the paths that name a way of not finishing.
func endlessBackend(t *testing.T) *backend {
	return httpBackend(t, nil, func(w http.ResponseWriter, r *http.Request) {
		switch strings.TrimPrefix(r.URL.Path, "/") {
		case "endless":
			_, _ = io.Copy(w, zeros{})
		case "silent":
			flush(w)
			select {
			case <-r.Context().Done():
			case <-t.Context().Done():
			}
		default:
			_, _ = io.Copy(io.Discard, r.Body)
			send(w, "ok")
		}
	})
}
