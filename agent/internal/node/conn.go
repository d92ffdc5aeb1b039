package node

import (
	"cmp"
	"context"
	"net"
	"sync/atomic"
	"time"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/waiter"
)

// Conn is a TCP connection with a peer. Its reads and writes fail about two
// minutes after the peer vanishes.
type Conn struct {
	*gonet.TCPConn
	endpoint tcpip.Endpoint
	events   *waiter.Queue
	remote   net.Addr

	sending, receiving window

	// revoked is set before the reset, and ctx ends after it.
	revoked atomic.Bool
	ctx     context.Context
	cancel  context.CancelCauseFunc
}

func (n *Node) newConn(c *gonet.TCPConn) *Conn {
	endpoint := *private.tcpEndpoint.of(c)
	idle := tcpip.KeepaliveIdleOption(cmp.Or(keepaliveIdle(), defaultKeepaliveIdle))
	interval := tcpip.KeepaliveIntervalOption(cmp.Or(keepaliveInterval(), defaultKeepaliveInterval))
	// A TCP endpoint takes both options in any state.
	_ = endpoint.SetSockOpt(&idle)
	_ = endpoint.SetSockOpt(&interval)
	endpoint.SocketOptions().SetKeepAlive(true)
	conn := &Conn{TCPConn: c, endpoint: endpoint, remote: cmp.Or[net.Addr](c.RemoteAddr(), &net.TCPAddr{})}
	conn.events = *private.tcpEvents.of(c)
	n.timeWaits.watch(endpoint.(*tcp.Endpoint), conn.events)
	delayAcknowledgements(endpoint.(*tcp.Endpoint))
	improveLossRecovery(endpoint.(*tcp.Endpoint))
	peer := conn.remote.(*net.TCPAddr).AddrPort().Addr()
	conn.sending.open(n.budget, peer, sendBuffer{endpoint.(*tcp.Endpoint)})
	conn.receiving.open(n.budget, peer, receiveBuffer{endpoint.(*tcp.Endpoint)})
	conn.ctx, conn.cancel = context.WithCancelCause(context.Background())
	return conn
}

// RemoteAddr returns the peer's address. gVisor's is nil after a reset, which
// net/http does not survive.
func (c *Conn) RemoteAddr() net.Addr { return c.remote }

// Reset closes the connection so that the peer sees an error, not an end.
func (c *Conn) Reset() error {
	c.endpoint.Abort()
	return c.Close()
}

// Context ends, with ErrRevoked, if the node revokes the connection. That
// reaches an owner who is neither reading nor writing it.
func (c *Conn) Context() context.Context { return c.ctx }

// Read never takes a revocation for the end of the stream. gVisor reports a
// reset only once, and an EOF from then on.
func (c *Conn) Read(p []byte) (int, error) {
	n, err := c.TCPConn.Read(p)
	if err != nil && c.revoked.Load() {
		err = ErrRevoked
	}
	c.receiving.use(n)
	return n, err
}

// AwaitRead waits until a Read is unlikely to. It knows no deadline.
func (c *Conn) AwaitRead() {
	if c.endpoint.Readiness(waiter.ReadableEvents) != 0 {
		return
	}
	entry, changed := waiter.NewChannelEntry(waiter.ReadableEvents)
	c.events.EventRegister(&entry)
	defer c.events.EventUnregister(&entry)
	if c.endpoint.Readiness(waiter.ReadableEvents) == 0 {
		<-changed
	}
}

// WhenReadable is AwaitRead without a goroutine that waits. It runs read on a new one.
func (c *Conn) WhenReadable(read func()) {
	var started atomic.Bool
	var entry waiter.Entry
	start := func(waiter.EventMask) {
		if !started.Swap(true) {
			go func() {
				c.events.EventUnregister(&entry)
				read()
			}()
		}
	}
	entry = waiter.NewFunctionEntry(waiter.ReadableEvents, start)
	c.events.EventRegister(&entry)
	if ready := c.endpoint.Readiness(waiter.ReadableEvents); ready != 0 {
		start(ready)
	}
}

func (c *Conn) Write(p []byte) (int, error) {
	c.sending.use(len(p))
	return c.TCPConn.Write(p)
}

// Close lets what was written go on to the peer.
func (c *Conn) Close() error {
	err := c.TCPConn.Close()
	c.sending.close()
	c.receiving.close()
	return err
}

// over is not true yet for a closed connection that still has data to send.
func (c *Conn) over() bool {
	state := tcp.EndpointState(c.endpoint.State())
	return state == tcp.StateClose || state == tcp.StateError || state == tcp.StateTimeWait
}

func (c *Conn) revoke() {
	c.revoked.Store(true)
	c.endpoint.Abort()
	c.cancel(ErrRevoked)
}

const maxRetries = 12

// boundRetransmission gives up on unacknowledged data after about two minutes,
// where gVisor takes fifteen; keepalive covers only an idle connection. A user
// timeout would also cut off a peer that is there and has paused reading.
func (n *Node) boundRetransmission() {
	longest := tcpip.TCPMaxRTOOption(15 * time.Second)
	retries := tcpip.TCPMaxRetriesOption(maxRetries)
	// Both values are in range.
	_ = n.stack.SetTransportProtocolOption(tcp.ProtocolNumber, &longest)
	_ = n.stack.SetTransportProtocolOption(tcp.ProtocolNumber, &retries)
}
