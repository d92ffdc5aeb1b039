package httpproxy

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tailmoor/tailmoor/proxy/internal/upstream"
)

// loginWait is how long an HTTP/2 request waits for the backend connection that
// has its client's login, while other requests of that client use it.
const loginWait = 2 * time.Second

// logins are the backend connections that belong to one client connection. NTLM and
// Negotiate log in a connection, so whoever is served on it next is that user.
type logins struct {
	// used spares the requests of all other clients the lock.
	used atomic.Bool

	mu sync.Mutex
	// byShared is keyed by the pool that other clients use for the same endpoint. A
	// reload keeps that pool unless the backend changes, and so keeps the login.
	byShared map[*pool]*login
}

// login is one client connection's own pool for one backend.
type login struct {
	pool *pool
	// busy has a value while a request uses the connection. Without it, requests
	// that overlap would open further connections, which are not logged in. It is nil
	// for an HTTP/2 backend, where they can share one.
	busy chan struct{}
	// end closes the connection once its response is over.
	end context.CancelFunc
}

// send uses the client's own connection to an endpoint if it has or needs one, and
// else shared. release is for when the response is closed.
func (c *frontConn) send(
	ctx context.Context, shared *pool, headerTimeout time.Duration, out *http.Request,
) (resp *http.Response, release func(), err error) {
	if !upstream.SendsLogin(out.Header) && !c.logins.has(shared) {
		resp, err = shared.roundTrip(out, headerTimeout)
		return resp, func() {}, err
	}
	l, err := c.logins.acquire(ctx, c.ctx, shared)
	if err != nil {
		return nil, nil, err
	}
	resp, err = l.pool.roundTrip(out, headerTimeout)
	if err != nil {
		l.release()
		if isUnsent(err) {
			// The client must not stay bound to an endpoint that it has no connection to.
			c.logins.forget(shared, l)
			l.end()
		}
		return nil, nil, err
	}
	return resp, l.release, nil
}

func (ls *logins) has(shared *pool) bool {
	if !ls.used.Load() {
		return false
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	return ls.byShared[shared] != nil
}

// acquire returns the client's login at a backend, for one request. If a long
// response keeps that busy, a new connection takes its place, on which the backend
// will ask the client to log in again.
func (ls *logins) acquire(request, client context.Context, shared *pool) (*login, error) {
	overdue, cancel := context.WithTimeout(context.Background(), loginWait)
	defer cancel()
	var stuck *login
	for {
		l, isNew := ls.current(client, shared, stuck)
		if isNew || l.busy == nil {
			return l, nil
		}
		select {
		case l.busy <- struct{}{}:
			return l, nil
		case <-overdue.Done():
			stuck = l
		case <-request.Done():
			return nil, context.Cause(request)
		}
	}
}

// current returns the login for shared. If there is none, or it is stuck, it makes
// one that is busy from the start, and that ends with client or with shared.
func (ls *logins) current(client context.Context, shared *pool, stuck *login) (l *login, isNew bool) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if l := ls.byShared[shared]; l != nil {
		if l != stuck {
			return l, false
		}
		l.end()
	}
	life, end := context.WithCancel(client)
	l = &login{pool: shared.dedicated(), end: end}
	if shared.http2 == nil {
		l.busy = make(chan struct{}, 1)
		l.busy <- struct{}{}
	}
	unwatch := context.AfterFunc(shared.life, end)
	context.AfterFunc(life, func() {
		unwatch()
		l.pool.Retire()
		ls.forget(shared, l)
	})
	if ls.byShared == nil {
		ls.byShared = map[*pool]*login{}
	}
	ls.byShared[shared] = l
	ls.used.Store(true)
	return l, true
}

func (ls *logins) forget(shared *pool, l *login) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.byShared[shared] == l {
		delete(ls.byShared, shared)
	}
}

func (l *login) release() {
	if l.busy != nil {
		<-l.busy
	}
}
