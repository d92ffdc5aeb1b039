package router

import (
	"context"
	"net"
	"net/netip"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy"
	"github.com/tailmoor/tailmoor/proxy/udpproxy"
)

// maxUDPFlows bounds the sockets and buffers of routed UDP.
const maxUDPFlows = 1024

func newRelay(opts udpproxy.Options, m *meters) *udpproxy.Forwarder {
	observe := opts.Observe
	opts.MaxFlows = maxUDPFlows
	opts.Observe = func(record udpproxy.FlowRecord) {
		if record.Evicted {
			m.evicted.Inc()
		}
		observe(record)
	}
	return udpproxy.NewForwarder(proxy.Destination{}, opts)
}

func (r *forwarder) udpFlow(src, dst netip.AddrPort) func(net.Conn) {
	f, route := r.admit(r.udp, src, dst)
	if f == nil {
		return nil
	}
	return func(peer net.Conn) {
		defer r.udp.finish(f)
		r.audit(f, src, envelope.ProtocolUDP)
		r.relay.Relay(
			f.ctx,
			peer,
			proxy.Destination{Target: route.String(), To: dst, Dial: func(ctx context.Context) (net.Conn, error) {
				return r.dial(ctx, "udp", dst.String())
			}},
		)
	}
}
