package node

import (
	"context"
	"sync"
	"time"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
)

// receiveCost is gVisor's: it offers half of a receive buffer as the window,
// and keeps the rest for what each packet takes beside its data.
const receiveCost = 2

// sizeBuffers sets what connections start with. The largest size decides the
// window scale, which is fixed in the handshake.
func (n *Node) sizeBuffers() {
	receive := tcpip.TCPReceiveBufferSizeRangeOption{Min: tcp.MinBufferSize, Default: receiveCost * baseWindow, Max: receiveCost * int(n.budget.window)}
	// The three are in order.
	_ = n.stack.SetTransportProtocolOption(tcp.ProtocolNumber, &receive)
}

func (n *Node) reviewWindows(ctx context.Context) {
	tick := time.NewTicker(reviewInterval)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
			n.budget.review()
		}
	}
}

// sendBuffer holds what the peer has not acknowledged.
type sendBuffer struct{ *tcp.Endpoint }

func (b sendBuffer) resize(window int64) bool {
	// This ends gVisor's own tuning. Without the lock, the handling of an
	// acknowledgement could put the old size back.
	b.OnSetSendBufferSize(window)
	b.LockUser()
	b.SocketOptions().SetSendBufferSize(window, false)
	b.UnlockUser()
	b.WakeupWriters()
	return true
}

func (b sendBuffer) queued() int64 {
	mu := reach(b.Endpoint, "sndQueueInfo", "sndQueueMu").Interface().(sync.Locker)
	state := unexported[tcp.TCPSndBufState](b.Endpoint, "sndQueueInfo", "TCPSndBufState")
	mu.Lock()
	defer mu.Unlock()
	return int64(state.SndBufUsed)
}

func (sendBuffer) cost() int64 { return 1 }

func (sendBuffer) promised() bool { return false }

// receiveBuffer holds what has not been read.
type receiveBuffer struct{ *tcp.Endpoint }

// resize refuses a size that data behind a gap would fill. gVisor would then drop
// the packet that closes the gap, each time that it is sent again.
func (b receiveBuffer) resize(window int64) bool {
	options, size := b.SocketOptions(), receiveCost*window
	if size < options.GetReceiveBufferSize() {
		b.LockUser()
		fits := b.behindGap() <= size/2
		if fits {
			options.SetReceiveBufferSize(size, false)
		}
		b.UnlockUser()
		if !fits {
			return false
		}
	}
	// This also ends gVisor's own tuning, and tells the peer of a window that opens.
	options.SetReceiveBufferSize(size, true)
	return true
}

// behindGap is the memory of what came out of order. The endpoint is locked.
func (b receiveBuffer) behindGap() int64 {
	if state := b.EndpointState(); state == tcp.StateClose || state == tcp.StateError {
		return 0
	}
	return int64(*unexported[int](b.Endpoint, "rcv", "PendingBufUsed"))
}

func (b receiveBuffer) queued() int64 {
	size, _ := b.GetSockOptInt(tcpip.ReceiveQueueSizeOption) // It fails only for a listener.
	return int64(size)
}

func (receiveBuffer) cost() int64 { return receiveCost }

func (b receiveBuffer) promised() bool {
	state := b.EndpointState()
	return state == tcp.StateEstablished || state == tcp.StateFinWait1 || state == tcp.StateFinWait2
}
