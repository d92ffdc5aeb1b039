package egress

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tailmoor/tailmoor/agent/internal/node"
	"github.com/tailmoor/tailmoor/agent/internal/probe"
	"github.com/tailmoor/tailmoor/envelope"
)

const (
	// refreshInterval is how often the netmap is read, and each target diagnosed.
	// tsnet does not announce every change, and neither step sends a packet
	// unless an answer from split DNS has expired.
	refreshInterval = 500 * time.Millisecond
	// routePoll is how often a connection that waits for a router looks for its route.
	routePoll = 100 * time.Millisecond
	// failoverAfter is how long an address gets while another is left to try.
	failoverAfter = 3 * time.Second
)

// target keeps the diagnosis of one configured target current, and dials it.
type target struct {
	*resolver
	names  func() node.Names
	latest atomic.Pointer[diagnosis] // nil until the first

	stop    context.CancelFunc
	stopped sync.WaitGroup
}

// start diagnoses the target until close, and calls changed when it leads elsewhere,
// and left when it no longer leads to an address that it did.
func (t *target) start(changed, left func()) {
	var ctx context.Context
	ctx, t.stop = context.WithCancel(context.Background())
	t.stopped.Go(func() {
		var inUse []netip.Addr
		for {
			d := t.diagnose(ctx, t.names())
			if ctx.Err() != nil {
				return
			}
			before := t.latest.Swap(&d)
			if before == nil || before.key() != d.key() {
				changed()
			}
			var gone bool
			inUse, gone = t.follow(inUse, d)
			if gone {
				left()
			}
			select {
			case <-ctx.Done():
			case <-time.After(refreshInterval):
			}
		}
	})
}

func (t *target) close() {
	t.stop()
	t.stopped.Wait()
}

// key stands for all in a diagnosis that can change what a probe finds.
func (d *diagnosis) key() string {
	return fmt.Sprint(d.verdict, d.resolved, d.route.Prefix, d.route.Peer)
}

func (t *target) socket() socket {
	if t.target.UDP {
		return socket{network: "udp", address: t.target.Listen}
	}
	return socket{network: "tcp", address: t.target.Listen}
}

func (t *target) dial(ctx context.Context) (net.Conn, error) {
	d := t.diagnose(ctx, t.names())
	if d.verdict == envelope.ProbeNoRoute && !t.target.UDP && t.tailnet.RouterAway(d.resolved) {
		t.awaitRoute(ctx, d.resolved)
	}
	if d.verdict == envelope.ProbeNoRoute && ctx.Err() == nil {
		d = t.diagnose(ctx, t.names()) // The router may be back, if only since the first look.
	}
	if d.err != nil {
		return nil, d.err
	}
	return t.connect(ctx, d.addresses)
}

// awaitRoute returns when there is a way to addr, or ctx ends.
func (t *target) awaitRoute(ctx context.Context, addr netip.Addr) {
	for {
		if _, routed := t.tailnet.Route(addr); routed {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(routePoll):
		}
	}
}

// connect tries addresses in turn, and returns the first error if all fail.
func (t *target) connect(ctx context.Context, addresses []netip.Addr) (net.Conn, error) {
	var first error
	for i, addr := range addresses {
		attempt := ctx
		cancel := func() {}
		if i < len(addresses)-1 {
			attempt, cancel = context.WithTimeout(ctx, failoverAfter)
		}
		to := netip.AddrPortFrom(addr, t.target.Port)
		conn, err := t.tailnet.Dial(attempt, t.socket().network, to)
		if err != nil && attempt.Err() != nil {
			err = fmt.Errorf("%s does not answer: it is down, or the policy does not grant the port", to)
		}
		cancel()
		if err == nil {
			return conn, nil
		}
		if first == nil {
			first = err
		}
	}
	return nil, first
}

// probe returns what the prober should check, or false before the first diagnosis.
func (t *target) probe() (probe.Target, bool) {
	d := t.latest.Load()
	if d == nil {
		return probe.Target{}, false
	}
	p := probe.Target{Name: t.target.Name, Key: fmt.Sprint(t.target, d.key())}
	// No datagram is one that every server answers.
	if !t.target.UDP {
		p.Check = t.check
	}
	return p, true
}

func (t *target) check(ctx context.Context) (envelope.Probe, error) {
	d := t.diagnose(ctx, t.names())
	if d.err != nil {
		return d.verdict, d.err
	}
	t.tailnet.Greet(ctx, d.resolved)
	conn, err := t.connect(ctx, d.addresses)
	if err != nil {
		return envelope.ProbeUnreachable, err
	}
	conn.Close()
	return envelope.ProbeReachable, nil
}

// status adds the diagnosis, which needs no probe, to the prober's finding.
func (t *target) status(probed envelope.TargetStatus) envelope.TargetStatus {
	if d := t.latest.Load(); d != nil {
		probed.Resolved = d.resolved
		probed.Route = d.route.Prefix
		if d.err != nil {
			probed.Probe = d.verdict
			probed.Message = d.err.Error()
		}
	}
	return probed
}
