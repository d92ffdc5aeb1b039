package node

import (
	"math"
	"sync"
	"sync/atomic"

	"github.com/tailscale/wireguard-go/device"

	"github.com/tailmoor/tailmoor/agent/internal/memory"
)

// receivers is how many goroutines read for wireguard-go: IPv4, IPv6 and DERP.
const receivers = 3

// boundQueues limits the packets inside wireguard-go. It holds each in a buffer
// of 64 KiB and would queue thousands, so that a TCP window took fifty times its
// size. Packets now wait where they take only their own size: outbound ones in
// the link, and inbound ones in the kernel's socket.
func boundQueues(dev *device.Device, packets uint32) *outbound {
	batch := uint32(dev.BatchSize())

	// A receiver passes nothing on until it has taken its whole batch, so with
	// fewer than this they could all wait for each other.
	poolOf(*private.inboundPool.of(dev)).limit(0, receivers*batch+1)

	// Most packets use a fiftieth of their buffer, but Go clears all of one that it makes of used memory.
	private.poolItems.of(*private.bufferPool.of(dev)).New = func() any {
		buffer := new([device.MaxMessageSize]byte)
		memory.Unload(buffer[:])
		return buffer
	}

	return &outbound{
		pool: poolOf(*private.outboundPool.of(dev)), batch: batch, most: batch + packets,
		peersMu: private.peersMu.of(dev),
		peers:   private.peers.of(dev),
	}
}

// pool is the inside of a device.WaitPool, which counts only if it has a limit.
type pool struct {
	// returned is signalled for each item that comes back. Its lock guards taken.
	returned    *sync.Cond
	taken, most *uint32
}

func poolOf(p *device.WaitPool) pool {
	return pool{private.poolCond.of(p), private.poolCount.of(p), private.poolMax.of(p)}
}

func (p pool) limit(taken, most uint32) {
	*p.taken = taken
	*p.most = most
}

// outbound holds back packets on their way to peers. The pool's own limit will
// not do: packets that wait for a dead peer's handshake would use it up.
type outbound struct {
	pool pool
	// most is guarded by the pool's lock. It includes the batch that the reader holds.
	most, batch uint32
	peersMu     *sync.RWMutex
	peers       *map[device.NoisePublicKey]*device.Peer
	// busy is the last peer that had packets to send, and likely the next.
	busy peerQueues
}

// startCounting has to run on the goroutine that takes from the pool, which always holds one batch.
func (o *outbound) startCounting() { o.pool.limit(o.batch, math.MaxUint32) }

// setBound changes how many packets may wait to be encrypted and sent.
func (o *outbound) setBound(packets uint32) {
	o.pool.returned.L.Lock()
	defer o.pool.returned.L.Unlock()
	o.most = o.batch + packets
}

// sending reports whether some peer has packets that are being encrypted and sent.
func (o *outbound) sending() bool {
	o.peersMu.RLock()
	defer o.peersMu.RUnlock()
	for _, peer := range *o.peers {
		if queuesOf(peer).sending() {
			return true
		}
	}
	return false
}

// awaitRoom returns when the pool is within its bound, or waiting would not help. It returns how
// many more packets the bound allows.
func (o *outbound) awaitRoom() int {
	room, stuck := o.wait()
	if stuck != nil {
		stuck.FlushStagedPackets()
	}
	return room
}

// wait also returns a peer whose packets have to go, if any.
func (o *outbound) wait() (room int, stuck *device.Peer) {
	o.pool.returned.L.Lock()
	defer o.pool.returned.L.Unlock()
	for *o.pool.taken > o.most {
		if !o.busy.sending() {
			if stuck, found := o.findBusy(); !found {
				return 0, stuck
			}
		}
		o.pool.returned.Wait()
	}
	return int(o.most - *o.pool.taken), nil
}

// findBusy sets o.busy. If no peer is sending, and more than a few packets wait
// for handshakes, it returns the peer that has the most of them.
func (o *outbound) findBusy() (stuck *device.Peer, found bool) {
	// A writer may be waiting for a peer's sender, and that for the pool's lock.
	if !o.peersMu.TryRLock() {
		return nil, false
	}
	defer o.peersMu.RUnlock()
	// A peer that is only just being greeted has few, and keeps them.
	longest := 8
	for _, peer := range *o.peers {
		o.busy = queuesOf(peer)
		if o.busy.sending() {
			return nil, true
		}
		if staged := len(o.busy.staged); staged > longest {
			stuck = peer
			longest = staged
		}
	}
	return stuck, false
}

// peerQueues hold a peer's batches: those that wait for a handshake, and those
// that are being encrypted and sent.
type peerQueues struct {
	running       *atomic.Bool
	staged, ready packetQueue
}

func queuesOf(peer *device.Peer) peerQueues {
	return peerQueues{
		running: private.peerRunning.of(peer),
		staged:  *private.peerStaged.of(peer),
		ready:   *private.queueChannel.of(*private.peerOutbound.of(peer)),
	}
}

// sending is true only if packets are sure to come back to the pool. The order
// matters: a peer that stops first says so, and then queues an empty batch.
func (q peerQueues) sending() bool { return len(q.ready) > 0 && q.running.Load() }
