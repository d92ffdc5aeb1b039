package h1

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/tailmoor/tailmoor/proxy/internal/upstream"
)

const (
	maxIdle = 1024
	// sweepInterval is how often idle connections are looked over.
	sweepInterval = 5 * time.Second
)

// Pool keeps the idle connections to one endpoint. They are never shared with
// another Pool, so a new Pool is a clean break with what the old one trusted.
type Pool struct {
	endpoint upstream.Endpoint
	// top is a stack, newest first. Its nodes are never reused, which is what
	// makes compare-and-swap alone enough.
	top      atomic.Pointer[idleNode]
	retired  atomic.Bool
	sweeping atomic.Bool
	sweeper  *time.Timer
}

type idleNode struct {
	conn  *conn
	below *idleNode
	depth int
}

// NewPool returns an empty pool. Call [Pool.Retire] when done with it.
func NewPool(endpoint upstream.Endpoint) *Pool {
	p := &Pool{endpoint: endpoint}
	p.sweeper = time.AfterFunc(upstream.IdleTimeout, p.sweep)
	p.sweeper.Stop()
	return p
}

// Retire closes the idle connections now, and each busy one when its response ends.
func (p *Pool) Retire() {
	p.retired.Store(true)
	p.sweeper.Stop()
	for n := p.top.Swap(nil); n != nil; n = n.below {
		n.conn.close()
	}
}

// take returns a usable connection that has rested less than maxRest, or nil.
func (p *Pool) take(now time.Time, maxRest time.Duration) *conn {
	for {
		n := p.top.Load()
		if n == nil {
			return nil
		}
		if !p.top.CompareAndSwap(n, n.below) {
			continue
		}
		if now.Sub(n.conn.answeredAt) >= maxRest {
			// The caller's new connection takes its place. Those below are
			// older, but may still do for a less demanding request.
			n.conn.close()
			return nil
		}
		if n.conn.usable(now) {
			return n.conn
		}
		n.conn.close()
	}
}

func (p *Pool) put(c *conn) {
	n := &idleNode{conn: c}
	for {
		n.below = p.top.Load()
		n.depth = 1
		if n.below != nil {
			n.depth += n.below.depth
		}
		if n.depth > maxIdle {
			c.close()
			return
		}
		if p.top.CompareAndSwap(n.below, n) {
			break
		}
	}
	// Looking after the push leaves no gap for a Retire to fall into.
	if p.retired.Load() {
		p.Retire()
	} else if !p.sweeping.Load() && !p.sweeping.Swap(true) {
		p.sweeper.Reset(sweepInterval)
	}
}

// sweep closes the connections that are too old or that the backend has closed.
func (p *Pool) sweep() {
	p.sweeping.Store(false)
	var kept []*conn
	now := time.Now()
	for n := p.top.Swap(nil); n != nil; n = n.below {
		if now.Sub(n.conn.answeredAt) < p.endpoint.MaxIdle() && n.conn.usable(now) {
			kept = append(kept, n.conn)
		} else {
			n.conn.close()
		}
	}
	for _, c := range slices.Backward(kept) {
		p.put(c)
	}
}
