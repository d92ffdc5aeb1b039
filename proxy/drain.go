package proxy

import (
	"context"
	"errors"
	"sync/atomic"
)

var errShutDown = errors.New("cut off by the end of the grace period")

// closedBit is set in workGroup.count once no new work is let in.
const closedBit = 1 << 62

// workGroup counts what a server has under way. Unlike a [sync.WaitGroup], it
// can be entered while it is being waited for.
type workGroup struct {
	// ctx ends when what is left is to be cut off.
	ctx    context.Context
	cancel context.CancelCauseFunc
	cutAny atomic.Bool

	count atomic.Int64
	// empty is closed when the group is closed and the last has left.
	empty chan struct{}
}

func newWorkGroup() *workGroup {
	g := &workGroup{empty: make(chan struct{})}
	g.ctx, g.cancel = context.WithCancelCause(context.Background())
	return g
}

// enter is false once the group is closed. If true, leave must follow.
func (g *workGroup) enter() bool {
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

func (g *workGroup) leave() {
	if g.count.Add(-1) == closedBit {
		close(g.empty)
	}
}

// cut ends what is under way.
func (g *workGroup) cut() {
	if g.count.Load()&^closedBit > 0 {
		g.cutAny.Store(true)
	}
	g.cancel(errShutDown)
}

// drain closes the group and waits for it to empty. When ctx ends first, it cuts
// off the rest, waits for that, and returns the error of ctx.
func (g *workGroup) drain(ctx context.Context) error {
	if g.count.Or(closedBit) == 0 {
		close(g.empty)
	}
	select {
	case <-g.empty:
	case <-ctx.Done():
	}
	g.cut()
	<-g.empty
	if g.cutAny.Load() {
		return ctx.Err()
	}
	return nil
}
