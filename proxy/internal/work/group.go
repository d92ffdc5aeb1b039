package work

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
)

// ErrShutDown is why a [Group] cuts work off.
var ErrShutDown = errors.New("cut off by the end of the grace period")

// closedBit is set in Group.count once no new work is let in.
const closedBit = 1 << 62

// cutBatch is how many are ended in a row. A busy process takes milliseconds to come back for the next.
const cutBatch = 256

// Group counts what a server has under way. Unlike a [sync.WaitGroup], it
// can be entered while it is being waited for.
type Group struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	cutAny atomic.Bool

	count atomic.Int64
	// empty is closed when the group is closed and the last has left.
	empty chan struct{}

	mu sync.Mutex
	// ends has what OnCut was given. It is nil once Cut has taken them.
	ends map[*context.CancelCauseFunc]struct{}
}

// NewGroup returns an open, empty group.
func NewGroup() *Group {
	g := &Group{empty: make(chan struct{}), ends: map[*context.CancelCauseFunc]struct{}{}}
	g.ctx, g.cancel = context.WithCancelCause(context.Background())
	return g
}

// Enter is false once the group is closed. If true, Leave must follow.
func (g *Group) Enter() bool {
	for {
		n := g.count.Load()
		if n&closedBit != 0 {
			return false
		}
		if g.count.CompareAndSwap(n, n+1) {
			return true
		}
	}
}

// Add is Enter for work that comes of work under way, so it cannot fail.
func (g *Group) Add() { g.count.Add(1) }

// Context ends when what is left is to be cut off.
func (g *Group) Context() context.Context { return g.ctx }

// OnCut has Cut call end, unless stop comes first. It is for work of which there may be thousands.
// Ended all at once, by way of Context, they would each need a goroutine while memory is at its fullest.
func (g *Group) OnCut(end context.CancelCauseFunc) (stop func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.ends == nil {
		go end(ErrShutDown)
		return func() {}
	}
	g.ends[&end] = struct{}{}
	return func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(g.ends, &end)
	}
}

// Leave ends the work that Enter began.
func (g *Group) Leave() {
	if g.count.Add(-1) == closedBit {
		close(g.empty)
	}
}

// Cut ends what is under way.
func (g *Group) Cut() {
	if g.count.Load()&^closedBit > 0 {
		g.cutAny.Store(true)
	}
	g.cancel(ErrShutDown)
	g.mu.Lock()
	ends := g.ends
	g.ends = nil
	g.mu.Unlock()
	ended := 0
	for end := range ends {
		(*end)(ErrShutDown)
		ended++
		if ended%cutBatch == 0 {
			runtime.Gosched() // What they have woken goes first.
		}
	}
}

// Drain closes the group and waits for it to empty. When ctx ends first, it cuts
// off the rest, waits for that, and returns the error of ctx.
func (g *Group) Drain(ctx context.Context) error {
	if g.count.Or(closedBit) == 0 {
		close(g.empty)
	}
	select {
	case <-g.empty:
	case <-ctx.Done():
	}
	g.Cut()
	<-g.empty
	if g.cutAny.Load() {
		return ctx.Err()
	}
	return nil
}
