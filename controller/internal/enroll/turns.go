package enroll

import (
	"slices"
	"sync"
	"time"

	"github.com/tailmoor/tailmoor/controller/plan"
)

const (
	// concurrentCalls bounds the objects that talk to one Headscale at a time,
	// of each of the two sorts. The other workers stay free for retirements.
	concurrentCalls = 2
	// Whoever waits is woken when a turn ends. In case those ahead no longer
	// want theirs, it asks again after turnInterval for each, or longestTurnWait.
	turnInterval, longestTurnWait = 300 * time.Millisecond, 30 * time.Second
)

// The sorts of call. Revoking goes first.
const (
	revoking = iota
	minting
)

// turns shares one Headscale out. Were all who wait to ask again at a fixed
// interval, a thousand new ingresses would keep the workers busy with asking.
type turns struct {
	wake func(plan.Ref)

	mu      sync.Mutex
	talking [2]int
	waiting [2][]plan.Ref
}

// take returns zero if it is the caller's turn, which it must then end. Else it
// returns when to ask again at the latest.
func (t *turns) take(sort int, who plan.Ref) time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	place := slices.Index(t.waiting[sort], who)
	if t.talking[sort] < concurrentCalls && (sort == revoking || t.talking[revoking] == 0) {
		if t.talking[sort]++; place >= 0 {
			t.waiting[sort] = slices.Delete(t.waiting[sort], place, place+1)
		}
		return 0
	}
	if place < 0 {
		place, t.waiting[sort] = len(t.waiting[sort]), append(t.waiting[sort], who)
	}
	return min(time.Duration(place+1)*turnInterval, longestTurnWait)
}

// end wakes as many as there are turns free, those that have waited longest.
func (t *turns) end(sort int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.talking[sort]--
	for next, waiting := range t.waiting {
		free := min(concurrentCalls-t.talking[next], len(waiting))
		for _, who := range waiting[:free] {
			t.wake(who)
		}
		if t.waiting[next] = waiting[free:]; t.talking[revoking] > 0 {
			return
		}
	}
}

func (e *Enroller) turnsAt(tailnet string) *turns {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.turns[tailnet] == nil {
		e.turns[tailnet] = &turns{wake: e.wake}
	}
	return e.turns[tailnet]
}
