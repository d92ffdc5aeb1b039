package link

import (
	"time"

	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
)

const (
	// ackTick is half of the longest that an acknowledgement is held. Linux holds one for 40 ms.
	ackTick = 2 * time.Millisecond
	// shortRequest is below two full segments, which have to be acknowledged at once (RFC 9293).
	shortRequest = 2 << 10
	// plainHeaderSize has room for a timestamp, and none for a selective acknowledgement.
	plainHeaderSize = header.TCPMinimumSize + 12
	// longestPause is the most acknowledgements that go at once after one was held in vain.
	longestPause = 1 << 10
)

// Flow has a link delay the acknowledgements of the TCP endpoint whose owner it is made. gVisor
// acknowledges every request at once, which doubles the packets of a short exchange.
//
// Only a connection on which the two sides take turns is delayed. If the answer does not come in
// time, perhaps because the peer waits to send the rest, it is tried less and less often.
type Flow struct {
	// lastBatch belongs to Read, and the rest is guarded by the link's lock.
	lastBatch uint64

	acknowledged uint32
	// answered is set if the last packet had data.
	answered bool
	held     *stack.PacketBuffer
	// old is set once held has seen a tick.
	old bool
	// pause is how many chances were let pass after the last failure, and skip how many are still to be.
	pause, skip int
}

// KUID implements [tcpip.PacketOwner], which only gVisor's firewall calls.
func (*Flow) KUID() uint32 { return 0 }

// KGID is as KUID.
func (*Flow) KGID() uint32 { return 0 }

// holdsBack sees each packet of a flow, and reports whether it has taken it. l.mu is held.
func (l *Link) holdsBack(f *Flow, pkt *stack.PacketBuffer) bool {
	tcp := header.TCP(pkt.TransportHeader().Slice())
	if len(tcp) < header.TCPMinimumSize {
		return false // It is a fragment.
	}
	received := tcp.AckNumber() - f.acknowledged
	ourTurn := f.answered
	f.acknowledged = tcp.AckNumber()
	f.answered = pkt.Data().Size() > 0
	switch {
	case f.held != nil && f.answered:
		l.takeAck(f).DecRef()
		f.pause = 0
	case f.held != nil:
		l.queue = append(l.queue, l.takeAck(f))
	case f.answered, !ourTurn, received == 0, received >= shortRequest:
	case tcp.Flags() != header.TCPFlagAck, len(tcp) > plainHeaderSize:
	case f.skip > 0:
		f.skip--
	default:
		f.held = pkt
		f.old = false
		l.holding[f] = struct{}{}
		if len(l.holding) == 1 {
			l.tick.Reset(ackTick)
		}
		return true
	}
	return false
}

// takeAck returns what f holds. l.mu is held.
func (l *Link) takeAck(f *Flow) *stack.PacketBuffer {
	ack := f.held
	f.held = nil
	delete(l.holding, f)
	if len(l.holding) == 0 {
		l.tick.Stop()
	}
	return ack
}

func (l *Link) releaseOldAcks() {
	l.mu.Lock()
	defer l.unlockAndWake()
	for f := range l.holding {
		if f.old {
			l.queue = append(l.queue, l.takeAck(f))
			f.pause = min(4*f.pause+1, longestPause)
			f.skip = f.pause
		}
		f.old = true
	}
	if len(l.holding) > 0 {
		l.tick.Reset(ackTick)
	}
}
