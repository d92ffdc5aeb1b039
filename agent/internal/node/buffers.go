package node

import (
	"context"
	"math"
	"sync"
	"time"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"

	"github.com/tailmoor/tailmoor/agent/internal/memory"
)

// receiveCost is gVisor's: it offers half of a receive buffer as the window,
// and keeps the rest for what each packet takes beside its data.
const receiveCost = 2

// sizeBuffers sets what connections start with. The largest size decides the
// window scale, which is fixed in the handshake.
func (n *Node) sizeBuffers() {
	receive := tcpip.TCPReceiveBufferSizeRangeOption{
		Min:     tcp.MinBufferSize,
		Default: receiveCost * baseWindow,
		Max:     receiveCost * int(n.budget.window),
	}
	// The three are in order.
	_ = n.stack.SetTransportProtocolOption(tcp.ProtocolNumber, &receive)
}

// review keeps up with the memory limit, the use of windows and new sockets, until ctx ends.
func (n *Node) review(ctx context.Context) {
	tick := time.NewTicker(reviewInterval)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
			n.followLimit(memory.Limit())
			n.budget.review()
			n.adoptSockets()
		}
	}
}

// followLimit divides a memory limit anew, if it has changed.
func (n *Node) followLimit(limit int64) {
	s := sizesFor(limit, n.cfg.Window)
	if n.budget.resize(s) {
		n.sizeBuffers()
		n.outbound.setBound(s.packets)
		n.warnOfCutWindow(limit)
	}
}

func (n *Node) warnOfCutWindow(limit int64) {
	if n.budget.window < n.cfg.Window {
		n.cfg.Logger.Warn("the memory limit is too low for node.tcpWindowKiB: raise it to 8 times the window",
			"limitMiB", limit/memory.MiB, "windowKiB", n.budget.window>>10)
	}
}

// sendBuffer holds what the peer has not acknowledged.
type sendBuffer struct{ *tcp.Endpoint }

func (b sendBuffer) resize(window int64) int64 {
	// This ends gVisor's own tuning. Without the lock, the handling of an
	// acknowledgement could put the old size back.
	b.OnSetSendBufferSize(window)
	b.LockUser()
	b.SocketOptions().SetSendBufferSize(window, false)
	b.UnlockUser()
	b.WakeupWriters()
	return window
}

func (b sendBuffer) queued() int64 {
	mu := private.sendQueueMu.of(b.Endpoint).Interface().(sync.Locker)
	state := private.sendQueue.of(b.Endpoint)
	mu.Lock()
	defer mu.Unlock()
	return int64(state.SndBufUsed)
}

// useful follows the peer's window, so a slow reader takes little of the budget.
// It is twice that, because gVisor wakes a writer only when half has been drained.
func (b sendBuffer) useful() int64 {
	b.LockUser()
	defer b.UnlockUser()
	if state := b.EndpointState(); state == tcp.StateClose || state == tcp.StateError {
		return 0
	}
	sender := *private.sender.of(b.Endpoint)
	return 2 * int64(private.senderState.of(sender).SndWnd)
}

func (sendBuffer) cost() int64 { return 1 }

// receiveBuffer holds what has not been read.
type receiveBuffer struct{ *tcp.Endpoint }

// resize keeps room for all that the peer has been offered. gVisor would drop it,
// even the packet that closes a gap, and the connection could hang for good. So a
// window comes down in steps, as the offer is used up.
func (b receiveBuffer) resize(window int64) int64 {
	options := b.SocketOptions()
	size := receiveCost * window
	if now := options.GetReceiveBufferSize(); size < now {
		b.LockUser()
		size = min(now, max(size, b.committed()))
		options.SetReceiveBufferSize(size, false)
		b.UnlockUser()
	}
	// This also ends gVisor's own tuning, and tells the peer of a window that opens.
	options.SetReceiveBufferSize(size, true)
	return size / receiveCost
}

// committed is the memory of what has come and of what may. The endpoint is locked.
func (b receiveBuffer) committed() int64 {
	if state := b.EndpointState(); state == tcp.StateClose || state == tcp.StateError {
		return 0
	}
	used := int64(private.receiveMemory.of(b.Endpoint).Load())
	receiver := *private.receiver.of(b.Endpoint)
	if r := private.receiverState.of(receiver); r.RcvNxt.LessThan(r.RcvAcc) {
		// A full packet takes less than this, and a step needs it to be below receiveCost.
		used += int64(r.RcvNxt.Size(r.RcvAcc)) * 7 / 4
	}
	return used
}

func (b receiveBuffer) queued() int64 {
	size, _ := b.GetSockOptInt(tcpip.ReceiveQueueSizeOption) // It fails only for a listener.
	return int64(size)
}

func (receiveBuffer) useful() int64 { return math.MaxInt64 }

func (receiveBuffer) cost() int64 { return receiveCost }
