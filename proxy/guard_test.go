package proxy_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"sync/atomic"
	"testing"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy"
)

var (
	local   = envelope.Callers{Name: "staff", Prefixes: []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}}
	emptied = envelope.Callers{Name: "staff"}
)

func allowing(t envelope.Target, sets ...string) envelope.Target {
	t.Access = &envelope.Access{Allow: sets}
	return t
}

func portTarget(name string, port uint16, sets ...string) envelope.Target {
	return allowing(envelope.Target{Name: name, Mode: envelope.ModeTCP, Port: port}, sets...)
}

func TestAnOutsiderGetsOne403WhateverThePath(t *testing.T) {
	b := httpBackend(t, nil, says("ok"))
	routed := allowing(target(hostA, b.address), "staff")
	routed.RoutesOnly = true
	routed.Routes = []envelope.Route{{Path: "/api", PathType: envelope.PathPrefix, Backend: routed.Backend}}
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

func TestATunnelToARemovedTargetFollowsTheNewestSets(t *testing.T) {
	guarded := allowing(target(hostA, tunnelBackend(t)), "staff")
	r := newRig(t)
	r.Update([]envelope.Target{guarded}, nil, local)
	w := openTunnel(t, r)
	r.Update(nil, nil, local)
	send(w, "still")
	expect(t, w.r, "still")
	r.Update(nil, nil, emptied)
	aborted(t, w.r)
}

func TestAConnectionIsCheckedAgainWhereverItsTargetGoes(t *testing.T) {
	address := tcpBackend(t, func(c *net.TCPConn) { _, _ = io.Copy(c, c) })
	for name, c := range map[string]struct {
		next []envelope.Target
		set  envelope.Callers
		ends bool
	}{
		"renamed":                     {[]envelope.Target{portTarget("new", 1, "staff")}, local, false},
		"renamed and closed":          {[]envelope.Target{portTarget("new", 1)}, local, true},
		"moved":                       {[]envelope.Target{portTarget("db", 2, "staff")}, local, false},
		"moved and closed":            {[]envelope.Target{portTarget("db", 2), portTarget("new", 1, "staff")}, local, true},
		"removed":                     {nil, local, false},
		"removed, and its set is too": {nil, envelope.Callers{}, true},
	} {
		t.Run(name, func(t *testing.T) {
			guard, dest := proxy.NewGuard(nil), to(address)
			dest.Gate = guard.Update([]envelope.Target{portTarget("db", 1, "staff")}, local)["db"]
			f := forward(t, listen(t), dest)
			client := dial(t, f.address)
			send(client, "before")
			expect(t, client, "before")
			guard.Update(c.next, c.set)
			if c.ends {
				aborted(t, client)
				mentions(t, receive(t, "a record", f.records).Err, "access has ended")
			} else {
				send(client, "after")
				expect(t, client, "after")
			}
		})
	}
}

func TestAConnectionCannotSlipPastAnUpdate(t *testing.T) {
	targets := []envelope.Target{portTarget("db", 1, "staff")}
	var (
		guard   *proxy.Guard
		updated atomic.Bool
	)
	// The envelope changes between the answer and its use.
	guard = proxy.NewGuard(func(netip.Addr) *proxy.Caller {
		if !updated.Swap(true) {
			guard.Update(targets, emptied)
		}
		return granted()
	})
	f := forward(t, listen(t), proxy.Destination{
		Gate: guard.Update(targets, envelope.Callers{Name: "staff", AnyUser: true})["db"],
		Dial: func(context.Context) (net.Conn, error) { return nil, errors.New("dialled") },
	})
	// The reset can come before the dial returns.
	if client, err := net.Dial("tcp", f.address); err == nil {
		defer client.Close()
	}
	mentions(t, receive(t, "a record", f.records).Err, "refused")
}

func TestARefusedFlowEvictsNobodyAndNeedsNoQuota(t *testing.T) {
	var outsider atomic.Bool
	guard := proxy.NewGuard(func(netip.Addr) *proxy.Caller {
		if outsider.Load() {
			return nil
		}
		return granted()
	})
	dest, quota := udpEcho(t, ""), proxy.NewQuota(2)
	staff := envelope.Callers{Name: "staff", AnyUser: true}
	dest.Gate = guard.Update([]envelope.Target{portTarget("echo", 1, "staff")}, staff)["echo"]
	r := newUDPRig(t, dest, proxy.UDPOptions{MaxFlows: 1, Quota: quota})
	send(r.client(), "ping")
	eventually(t, "the flow is open", func() bool { return r.Flows() == 1 })
	outsider.Store(true)
	send(r.client(), "ping")
	mentions(t, r.record().Err, "refused")
	equal(t, "flows", r.Flows(), 1)
	equal(t, "refusals by the quota", quota.Stats().OverShare, 0)
}
