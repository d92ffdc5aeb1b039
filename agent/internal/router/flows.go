package router

import (
	"context"
	"net/netip"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tailmoor/tailmoor/proxy/access"
	"github.com/tailmoor/tailmoor/proxy/flowtable"
)

// flow is one TCP connection or one UDP conversation.
type flow struct {
	dst netip.AddrPort
	// ctx ends when the flow is cut, evicted or finished.
	ctx    context.Context
	cancel context.CancelFunc
	// finished is closed once its sockets are.
	finished chan struct{}

	started time.Time
	// visit is its peer's entry in the audit trail.
	visit atomic.Pointer[access.Visit]
}

// flows is a set of running flows.
type flows struct {
	table   *flowtable.Table[flow]
	running sync.WaitGroup

	mu     sync.Mutex
	closed bool
}

// newFlows bounds the set by limit, unless that is zero. A newcomer then evicts an old flow.
func newFlows(limit int) *flows {
	return &flows{table: flowtable.New(limit, func(f *flow) time.Time { return f.started })}
}

// add returns a new flow, which the caller must finish, or nil after close.
func (t *flows) add(peer netip.Addr, dst netip.AddrPort) *flow {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return nil
	}
	f := &flow{dst: dst, finished: make(chan struct{}), started: time.Now()}
	f.ctx, f.cancel = context.WithCancel(context.Background())
	t.running.Add(1)
	if evicted := t.table.Add(f, peer); evicted != nil {
		evicted.cancel()
	}
	return f
}

func (t *flows) finish(f *flow) {
	f.cancel()
	t.table.Remove(f)
	close(f.finished)
	t.running.Done()
}

// cutBatch is how many flows are ended in a row. Thousands would each have a goroutine for that at once.
const cutBatch = 256

// cut ends the flows whose destination is doomed, waits for them, and returns their number.
func (t *flows) cut(doomed func(dst netip.AddrPort) bool) int {
	var ended []*flow
	for _, f := range t.table.All() {
		if doomed(f.dst) {
			f.cancel()
			ended = append(ended, f)
			if len(ended)%cutBatch == 0 {
				runtime.Gosched()
			}
		}
	}
	for _, f := range ended {
		<-f.finished
	}
	return len(ended)
}

// close ends all flows, waits for them, and admits no more.
func (t *flows) close() {
	t.mu.Lock()
	t.closed = true
	t.mu.Unlock()
	t.cut(func(netip.AddrPort) bool { return true })
	t.running.Wait()
}

func (t *flows) count() float64 { return float64(t.table.Len()) }
