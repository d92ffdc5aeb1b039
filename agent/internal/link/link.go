package link

import (
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/tailscale/wireguard-go/tun"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"tailscale.com/net/packet"
)

const (
	// A writer waits while the queue has so many datagrams, or for TCP so many packets. Windows bound TCP's
	// data, and a segment takes far less memory than a goroutine that waits, so each connection has room for one.
	mostDatagrams, mostPackets = 512, 16384
	// Beyond backlog, a writer lets WireGuard run after every so many packets. One that closes thousands
	// of connections would otherwise fill the queue, and each of them would then retransmit into it.
	backlog, yieldInterval = 512, 32
	// maxPacketSize is what the length in an IP header can say.
	maxPacketSize = 1<<16 - 1
)

// wakeUp is too short to be a packet. It ends a Read that waits in the Device.
var wakeUp = []byte{0}

// Device is tsnet's own link. It filters what comes in, and has packets of its own to send.
type Device interface {
	tun.Device
	// InjectOutbound has a Read return the packet. It may wait for an earlier one to be read.
	InjectOutbound(packet []byte) error
}

// Hooks are called by one goroutine, WireGuard's reader.
type Hooks struct {
	// AwaitRoom waits until WireGuard should be given more, and returns how many packets.
	AwaitRoom func() int
	// Inspect sees each packet from the stack, or its first segment. It may edit it in place.
	Inspect func(*packet.Parsed)
}

// Link is WireGuard's [tun.Device], and the stack's [stack.QueueingDiscipline] by way of WritePacket.
type Link struct {
	Device
	hooks Hooks

	// These belong to Read.
	batches uint64
	taken   []*stack.PacketBuffer
	// places, bufs and sizes have an entry for each segment of taken.
	places, sizes []int
	bufs          [][]byte
	whole         []byte
	parsed        packet.Parsed

	mu    sync.Mutex
	queue []*stack.PacketBuffer
	// datagrams counts the packets in queue that are not TCP's.
	datagrams int
	// shrunk is signalled when the queue has room again.
	shrunk sync.Cond
	// woken is set from when a wakeUp is due until Read has emptied the queue.
	woken      bool
	discarding bool
	// holding has the flows with an acknowledgement in hand. While there are any, tick runs.
	holding map[*Flow]struct{}
	tick    *time.Timer
}

// New returns a link in front of device.
func New(device Device, hooks Hooks) *Link {
	l := &Link{Device: device, hooks: hooks, whole: make([]byte, maxPacketSize), holding: map[*Flow]struct{}{}}
	l.shrunk.L = &l.mu
	l.tick = time.AfterFunc(time.Hour, l.releaseOldAcks)
	l.tick.Stop()
	return l
}

// WritePacket queues a packet from the stack, and waits if the queue is full.
func (l *Link) WritePacket(pkt *stack.PacketBuffer) tcpip.Error {
	queued, err := l.enqueue(pkt)
	if queued > backlog && queued%yieldInterval == 0 {
		runtime.Gosched()
	}
	return err
}

func (l *Link) enqueue(pkt *stack.PacketBuffer) (queued int, err tcpip.Error) {
	l.mu.Lock()
	defer l.unlockAndWake()
	for l.isFullFor(pkt) {
		l.shrunk.Wait()
	}
	if l.discarding {
		return 0, &tcpip.ErrClosedForSend{}
	}
	if isDatagram(pkt) {
		l.datagrams++
	}
	pkt.IncRef()
	if flow, ok := pkt.Owner.(*Flow); !ok || !l.holdsBack(flow, pkt) {
		l.queue = append(l.queue, pkt)
	}
	return len(l.queue), nil
}

func isDatagram(pkt *stack.PacketBuffer) bool {
	return pkt.TransportProtocolNumber != header.TCPProtocolNumber
}

func (l *Link) isFullFor(pkt *stack.PacketBuffer) bool {
	if isDatagram(pkt) {
		return l.datagrams >= mostDatagrams
	}
	return len(l.queue) >= mostPackets
}

func (l *Link) unlockAndWake() {
	wake := len(l.queue) > 0 && !l.woken
	l.woken = l.woken || wake
	l.mu.Unlock()
	if wake {
		l.wake()
	}
}

func (l *Link) wake() { _ = l.InjectOutbound(wakeUp) } // It fails only for a packet that is too big.

