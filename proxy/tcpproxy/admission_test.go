package tcpproxy_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy"
	"github.com/tailmoor/tailmoor/proxy/access"
	"github.com/tailmoor/tailmoor/proxy/internal/proxytest"
	"github.com/tailmoor/tailmoor/proxy/quota"
	"github.com/tailmoor/tailmoor/proxy/tcpproxy"
)

func TestAConnectionIsCheckedAgainWhereverItsTargetGoes(t *testing.T) {
	address := tcpBackend(t, func(c *net.TCPConn) { _, _ = io.Copy(c, c) })
	for name, c := range map[string]struct {
		next []envelope.Target
		set  envelope.Callers
		ends bool
	}{
		"renamed":            {[]envelope.Target{portTarget("new", 1, "staff")}, local, false},
		"renamed and closed": {[]envelope.Target{portTarget("new", 1)}, local, true},
		"moved":              {[]envelope.Target{portTarget("db", 2, "staff")}, local, false},
		"moved and closed": {
			[]envelope.Target{portTarget("db", 2), portTarget("new", 1, "staff")}, local, true,
		},
		"removed":                     {nil, local, false},
		"removed, and its set is too": {nil, envelope.Callers{}, true},
	} {
		t.Run(name, func(t *testing.T) {
			guard := access.NewGuard(nil)
			dest := to(address)
			dest.Gate = guard.Update(longForm([]envelope.Target{portTarget("db", 1, "staff")}, local))["db"]
			f := forward(t, listen(t), dest)
			client := dial(t, f.address)
			send(client, "before")
			expect(t, client, "before")
			guard.Update(longForm(c.next, c.set))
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
		guard   *access.Guard
		updated atomic.Bool
	)
	// The envelope changes between the answer and its use.
	guard = access.NewGuard(func(netip.Addr) *access.Caller {
		if !updated.Swap(true) {
			guard.Update(longForm(targets, emptied))
		}
		return granted()
	})
	f := forward(t, listen(t), proxy.Destination{
		Gate: guard.Update(longForm(targets, envelope.Callers{Name: "staff", AnyUser: true}))["db"],
		Dial: func(context.Context) (net.Conn, error) { return nil, errors.New("dialled") },
	})
	// The reset can come before the dial returns.
	if client, err := net.Dial("tcp", f.address); err == nil {
		defer client.Close()
	}
	mentions(t, receive(t, "a record", f.records).Err, "refused")
}

func TestAForwarderResetsPastTheQuotaAndServesOtherPeers(t *testing.T) {
	q := quota.New(66)
	l := listen(t)
	address := l.Addr().String()
	f := tcpproxy.NewForwarder(
		to(tcpBackend(t, func(c *net.TCPConn) { _, _ = io.Copy(c, c) })),
		tcpproxy.Options{Quota: q},
	)
	go func() { _ = f.Serve(l) }()
	t.Cleanup(func() { _ = f.Shutdown(t.Context()) })
	echoed := func(peer byte) net.Conn {
		c := dialAs(t, peer, address)
		send(c, "x")
		expect(t, c, "x")
		return c
	}
	var conns []net.Conn
	for range 33 {
		conns = append(conns, echoed(1))
	}
	expectTurnedAway(t, address)
	conns = append(conns, echoed(2))

	q.Shed()
	if _, err := conns[32].Read(make([]byte, 1)); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("the connection that was shed got %v, want a reset", err)
	}
	for _, c := range conns {
		c.Close()
	}
	holds(t, q, 0)
}

func TestARevokedConnectionFreesItsBackend(t *testing.T) {
	ctx, revoke := context.WithCancelCause(t.Context())
	wrap := proxytest.Revocable(ctx)
	spliced, client, backend := joined(t, proxytest.Wrapping{Listener: listen(t), Wrap: wrap})
	// The backend has its connection before the forwarder's dial has returned.
	send(client, "spliced")
	expect(t, backend, "spliced")
	dialling := make(chan struct{})
	waiting := forward(
		t,
		proxytest.Wrapping{Listener: listen(t), Wrap: wrap},
		proxy.Destination{Dial: func(ctx context.Context) (net.Conn, error) {
			close(dialling)
			<-ctx.Done()
			return nil, ctx.Err()
		}},
	)
	dial(t, waiting.address)
	receive(t, "the dial", dialling)

	revoke(errors.New("taken away"))
	aborted(t, backend)
	mentions(t, receive(t, "a record", spliced.records).Err, "taken away")
	mentions(t, receive(t, "a record", waiting.records).Err, "canceled")
}
