package h2

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tailmoor/tailmoor/proxy/internal/upstream"
)

var errNoStream = errors.New("the backend takes no request on a new connection")

// Pool keeps the connections to one endpoint: one, and more while the backend's
// limit of streams is reached. They are never shared with another Pool.
type Pool struct {
	endpoint upstream.Endpoint
	// conns is replaced, never changed, and only by the holder of dialing.
	conns   atomic.Pointer[[]*conn]
	dialing atomic.Pointer[dial]
	retired atomic.Bool
}

// dial is a connection in the making, for which other requests wait.
type dial struct {
	done chan struct{}
	// err is a failure that is the backend's, and so the waiters' too.
	err error
}

// NewPool returns an empty pool. Call [Pool.Retire] when done with it.
func NewPool(endpoint upstream.Endpoint) *Pool {
	p := &Pool{endpoint: endpoint}
	p.conns.Store(new([]*conn))
	return p
}

// Retire closes the idle connections now, and each busy one when its responses end.
func (p *Pool) Retire() {
	p.retired.Store(true)
	for _, c := range *p.conns.Load() {
		c.retire()
	}
}

// acquire returns a connection with a stream reserved, and whether it is new.
func (p *Pool) acquire(ctx context.Context, maxRest time.Duration) (c *conn, fresh bool, err error) {
	for ctx.Err() == nil {
		if c := p.take(maxRest); c != nil {
			return c, false, nil
		}
		if d := p.dialing.Load(); d != nil {
			select {
			case <-ctx.Done():
			case <-d.done:
				if d.err != nil {
					return nil, false, d.err
				}
			}
		} else if d := (&dial{done: make(chan struct{})}); p.dialing.CompareAndSwap(nil, d) {
			// Another dial may have finished since the look above.
			c = p.take(maxRest)
			if c == nil {
				c, err = p.grow(ctx)
				fresh = true
			}
			if upstream.EndOf(ctx) == nil {
				d.err = err
			}
			p.dialing.Store(nil)
			close(d.done)
			return c, fresh, err
		}
	}
	return nil, false, context.Cause(ctx)
}

func (p *Pool) take(maxRest time.Duration) *conn {
	for _, c := range *p.conns.Load() {
		if c.stale(maxRest) {
			c.retire()
		} else if !c.spent() && c.acquire() {
			return c
		}
	}
	return nil
}

func (p *Pool) grow(ctx context.Context) (*conn, error) {
	c, err := connect(ctx, p.endpoint)
	if err != nil {
		return nil, err
	}
	if !c.acquire() {
		c.retire()
		return nil, errNoStream
	}
	conns := append(slices.DeleteFunc(slices.Clone(*p.conns.Load()), (*conn).spent), c)
	p.conns.Store(&conns)
	// Looking after the store leaves no gap for a Retire to fall into.
	if p.retired.Load() {
		c.retire()
	}
	return c, nil
}
