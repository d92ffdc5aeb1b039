package node

import (
	"sync/atomic"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/tailmoor/tailmoor/proxy"
)

// sizeUDPBuffers has to be done for the stack. A flow's first datagrams come before its handler runs.
func (n *Node) sizeUDPBuffers() {
	size := tcpip.ReceiveBufferSizeOption{Min: stack.MinBufferSize, Default: proxy.MaxBurst, Max: proxy.MaxBurst}
	_ = n.stack.SetOption(size) // The three are in order.
}

// udpConn is one UDP flow with a peer.
type udpConn struct {
	*gonet.UDPConn
	endpoint tcpip.Endpoint
	events   *waiter.Queue
	closed   atomic.Bool
}

func newUDPConn(c *gonet.UDPConn) *udpConn {
	return &udpConn{UDPConn: c, endpoint: *private.udpEndpoint.of(c), events: *private.udpEvents.of(c)}
}

// AwaitDatagram returns when Read would not wait. It ignores deadlines. A
// udpproxy.Forwarder calls it, so that a silent flow holds no buffer.
func (c *udpConn) AwaitDatagram() {
	const wanted = waiter.ReadableEvents | waiter.EventErr | waiter.EventHUp
	if c.endpoint.Readiness(wanted) != 0 {
		return
	}
	entry, woken := waiter.NewChannelEntry(wanted)
	c.events.EventRegister(&entry)
	defer c.events.EventUnregister(&entry)
	if c.endpoint.Readiness(wanted) == 0 {
		<-woken
	}
}

// Dropped counts the datagrams that came while the receive buffer was full.
func (c *udpConn) Dropped() int64 {
	return int64(c.endpoint.Stats().(*tcpip.TransportEndpointStats).ReceiveErrors.ReceiveBufferOverflow.Value())
}

func (c *udpConn) Close() error {
	c.closed.Store(true)
	return c.UDPConn.Close()
}

func (c *udpConn) over() bool { return c.closed.Load() }

func (c *udpConn) revoke() { c.Close() }
