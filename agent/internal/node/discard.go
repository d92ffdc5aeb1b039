package node

import (
	"sync"
	"time"

	"gvisor.dev/gvisor/pkg/tcpip/stack"
)

// discardOutbound empties the queues of packets for WireGuard until stop is
// called. A sender that waits for room there holds its connection's lock, which
// closing the stack needs.
func (n *Node) discardOutbound() (stop func()) {
	n.link.Discard()
	// The one interface has no name.
	link := n.stack.GetLinkEndpointByName("").(interface{ Read() *stack.PacketBuffer })
	done := make(chan struct{})
	var wg sync.WaitGroup
	wg.Go(func() {
		for {
			for packet := link.Read(); packet != nil; packet = link.Read() {
				packet.DecRef()
			}
			select {
			case <-done:
				return
			case <-time.After(time.Millisecond):
			}
		}
	})
	return func() {
		close(done)
		wg.Wait()
	}
}

// queuedForWireGuard counts the packets in those queues.
func (n *Node) queuedForWireGuard() int {
	return n.link.Queued() + n.stack.GetLinkEndpointByName("").(interface{ NumQueued() int }).NumQueued()
}
