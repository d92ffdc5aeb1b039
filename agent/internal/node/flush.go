package node

import (
	"context"
	"slices"
	"time"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
)

const (
	flushPoll = 25 * time.Millisecond
	// silentRTO is the retransmission timeout that is reached after about as
	// long without an acknowledgement. It outlasts one WireGuard handshake retry.
	silentRTO = 6 * time.Second
)

// Flush waits until peers have acknowledged all that was written to closed
// connections, or ctx ends. No kernel goes on sending once the node is closed.
// It does not wait long for a peer that has gone silent.
func (n *Node) Flush(ctx context.Context) {
	for pending := true; pending; {
		pending = slices.ContainsFunc(n.stack.RegisteredEndpoints(), isSending)
		// The last wait lets resets and acknowledgements get through WireGuard.
		select {
		case <-time.After(flushPoll):
		case <-ctx.Done():
			return
		}
	}
}

func isSending(e stack.TransportEndpoint) bool {
	endpoint, ok := e.(*tcp.Endpoint)
	if !ok {
		return false
	}
	switch endpoint.EndpointState() {
	// A closed connection leaves the first two only once its FIN is sent.
	case tcp.StateEstablished, tcp.StateCloseWait, tcp.StateFinWait1, tcp.StateClosing, tcp.StateLastAck:
		var info tcpip.TCPInfoOption
		return endpoint.GetSockOpt(&info) == nil && (info.CcState != tcpip.RTORecovery || info.RTO < silentRTO)
	default:
		return false
	}
}
