package router

import (
	"context"
	"net"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy"
	"github.com/tailmoor/tailmoor/proxy/access"
	"github.com/tailmoor/tailmoor/proxy/quota"
	"github.com/tailmoor/tailmoor/proxy/tcpproxy"
	"github.com/tailmoor/tailmoor/proxy/udpproxy"
)

const (
	dialTimeout = 10 * time.Second
	// handshakeTimeout frees a host's socket when the peer never completes its
	// handshake, of which netstack says nothing.
	handshakeTimeout = 30 * time.Second
)

// forwarder carries peers' TCP and UDP to hosts.
type forwarder struct {
	dial    proxy.DialFunc
	observe func(proxy.ConnRecord)
	meters  *meters
	quota   *quota.Quota
	rules   atomic.Pointer[rules]
	// trail is nil unless keepTrail was called.
	trail *access.Trail

	// udp is there to cut flows by their destination; relay bounds and expires them.
	tcp, udp *flows
	relay    *udpproxy.Forwarder
}

func newForwarder(dial proxy.DialFunc, observe func(proxy.ConnRecord), udp udpproxy.Options, m *meters) *forwarder {
	r := &forwarder{
		dial: dial, observe: observe, meters: m, quota: udp.Quota,
		tcp: newFlows(0), udp: newFlows(0), relay: newRelay(udp, m),
	}
	r.rules.Store(&rules{})
	return r
}

// setRules puts next in force. Once the flows that it forbids are over, it returns how many
// of them were TCP connections.
func (r *forwarder) setRules(next *rules) int {
	r.rules.Store(next)
	forbidden := func(dst netip.AddrPort) bool {
		_, ok := next.route(dst)
		return !ok
	}
	r.udp.cut(forbidden)
	return r.tcp.cut(forbidden)
}

func (r *forwarder) close() {
	r.tcp.close()
	r.udp.close()
	r.relay.Shutdown()
}

// admit returns a new flow of table and its route, or nil if it is not allowed.
func (r *forwarder) admit(table *flows, src, dst netip.AddrPort) (*flow, netip.Prefix) {
	for {
		current := r.rules.Load()
		route, ok := current.route(dst)
		if !ok {
			r.meters.refused.Inc()
			return nil, route
		}
		f := table.add(src.Addr(), dst)
		// Rules that came in between did not see this flow to cut it.
		if f == nil || r.rules.Load() == current {
			return f, route
		}
		table.finish(f)
	}
}

// tcpFlow dials before the peer's handshake, so that a closed port is refused
// and not accepted and then reset.
func (r *forwarder) tcpFlow(src, dst netip.AddrPort) func(net.Conn) {
	f, route := r.admit(r.tcp, src, dst)
	if f == nil {
		return nil
	}
	reservation, err := r.quota.Admit(src.Addr(), f.cancel)
	if err != nil {
		r.tcp.finish(f)
		return nil
	}
	r.audit(f, src, envelope.ProtocolTCP)
	record := proxy.ConnRecord{Target: route.String(), Peer: src.String(), To: dst}
	finish := func() {
		record.Duration = time.Since(f.started)
		reservation.Release()
		r.observe(record)
		r.tcp.finish(f)
	}
	ctx, cancel := context.WithTimeout(f.ctx, dialTimeout)
	defer cancel()
	host, err := r.dial(ctx, "tcp", dst.String())
	if err != nil {
		record.Err = err
		finish()
		return nil
	}
	record.Connected = true
	arrived := make(chan net.Conn)
	go func() {
		defer finish()
		defer host.Close()
		select {
		case peer := <-arrived:
			record.BytesIn, record.BytesOut, record.Err = tcpproxy.Splice(f.ctx, peer, host)
		case <-f.ctx.Done():
			record.Err = f.ctx.Err()
		case <-time.After(handshakeTimeout):
			record.Err = context.DeadlineExceeded
		}
	}()
	return func(peer net.Conn) {
		select {
		case arrived <- peer:
		case <-f.ctx.Done():
			reset(peer)
		}
	}
}

func reset(peer net.Conn) {
	if peer, ok := peer.(proxy.Resetter); ok {
		_ = peer.Reset() // Nobody is left to tell.
	}
	peer.Close()
}
