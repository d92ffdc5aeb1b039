package node

import (
	"sync/atomic"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"gvisor.dev/gvisor/pkg/waiter"
)

// udpConn is one UDP flow with a peer.
type udpConn struct {
	*gonet.UDPConn
	endpoint tcpip.Endpoint
	events   *waiter.Queue
	closed   atomic.Bool
}

func newUDPConn(c *gonet.UDPConn) *udpConn {
	return &udpConn{UDPConn: c, endpoint: *unexported[tcpip.Endpoint](c, "ep"), events: *unexported[*waiter.Queue](c, "wq")}
}

// AwaitDatagram returns when Read would not wait. It ignores deadlines. A
// proxy.UDPForwarder calls it, so that a silent flow holds no buffer.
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

func (c *udpConn) Close() error {
	c.closed.Store(true)
	return c.UDPConn.Close()
}

func (c *udpConn) over() bool { return c.closed.Load() }

func (c *udpConn) revoke() { c.Close() }
