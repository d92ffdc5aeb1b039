package gateway

import (
	"context"
	"net"
	"net/netip"

	"github.com/tailmoor/tailmoor/proxy"
)

// maxUDPFlows bounds the sockets and buffers of routed UDP.
const maxUDPFlows = 1024

func newRelay(opts proxy.UDPOptions, m *meters) *proxy.UDPForwarder {
	observe := opts.Observe
	opts.MaxFlows = maxUDPFlows
	opts.Observe = func(record proxy.FlowRecord) {
		if record.Evicted {
			m.evicted.Inc()
		}
		observe(record)
	}
	return proxy.NewUDPForwarder(proxy.Destination{}, opts)
}

func (r *router) udpFlow(src, dst netip.AddrPort) func(net.Conn) {
	f, route := r.admit(r.udp, src, dst)
	if f == nil {
		return nil
	}
	return func(peer net.Conn) {
		defer r.udp.finish(f)
		r.relay.Relay(f.ctx, peer, proxy.Destination{Target: route.String(), Dial: func(ctx context.Context) (net.Conn, error) {
			return r.dial(ctx, "udp", dst.String())
		}})
	}
}
