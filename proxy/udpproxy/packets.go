package udpproxy

import (
	"bytes"
	"context"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"

	"github.com/tailmoor/tailmoor/proxy"
)

// What may wait for a backend that is slow or still being dialled. More is dropped.
const (
	maxQueuedDatagrams = 512
	maxQueuedInAll     = 16 << 20
)

// ServePackets takes each source of datagrams on pc as one flow, until Shutdown,
// and then returns nil. If pc fails or is closed before that, it returns the
// error. It closes pc, and the flows of pc end with it. A reply leaves from the
// address that its flow was sent to.
func (f *Forwarder) ServePackets(pc net.PacketConn) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	type pair struct {
		from string
		to   netip.Addr
	}
	var sources sync.Map // of *packetPeer, by pair
	socket := newPacketSocket(pc)
	buf := make([]byte, maxDatagram)
	return f.serve(pc.Close, func() error {
		n, from, to, err := socket.receive(buf)
		if err != nil {
			return err
		}
		key := pair{from.String(), to}
		if known, ok := sources.Load(key); ok && known.(*packetPeer).offer(buf[:n]) {
			return nil
		}
		peer := &packetPeer{
			local: pc.LocalAddr(), from: from, reply: socket.replier(from, to),
			queuedInAll: &f.queued, queue: make(chan []byte, maxQueuedDatagrams),
		}
		peer.flow = f.admit(ctx, peer, f.dest.Load())
		if peer.flow == nil {
			return nil
		}
		peer.offer(buf[:n])
		sources.Store(key, peer)
		go func() {
			defer sources.CompareAndDelete(key, peer)
			f.run(peer.flow)
		}()
		return nil
	})
}

// packetPeer is one source's share of a [net.PacketConn].
type packetPeer struct {
	local, from net.Addr
	reply       func([]byte) (int, error)
	flow        *flow

	// next is the datagram that AwaitDatagram took for Read, if hasNext.
	next    []byte
	hasNext bool

	queue       chan []byte
	queued      atomic.Int64
	queuedInAll *atomic.Int64

	// mu keeps offer from sending on a closed queue.
	mu     sync.Mutex
	closed bool
}

// offer queues a copy of a datagram, or drops it if there is no room. It is false
// if the flow has ended.
func (p *packetPeer) offer(datagram []byte) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed || p.flow.ctx.Err() != nil {
		return false
	}
	size := int64(len(datagram))
	if len(p.queue) == cap(p.queue) || p.queued.Load()+size > proxy.MaxBurst ||
		p.queuedInAll.Load()+size > maxQueuedInAll {
		p.flow.drops.add()
		return true
	}
	p.account(len(datagram))
	p.queue <- bytes.Clone(datagram)
	return true
}

func (p *packetPeer) account(size int) {
	p.queued.Add(int64(size))
	p.queuedInAll.Add(int64(size))
}

// AwaitDatagram returns when Read would not wait.
func (p *packetPeer) AwaitDatagram() {
	if !p.hasNext {
		p.next, p.hasNext = <-p.queue
		p.account(-len(p.next))
	}
}

func (p *packetPeer) Read(buf []byte) (int, error) {
	p.AwaitDatagram()
	if !p.hasNext {
		return 0, net.ErrClosed
	}
	n := copy(buf, p.next)
	p.next = nil
	p.hasNext = false
	return n, nil
}

func (p *packetPeer) Write(datagram []byte) (int, error) { return p.reply(datagram) }

// Close drops what is queued. It is called once.
func (p *packetPeer) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	close(p.queue)
	for datagram := range p.queue {
		p.account(-len(datagram))
		p.flow.drops.add()
	}
	return nil
}

func (p *packetPeer) LocalAddr() net.Addr { return p.local }

func (p *packetPeer) RemoteAddr() net.Addr { return p.from }
