package httpproxy_test

import (
	"net/http"
	"testing"

	"github.com/tailmoor/tailmoor/envelope"
)

func TestAnOutsiderGetsOne403WhateverThePath(t *testing.T) {
	b := httpBackend(t, nil, says("ok"))
	routed := allowing(target(hostA, b.address), "staff")
	routed.RoutesOnly = true
	routed.Routes = []envelope.PathRoute{{Path: "/api", PathType: envelope.PathPrefix, Backend: routed.Backend}}
	r := newRig(t)
	r.Update([]envelope.Target{routed}, nil, emptied)
	client := r.client(2)
	for _, path := range []string{"/api", "/missing", "/x/../api"} {
		status, body := get(t, client, hostA, path)
		equal(t, path, status, http.StatusForbidden)
		equal(t, path, body, forbidden)
	}
	equal(t, "connections", b.accepted.Load(), 0)
}

func TestATunnelEndsWithItsRouteIfThatHadAccess(t *testing.T) {
	guarded := allowing(target(hostA, tunnelBackend(t)), "staff")
	r := newRig(t)
	r.Update([]envelope.Target{guarded}, nil, local)
	w := openTunnel(t, r)
	guarded.Name = "renamed"
	r.Update([]envelope.Target{guarded}, nil, local)
	send(w, "still")
	expect(t, w.r, "still")
	r.Update(nil, nil, local)
	aborted(t, w.r)
}
