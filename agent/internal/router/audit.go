package router

import (
	"net/netip"
	"time"

	"github.com/tailmoor/tailmoor/agent/internal/role"
	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy/access"
)

// routed stands for all of a router's routes in the audit trail. Only the policy decides who uses them.
var routed = access.RuleOf(&envelope.Route{ID: "routed"})

// keepTrail has the forwarder log who uses which host and port, until stop returns.
func (r *forwarder) keepTrail(env role.Env) (stop func()) {
	r.trail = access.NewTrail(env.Logger, env.Node.Identify, func(a access.Attempt, _ time.Time) error {
		host, port := a.Rule.Place()
		dst := netip.AddrPortFrom(netip.MustParseAddr(host), port)
		if _, ok := r.rules.Load().route(dst); !ok {
			return access.ErrRouteGone
		}
		if !env.Node.ReachesHost(a.Address, dst, a.Protocol == envelope.ProtocolUDP) {
			return access.ErrPolicyClosed
		}
		return nil
	})
	return r.trail.Keep(access.ReviewInterval, func() {
		for _, f := range append(r.tcp.table.All(), r.udp.table.All()...) {
			f.visit.Load().Touch()
		}
	})
}

// audit notes a new flow.
func (r *forwarder) audit(f *flow, src netip.AddrPort, protocol envelope.Protocol) {
	rule := routed.On(f.dst.Port(), f.dst.Addr().String())
	f.visit.Store(r.trail.Admitted(access.Attempt{Rule: rule, Address: src.Addr(), Protocol: protocol}))
}
