package router

import (
	"context"
	"net/netip"
	"sync"
	"time"
)

// evictionSample is how many flows are compared to find one to evict.
const evictionSample = 16

// flow is one TCP connection or one UDP conversation.
type flow struct {
	peer netip.Addr
	dst  netip.AddrPort
	// ctx ends when the flow is cut, evicted or finished.
	ctx    context.Context
	cancel context.CancelFunc
	// finished is closed once its sockets are.
	finished chan struct{}

	started time.Time
}

// flows is a set of running flows.
type flows struct {
	// limit bounds the set, unless it is zero. A newcomer then evicts a flow.
	limit int

	running sync.WaitGroup

	mu     sync.Mutex
	closed bool
	set    map[*flow]struct{}
	byPeer map[netip.Addr]int
}

func newFlows(limit int) *flows {
	return &flows{limit: limit, set: map[*flow]struct{}{}, byPeer: map[netip.Addr]int{}}
}

// add returns a new flow, which the caller must finish, or nil after close.
func (t *flows) add(peer netip.Addr, dst netip.AddrPort) *flow {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return nil
	}
	if t.limit > 0 && len(t.set) >= t.limit {
		t.removeLocked(t.victimLocked())
	}
	f := &flow{peer: peer, dst: dst, finished: make(chan struct{}), started: time.Now()}
	f.ctx, f.cancel = context.WithCancel(context.Background())
	t.set[f] = struct{}{}
	t.byPeer[peer]++
	t.running.Add(1)
	return f
}

// victimLocked picks, from a random sample, the oldest flow of the peer that
// has the most. So a peer that floods the set mostly evicts itself.
func (t *flows) victimLocked() (victim *flow) {
	seen := 0
	for f := range t.set {
		if victim == nil || t.byPeer[f.peer] > t.byPeer[victim.peer] ||
			t.byPeer[f.peer] == t.byPeer[victim.peer] && f.started.Before(victim.started) {
			victim = f
		}
		seen++
		if seen == evictionSample {
			break
		}
	}
	return victim
}

func (t *flows) removeLocked(f *flow) {
	f.cancel()
	if _, ok := t.set[f]; !ok {
		return
	}
	delete(t.set, f)
	t.byPeer[f.peer]--
	if t.byPeer[f.peer] == 0 {
		delete(t.byPeer, f.peer)
	}
}

func (t *flows) finish(f *flow) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.removeLocked(f)
	close(f.finished)
	t.running.Done()
}

// cut ends the flows whose destination is doomed, waits for them, and returns their number.
func (t *flows) cut(doomed func(dst netip.AddrPort) bool) int {
	var ended []*flow
	t.mu.Lock()
	for f := range t.set {
		if doomed(f.dst) {
			t.removeLocked(f)
			ended = append(ended, f)
		}
	}
	t.mu.Unlock()
	for _, f := range ended {
		<-f.finished
	}
	return len(ended)
}

// close ends all flows, waits for them, and admits no more.
func (t *flows) close() {
	t.mu.Lock()
	t.closed = true
	for f := range t.set {
		t.removeLocked(f)
	}
	t.mu.Unlock()
	t.running.Wait()
}

func (t *flows) count() float64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return float64(len(t.set))
}
