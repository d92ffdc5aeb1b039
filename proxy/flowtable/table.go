// Package flowtable keeps a set of open flows within a limit, in such a way that a peer that floods
// the set mostly evicts its own flows.
package flowtable

import (
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"
)

// evictionSample is how many flows are compared to find one to evict.
const evictionSample = 16

// Table is a set of flows, each of which belongs to a peer. It is safe for concurrent use.
type Table[F any] struct {
	limit int
	since func(*F) time.Time

	mu     sync.Mutex
	peerOf map[*F]netip.Addr
	byPeer map[netip.Addr]int
}

// New returns a table of at most limit flows, or of any number if limit is zero.
// Of a peer's flows, the one with the earliest time by since is evicted first.
func New[F any](limit int, since func(*F) time.Time) *Table[F] {
	return &Table[F]{limit: limit, since: since, peerOf: map[*F]netip.Addr{}, byPeer: map[netip.Addr]int{}}
}

// Add returns the flow that it removed to make room, if any. The caller must end that flow.
func (t *Table[F]) Add(flow *F, peer netip.Addr) (evicted *F) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.limit > 0 && len(t.peerOf) >= t.limit {
		evicted = t.victimLocked()
		t.removeLocked(evicted)
	}
	t.peerOf[flow] = peer
	t.byPeer[peer]++
	return evicted
}

// victimLocked picks, from a random sample, the earliest flow of the peer that has the most.
func (t *Table[F]) victimLocked() (victim *F) {
	seen := 0
	most := 0
	for flow, peer := range t.peerOf {
		if n := t.byPeer[peer]; n > most || n == most && t.since(flow).Before(t.since(victim)) {
			victim = flow
			most = n
		}
		seen++
		if seen == evictionSample {
			break
		}
	}
	return victim
}

// Remove does nothing if the flow is not in the table.
func (t *Table[F]) Remove(flow *F) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.removeLocked(flow)
}

func (t *Table[F]) removeLocked(flow *F) {
	peer, ok := t.peerOf[flow]
	if !ok {
		return
	}
	delete(t.peerOf, flow)
	t.byPeer[peer]--
	if t.byPeer[peer] == 0 {
		delete(t.byPeer, peer)
	}
}

// All returns the flows that are in the table now, in no order.
func (t *Table[F]) All() []*F {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Keys(t.peerOf))
}

// Len returns the number of flows.
func (t *Table[F]) Len() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.peerOf)
}
