package node

import (
	"container/list"
	"net/netip"
	"sync"
	"time"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/waiter"
	"tailscale.com/net/packet"
	"tailscale.com/net/tstun"
	"tailscale.com/types/ipproto"
	"tailscale.com/wgengine/filter"
	"tailscale.com/wgengine/netstack/gro"
)

const (
	// maxTimeWaits is how many connections stay in TIME_WAIT. gVisor has no limit,
	// and keeps each whole for a minute, at about 5 KiB.
	maxTimeWaits = 1024
	// reopenPatience is the longest that a SYN holds up the packets behind it.
	reopenPatience = 100 * time.Millisecond
)

// reopenTimeWaits lets a peer use a port again at once. gVisor gives up a connection
// in TIME_WAIT for a new SYN only if it has a listening endpoint, and tsnet has none.
//
// Any SYN will do. WireGuard delivers no packet twice, and a late one would only
// begin a handshake that the peer resets.
func (n *Node) reopenTimeWaits() {
	tun := n.sys.Tun.Get()
	next := tun.PostFilterPacketInboundFromWireGuard
	tun.PostFilterPacketInboundFromWireGuard = func(
		p *packet.Parsed, w *tstun.Wrapper, g *gro.GRO,
	) (filter.Response, *gro.GRO) {
		if p.IPProto == ipproto.TCP && p.IsTCPSyn() {
			if old := findTCP(n.stack, p.Dst, p.Src); old != nil {
				endTimeWait(old)
			}
		}
		return next(p, w, g)
	}
}

// findTCP returns the endpoint of a connection, or nil.
func findTCP(s *stack.Stack, local, remote netip.AddrPort) *tcp.Endpoint {
	network := header.IPv6ProtocolNumber
	if local.Addr().Is4() {
		network = header.IPv4ProtocolNumber
	}
	id := stack.TransportEndpointID{
		LocalAddress:  tcpip.AddrFromSlice(local.Addr().AsSlice()),
		LocalPort:     local.Port(),
		RemoteAddress: tcpip.AddrFromSlice(remote.Addr().AsSlice()),
		RemotePort:    remote.Port(),
	}
	endpoint, _ := s.FindTransportEndpoint(network, tcp.ProtocolNumber, id, onlyNIC).(*tcp.Endpoint)
	return endpoint
}

// endTimeWait ends e if it is in TIME_WAIT, and waits for that. It lets the timer
// expire, because Abort would send a reset and drop what has not been read yet.
func endTimeWait(e *tcp.Endpoint) {
	// gVisor acknowledges the peer's FIN before it changes the state, under the lock.
	switch e.EndpointState() {
	case tcp.StateFinWait1, tcp.StateFinWait2, tcp.StateClosing, tcp.StateTimeWait:
	default:
		return
	}
	events := *private.endpointEvents.of(e)
	entry, ended := waiter.NewChannelEntry(waiter.EventHUp)
	e.LockUser()
	timer := *private.timeWaitTimer.of(e)
	if e.EndpointState() != tcp.StateTimeWait || timer == nil {
		e.UnlockUser()
		return
	}
	events.EventRegister(&entry)
	defer events.EventUnregister(&entry)
	timer.Reset(0)
	e.UnlockUser()
	select {
	case <-ended:
	case <-time.After(reopenPatience):
	}
}

// timeWaits holds the connections in TIME_WAIT, and ends the oldest when there are
// too many. All that one can still do is acknowledge a FIN that comes again.
type timeWaits struct {
	mu          sync.Mutex
	oldestFirst list.List
}

// watch counts e for as long as it is in TIME_WAIT. gVisor reports a hang-up at both
// ends of that time.
func (t *timeWaits) watch(e *tcp.Endpoint, events *waiter.Queue) {
	var place *list.Element
	entry := waiter.NewFunctionEntry(waiter.EventHUp, func(waiter.EventMask) {
		t.mu.Lock()
		defer t.mu.Unlock()
		switch waiting := e.EndpointState() == tcp.StateTimeWait; {
		case waiting && place == nil:
			place = t.oldestFirst.PushBack(e)
		case !waiting && place != nil:
			t.oldestFirst.Remove(place) // It may be gone already.
		}
		if t.oldestFirst.Len() > maxTimeWaits {
			// The caller may hold e's lock, so it must not wait for another endpoint's.
			go endTimeWait(t.oldestFirst.Remove(t.oldestFirst.Front()).(*tcp.Endpoint))
		}
	})
	events.EventRegister(&entry)
}