// Queued counts the packets that have yet to go to WireGuard.
func (l *Link) Queued() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.queue) + len(l.holding)
}

// Discard drops what is queued and all that comes later, so that no writer waits any more.
func (l *Link) Discard() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.discarding = true
	for flow := range l.holding {
		l.takeAck(flow).DecRef()
	}
	for _, pkt := range l.queue {
		pkt.DecRef()
	}
	l.queue = nil
	l.datagrams = 0
	l.shrunk.Broadcast()
}

// Read gives WireGuard its next batch.
func (l *Link) Read(bufs [][]byte, sizes []int, offset int) (int, error) {
	n, err := l.Device.Read(bufs, sizes, offset)
	room := l.hooks.AwaitRoom()
	if err != nil || n != 1 || sizes[0] != len(wakeUp) {
		return n, err
	}
	if l.Queued() < len(bufs) {
		// Goroutines that are ready to run may be about to send too. Without any, this returns at once.
		runtime.Gosched()
	}
	return l.fill(l.take(room, len(bufs)), bufs, sizes, offset), nil
}

// fill releases packets once their segments are in bufs. A place that one has failed to fill has the size 0.
func (l *Link) fill(packets []*stack.PacketBuffer, bufs [][]byte, sizes []int, offset int) int {
	l.places = l.arrange(packets, len(bufs), l.places[:0])
	l.bufs = l.bufs[:0]
	l.sizes = l.sizes[:0]
	for _, place := range l.places {
		l.bufs = append(l.bufs, bufs[place])
		l.sizes = append(l.sizes, 0)
	}
	next := 0
	for _, pkt := range packets {
		l.split(pkt, l.bufs[next:], l.sizes[next:], offset)
		next += countSegments(pkt)
		pkt.DecRef()
	}
	for i, place := range l.places {
		sizes[place] = l.sizes[i]
	}
	clear(packets)
	clear(l.bufs)
	return len(l.places)
}

// take removes packets from the queue until they make wanted segments, or the next would make more than most.
func (l *Link) take(wanted, most int) []*stack.PacketBuffer {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.taken = l.taken[:0]
	segments := 0
	for _, pkt := range l.queue {
		next := segments + countSegments(pkt)
		if segments > 0 && (segments >= wanted || next > most) {
			break
		}
		segments = next
		if isDatagram(pkt) {
			l.datagrams--
		}
		l.taken = append(l.taken, pkt)
	}
	l.queue = slices.Delete(l.queue, 0, len(l.taken))
	l.shrunk.Broadcast()
	l.woken = len(l.queue) > 0
	if l.woken {
		go l.wake() // It waits its turn behind the device's own packets, which only this goroutine reads.
	}
	return l.taken
}

// split writes a packet as segments that fit the path.
func (l *Link) split(pkt *stack.PacketBuffer, bufs [][]byte, sizes []int, offset int) {
	whole := l.whole[:0]
	views, skip := pkt.AsViewList()
	for view := views.Front(); view != nil; view = view.Next() {
		skipped := min(skip, view.Size())
		skip -= skipped
		whole = append(whole, view.AsSlice()[skipped:]...)
	}
	// As on any link, what cannot be sent is lost.
	n, _ := tun.GSOSplit(whole, offloadOf(pkt), bufs, sizes, offset)
	if n > 0 {
		l.parsed.Decode(bufs[0][offset : offset+sizes[0]])
		l.hooks.Inspect(&l.parsed)
	}
}

// offloadOf returns what the stack has left for the link to do.
func offloadOf(pkt *stack.PacketBuffer) tun.GSOOptions {
	gso := pkt.GSOOptions
	if gso.Type == stack.GSONone {
		return tun.GSOOptions{}
	}
	options := tun.GSOOptions{
		GSOType: tun.GSOTCPv4, GSOSize: gso.MSS, HdrLen: gso.L3HdrLen + uint16(len(pkt.TransportHeader().Slice())),
		NeedsCsum: gso.NeedsCsum, CsumStart: gso.L3HdrLen, CsumOffset: gso.CsumOffset,
	}
	if pkt.NetworkProtocolNumber == header.IPv6ProtocolNumber {
		options.GSOType = tun.GSOTCPv6
	}
	if countSegments(pkt) == 1 {
		options.GSOType = tun.GSONone
	}
	return options
}
