package node

import (
	"context"
	"slices"
	"time"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
)

const (
	flushPoll = 15 * time.Millisecond
	// silentRTO is the retransmission timeout that is reached after about as
	// long without an acknowledgement. It outlasts one WireGuard handshake retry.
	silentRTO = 6 * time.Second
)

// Flush waits until peers have acknowledged all that was written to closed
// connections, or ctx ends. No kernel goes on sending once the node is closed.
// It does not wait long for a peer that has gone silent.
func (n *Node) Flush(ctx context.Context) {
	for slices.ContainsFunc(n.unfinished(), isHeard) {
		if !pause(ctx) {
			return
		}
	}
}

// ResetAll resets the connections that are not over, and waits as AwaitSent does.
func (n *Node) ResetAll(ctx context.Context) {
	for _, endpoint := range n.unfinished() {
		endpoint.Abort()
	}
	n.AwaitSent(ctx)
}

// AwaitSent waits until no packet is on its way out, or ctx ends. It is for resets, which
// are never sent again.
func (n *Node) AwaitSent(ctx context.Context) {
	// Twice in a row, since a packet is in neither place while it goes from one to the other.
	for quiet := 0; quiet < 2 && pause(ctx); quiet++ {
		if n.queuedForWireGuard() > 0 || n.outbound.sending() {
			quiet = -1
		}
	}
}

// pause is false if ctx ended first.
func pause(ctx context.Context) bool {
	select {
	case <-time.After(flushPoll):
		return true
	case <-ctx.Done():
		return false
	}
}

// unfinished returns the connections whose peer has not acknowledged their end.
func (n *Node) unfinished() (endpoints []*tcp.Endpoint) {
	for _, registered := range n.stack.RegisteredEndpoints() {
		endpoint, ok := registered.(*tcp.Endpoint)
		if !ok {
			continue
		}
		switch endpoint.EndpointState() {
		// A closed connection leaves the first two only once its FIN is sent.
		case tcp.StateEstablished, tcp.StateCloseWait, tcp.StateFinWait1, tcp.StateClosing, tcp.StateLastAck:
			endpoints = append(endpoints, endpoint)
		}
	}
	return endpoints
}

func isHeard(endpoint *tcp.Endpoint) bool {
	var info tcpip.TCPInfoOption
	return endpoint.GetSockOpt(&info) == nil && (info.CcState != tcpip.RTORecovery || info.RTO < silentRTO)
}
