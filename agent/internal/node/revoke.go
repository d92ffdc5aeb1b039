package node

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"tailscale.com/tailcfg"
	"tailscale.com/types/ipproto"
	"tailscale.com/wgengine/filter"
)

// policyPoll is how often the policy is looked at. tsnet announces no change
// that is to the packet filter alone.
const policyPoll = 200 * time.Millisecond

// ErrRevoked is why a connection that the policy no longer admits has ended.
var ErrRevoked = errors.New("the policy no longer admits the peer")

// revocable is the node's end of a flow.
type revocable interface {
	// over is true once nothing more can pass.
	over() bool
	revoke()
}

// flow is a TCP connection or a UDP conversation that a peer began. The packet
// filter judges only its first packet, so the node has to judge it again.
type flow struct {
	proto ipproto.Proto
	src   netip.Addr
	dst   netip.AddrPort
	conn  revocable
	// owner is the node that had src as its address. It is zero for a source
	// behind a subnet router, which may move to another router.
	owner tailcfg.NodeID
	// passed is the last filter that admitted the flow.
	passed *filter.Filter
}

// source is what the netmap says of an address at one moment.
type source struct {
	// peer gets the packets for it. It is invalid if no peer in good standing does.
	peer tailcfg.NodeView
	// owner is zero unless the address is that peer's own.
	owner tailcfg.NodeID
}

func (n *Node) sourceOf(addr netip.Addr) source {
	found, ok := n.backend.PeerForIP(addr)
	if !ok || found.IsSelf || found.Route.Bits() == 0 || found.Node.Expired() || found.Node.IsJailed() {
		return source{}
	}
	s := source{peer: found.Node}
	if found.Node.Addresses().ContainsFunc(func(p netip.Prefix) bool { return p.Addr() == addr }) {
		s.owner = found.Node.ID()
	}
	return s
}

func (n *Node) filter() *filter.Filter {
	if held := n.heldFilter.Load(); held != nil {
		return held
	}
	return n.sys.Engine.Get().GetFilter()
}

// admitted needs from as well as the filter, whose wildcards outlive a peer.
func (f *flow) admitted(current *filter.Filter, from source) bool {
	if !from.peer.Valid() || from.owner != f.owner {
		return false
	}
	if f.passed != current && current.Check(f.src, f.dst.Addr(), f.dst.Port(), f.proto) != filter.Accept {
		return false
	}
	f.passed = current
	return true
}

// admit returns a new flow, or nil. That its packet got this far proves little:
// the filter lets in any datagram from a port that the node once answered.
func (n *Node) admit(proto ipproto.Proto, src, dst netip.AddrPort) *flow {
	from := n.sourceOf(src.Addr())
	f := &flow{proto: proto, src: src.Addr(), dst: dst, owner: from.owner}
	// Filter.Check poses as port 0, so an answer to that would sway it for good.
	if src.Port() == 0 || !f.admitted(n.filter(), from) {
		return nil
	}
	return f
}

// revoker holds the flows that peers have open.
type revoker struct {
	tcp, udp atomic.Uint64

	mu sync.Mutex
	// arrived are the flows that no sweep has taken over yet.
	arrived []*flow
}

// track puts f under watch. A policy that came during its handshake counts at
// once, and a later one is not the one that f has passed.
func (n *Node) track(f *flow, conn revocable) {
	f.conn = conn
	if !f.admitted(n.filter(), n.sourceOf(f.src)) {
		n.revoke([]*flow{f})
		return
	}
	n.revoker.mu.Lock()
	defer n.revoker.mu.Unlock()
	n.revoker.arrived = append(n.revoker.arrived, f)
}

// followPolicy enforces each new policy on what is open, until the node closes.
func (n *Node) followPolicy(ctx context.Context) {
	n.stopped.Go(func() {
		poll := time.NewTicker(policyPoll)
		defer poll.Stop()
		var open []*flow
		for {
			select {
			case <-ctx.Done():
				return
			case <-poll.C:
			}
			open = n.sweep(open, n.filter())
			n.forgetChangedCallers()
		}
	})
}

// sweep revokes the flows that are no longer admitted, and returns those that go on.
func (n *Node) sweep(open []*flow, current *filter.Filter) []*flow {
	n.revoker.mu.Lock()
	arrived := n.revoker.arrived
	n.revoker.arrived = nil
	n.revoker.mu.Unlock()

	sources := map[netip.Addr]source{}
	doomed := map[netip.Addr][]*flow{}
	open = slices.DeleteFunc(append(open, arrived...), func(f *flow) bool {
		if f.conn.over() {
			return true
		}
		from, known := sources[f.src]
		if !known {
			from = n.sourceOf(f.src)
			sources[f.src] = from
		}
		// A flow may have come in under a filter that is newer than current.
		if f.admitted(current, from) || f.admitted(n.filter(), n.sourceOf(f.src)) {
			return false
		}
		doomed[f.src] = append(doomed[f.src], f)
		return true
	})
	for _, flows := range doomed {
		n.revoke(flows)
	}
	return open
}

// revoke ends flows, which all have one source.
func (n *Node) revoke(flows []*flow) {
	var tcp, udp uint64
	for _, f := range flows {
		f.conn.revoke()
		if f.proto == ipproto.TCP {
			tcp++
		} else {
			udp++
		}
	}
	n.cfg.Logger.Info(
		"ended the flows of a peer that the policy no longer admits",
		"peer",
		flows[0].src,
		"tcp",
		tcp,
		"udp",
		udp,
	)
	n.revoker.tcp.Add(tcp)
	n.revoker.udp.Add(udp)
}

// Revoked counts the connections and UDP flows that a change of policy has ended.
func (n *Node) Revoked() (tcp, udp uint64) { return n.revoker.tcp.Load(), n.revoker.udp.Load() }
