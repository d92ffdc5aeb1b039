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

func (b sendBuffer) resize(window int64) {
	// This ends gVisor's own tuning. Without the lock, the handling of an
	// acknowledgement could put the old size back.
	b.OnSetSendBufferSize(window)
	b.LockUser()
	b.SocketOptions().SetSendBufferSize(window, false)
	b.UnlockUser()
	b.WakeupWriters()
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

func (b receiveBuffer) resize(window int64) {
	b.SocketOptions().SetReceiveBufferSize(receiveCost*window, true)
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
