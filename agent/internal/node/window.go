package node

import (
	"maps"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// reviewInterval is how often windows are cut back to what they were used for.
// It is longer than any round trip, so a window that limits its stream is kept.
const reviewInterval = time.Second

// budget is the memory that the TCP windows of a node share.
//
// A window grows as it is used, to at most half of what the others leave. Those of
// the same peer count one and a half times. So busy streams settle at equal sizes,
// and however many a peer has, it takes at most two thirds of what other peers leave.
type budget struct {
	mu sync.Mutex
	sizes
	// lent has what each window that has grown is charged. They add up to spent.
	lent  map[*window]int64
	spent int64
	// byPeer divides spent.
	byPeer map[netip.Addr]int64
}

func newBudget(s sizes) *budget {
	return &budget{sizes: s, lent: map[*window]int64{}, byPeer: map[netip.Addr]int64{}}
}

// resize reports whether the sizes have changed. Windows follow as they are used.
func (b *budget) resize(s sizes) (changed bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	changed = b.sizes != s
	if changed {
		b.sizes = s
	}
	return changed
}

// buffer is one direction of a connection.
type buffer interface {
	// resize returns the window that it took, which may be more than a smaller one.
	resize(window int64) int64
	// queued is what it holds, which may be more than its window after a cut.
	queued() int64
	// useful is the size beyond which a window would make nothing faster now.
	useful() int64
	// cost is the memory that a byte of window may take.
	cost() int64
}

// window sizes a buffer from a budget.
type window struct {
	budget *budget
	buffer buffer
	peer   netip.Addr
	// moved counts the bytes that have passed. At due, the size is thought over.
	moved, due atomic.Int64

	mu   sync.Mutex
	size int64
	// reviewed is what moved was at the last review.
	reviewed int64
}

func (w *window) open(b *budget, peer netip.Addr, buf buffer) {
	w.budget = b
	w.peer = peer
	w.buffer = buf
	w.size = buf.resize(baseWindow)
	w.due.Store(baseWindow / 2)
}

// use notes that n bytes pass.
func (w *window) use(n int) {
	if w.moved.Add(int64(n)) < w.due.Load() {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	// This outruns the sender's slow start, which doubles in each round trip.
	if granted := w.ask(min(4*w.size, w.buffer.useful())); w.size > granted {
		w.budget.lend(w, 0, max(w.size, w.buffer.queued()))
	}
}

// review cuts the window to what the time since the last review has called for.
// What cannot be cut is charged for only once it is used again, or a few idle
// connections would keep the budget for good.
func (w *window) review() {
	w.mu.Lock()
	defer w.mu.Unlock()
	moved := w.moved.Load()
	wanted := 2 * (moved - w.reviewed)
	w.reviewed = moved
	if wanted < w.size {
		w.ask(wanted)
	}
}

// close gives back all but what is still queued, which a review gets later.
func (w *window) close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.size > baseWindow {
		w.ask(0)
	}
}

// ask moves the size towards what the budget grants, and returns that. w.mu is held.
func (w *window) ask(wanted int64) (granted int64) {
	granted = w.budget.lend(w, wanted, w.buffer.queued())
	if granted != w.size {
		w.size = w.buffer.resize(granted)
	}
	w.due.Store(w.moved.Load() + granted/2)
	return granted
}

// lend returns the size that w may have, and charges it for that or for what it
// has queued, whichever is more.
func (b *budget) lend(w *window, wanted, queued int64) int64 {
	cost := w.buffer.cost()
	b.mu.Lock()
	defer b.mu.Unlock()
	b.charge(w, 0)
	room := (b.budget - b.spent - b.byPeer[w.peer]/2) / 2
	size := max(baseWindow, min(wanted, b.window, baseWindow+room/cost))
	b.charge(w, (max(size, queued)-baseWindow)*cost)
	return size
}

// charge replaces what w is charged. b.mu is held.
func (b *budget) charge(w *window, amount int64) {
	change := amount - b.lent[w]
	if change == 0 {
		return
	}
	b.spent += change
	b.byPeer[w.peer] += change
	b.lent[w] = amount
	if amount == 0 {
		delete(b.lent, w)
	}
	if b.byPeer[w.peer] == 0 {
		delete(b.byPeer, w.peer)
	}
}

// review takes back what windows no longer use.
func (b *budget) review() {
	b.mu.Lock()
	windows := slices.Collect(maps.Keys(b.lent))
	b.mu.Unlock()
	for _, w := range windows {
		w.review()
	}
}
