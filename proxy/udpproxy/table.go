package udpproxy

import (
	"net/netip"
	"sync"
)

// evictionSample is how many flows are compared to find one to evict.
const evictionSample = 16

// flowTable is a bounded set of open flows. Datagrams never take its lock.
type flowTable struct {
	limit int

	mu     sync.Mutex
	set    map[*flow]struct{}
	byPeer map[netip.Addr]int
}

func newFlowTable(limit int) *flowTable {
	return &flowTable{limit: limit, set: map[*flow]struct{}{}, byPeer: map[netip.Addr]int{}}
}

// add returns the flow that it ended to make room for f, if any.
func (t *flowTable) add(f *flow) (evicted *flow) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.set) >= t.limit {
		evicted = t.victimLocked()
		evicted.cancel(errEvicted)
		t.removeLocked(evicted)
	}
	t.set[f] = struct{}{}
	t.byPeer[f.source.Addr()]++
	return evicted
}

// victimLocked picks, from a random sample, the stalest flow of the peer that
// has the most. So a peer that floods the table mostly evicts itself.
func (t *flowTable) victimLocked() (victim *flow) {
	seen := 0
	most := 0
	for f := range t.set {
		if n := t.byPeer[f.source.Addr()]; n > most || n == most && f.lastActive().Before(victim.lastActive()) {
			victim = f
			most = n
		}
		seen++
		if seen == evictionSample {
			break
		}
	}
	return victim
}

func (t *flowTable) remove(f *flow) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.removeLocked(f)
}

func (t *flowTable) removeLocked(f *flow) {
	if _, ok := t.set[f]; !ok {
		return
	}
	delete(t.set, f)
	peer := f.source.Addr()
	t.byPeer[peer]--
	if t.byPeer[peer] == 0 {
		delete(t.byPeer, peer)
	}
}

func (t *flowTable) endIf(match func(peer netip.Addr) bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for f := range t.set {
		if match(f.source.Addr()) {
			f.end()
		}
	}
}

func (t *flowTable) count() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.set)
}
