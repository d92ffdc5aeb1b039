package enroll

import (
	"slices"
	"sync"
	"time"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

const (
	// concurrentCalls bounds the objects that talk to one Headscale at a time,
	// of each of the two kinds. The other workers stay free for retirements.
	concurrentCalls = 2
	// Whoever waits is woken when a slot is released. In case those ahead no longer
	// want one, it asks again after retryInterval for each, or maxRetryInterval.
	retryInterval    = 300 * time.Millisecond
	maxRetryInterval = 30 * time.Second
)

// The kinds of call. Revoking goes first.
const (
	revoking = iota
	minting
)

// A limiter limits the concurrent calls to one Headscale. If all who wait asked
// again at a fixed interval, a thousand new ingresses would keep the workers busy with asking.
type limiter struct {
	wake func(plan.Ref)

	mu      sync.Mutex
	active  [2]int
	waiting [2][]plan.Ref
}

// acquire returns zero if the caller has got a slot, which it must then release. Else it
// returns when to ask again at the latest.
func (l *limiter) acquire(kind int, who plan.Ref) time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	position := slices.Index(l.waiting[kind], who)
	if l.active[kind] < concurrentCalls && (kind == revoking || l.active[revoking] == 0) {
		l.active[kind]++
		if position >= 0 {
			l.waiting[kind] = slices.Delete(l.waiting[kind], position, position+1)
		}
		return 0
	}
	if position < 0 {
		position = len(l.waiting[kind])
		l.waiting[kind] = append(l.waiting[kind], who)
	}
	return min(time.Duration(position+1)*retryInterval, maxRetryInterval)
}

// release frees a slot, and wakes as many callers as there are free slots, longest waiting first.
func (l *limiter) release(kind int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.active[kind]--
	for next, waiting := range l.waiting {
		free := min(concurrentCalls-l.active[next], len(waiting))
		for _, who := range waiting[:free] {
			l.wake(who)
		}
		l.waiting[next] = waiting[free:]
		if l.active[revoking] > 0 {
			return
		}
	}
}

func (e *Enroller) limiterFor(tailnet string) *limiter {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.limiters[tailnet] == nil {
		e.limiters[tailnet] = &limiter{wake: e.wake}
	}
	return e.limiters[tailnet]
}
