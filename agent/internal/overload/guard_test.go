package overload

import (
	"context"
	"log/slog"
	"net/netip"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tailmoor/tailmoor/proxy/quota"
)

var greedy, modest = netip.MustParseAddr("100.64.0.1"), netip.MustParseAddr("100.64.0.2")

// process is one whose memory is a fixed part, garbage, and a byte for each place.
// Like Go's, its figure changes only with a collection, or as it grows.
type process struct {
	quota   *quota.Quota
	log     strings.Builder
	fixed   atomic.Int64
	counted atomic.Int64
	// sockets is what the kernel holds, and limit what the process may use.
	sockets, limit         atomic.Int64
	socketCount, perSocket atomic.Int64
	// returns counts the times that memory went back to the system.
	returns atomic.Int64
}

func (p *process) Held() int64 { return p.sockets.Load() }
func (p *process) ForgetClosed() {
	if each := p.perSocket.Load(); each > 0 {
		p.sockets.Store(each * int64(p.quota.Stats().Held))
	}
}
func (p *process) Count() int64 { return p.socketCount.Load() }

func guarded(t *testing.T, limit int64, test func(p *process)) (log string) {
	p := &process{quota: quota.New(Slots)}
	synctest.Test(t, func(t *testing.T) {
		p.limit.Store(limit)
		g := NewGuard(p.quota, p.limit.Load, p, slog.New(slog.NewTextHandler(&p.log, nil)))
		g.inUse = func(int64) int64 { return p.counted.Load() }
		g.collect = func() { p.counted.Store(p.fixed.Load() + int64(p.quota.Stats().Held)) }
		g.giveBack = func() { p.returns.Add(1) }
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		go g.Run(ctx)
		test(p)
	})
	return p.log.String()
}

// open asks for count slots, and lets the guard look.
func (p *process) open(peer netip.Addr, count int) (reservations []*quota.Reservation) {
	for range count {
		if reservation, err := p.quota.Admit(peer, func() {}); err == nil {
			reservations = append(reservations, reservation)
			p.counted.Add(1)
		}
	}
	time.Sleep(5*time.Second + time.Microsecond) // The guard never wakes in the same instant.
	return reservations
}

func TestNearTheLimitTheGreedyAreRefusedUntilMemoryIsFree(t *testing.T) {
	log := guarded(t, 1000, func(p *process) {
		held := p.open(greedy, 770)
		if more, others := len(p.open(greedy, 10)), len(p.open(modest, 10)); more != 0 || others != 10 {
			t.Errorf("the greedy peer got %d more, and the modest one %d", more, others)
		}
		for _, reservation := range held[600:] {
			reservation.Release()
		}
		time.Sleep(2 * collectInterval)
		if more := len(p.open(greedy, 10)); more != 10 || p.quota.Stats().Shed != 0 {
			t.Errorf("got %d more with memory free: %+v", more, p.quota.Stats())
		}
	})
	if strings.Count(log, "\n") != 1 || !strings.Contains(log, "memory is short") ||
		!strings.Contains(log, "largestPeer=100.64.0.1") {
		t.Errorf("the log is:\n%s", log)
	}
}

func TestRoomIsKeptForAMessageToEveryIdleSocket(t *testing.T) {
	const limit = 100 * wakeCost
	guarded(t, limit, func(p *process) {
		p.open(greedy, 100)
		p.fixed.Store(limit * 56 / 100)
		p.counted.Store(p.fixed.Load())
		p.socketCount.Store(20)
		time.Sleep(collectInterval + time.Microsecond)
		if more := len(p.open(greedy, 10)); more != 0 {
			t.Errorf("got %d more", more)
		}
		p.fixed.Add(p.Count() * wakeCost)
		time.Sleep(2 * collectInterval)
		if stats := p.quota.Stats(); stats.Shed != 0 {
			t.Errorf("with a message for each socket: %+v", stats)
		}
	})
}

func TestWhatSocketsHoldCountsAgainstTheLimit(t *testing.T) {
	guarded(t, 1000, func(p *process) {
		p.sockets.Store(670)
		p.open(greedy, 100)
		if more := len(p.open(greedy, 10)); more != 0 {
			t.Errorf("got %d more with the memory in sockets", more)
		}
	})
}

func TestSocketsThatWereCutNoLongerCount(t *testing.T) {
	guarded(t, 10_000, func(p *process) {
		p.open(greedy, 1000)
		p.perSocket.Store(8)
		p.sockets.Store(8000)
		time.Sleep(time.Second + time.Microsecond)
		if held := p.quota.Stats().Held; held < 400 || held > 900 {
			t.Errorf("%d slots are held, want one cut of three rounds", held)
		}
	})
}

func TestASmallFallBetweenMeasurementsDoesNotEndAShortage(t *testing.T) {
	guarded(t, 1000, func(p *process) {
		p.open(greedy, 770)
		p.counted.Store(680)
		time.Sleep(lookInterval)
		if more := len(p.open(greedy, 10)); more != 0 {
			t.Errorf("got %d more on a figure that was too low", more)
		}
	})
}

func TestTheGuardFollowsAResizedLimit(t *testing.T) {
	guarded(t, 0, func(p *process) {
		p.open(greedy, 770)
		for _, next := range []struct{ limit, more int }{{1000, 0}, {2000, 10}, {1000, 0}, {0, 10}} {
			p.limit.Store(int64(next.limit))
			p.open(greedy, 0)
			if more := len(p.open(greedy, 10)); more != next.more {
				t.Errorf("with a limit of %d the peer got %d more, want %d", next.limit, more, next.more)
			}
		}
	})
}

func TestACrowdThatArrivesBetweenCollectionsIsRefusedInTime(t *testing.T) {
	guarded(t, 10_000, func(p *process) {
		p.open(greedy, 4000)
		for range 6000 {
			_, _ = p.quota.Admit(greedy, func() {}) // The stats tell.
			time.Sleep(time.Millisecond)
		}
		if stats := p.quota.Stats(); stats.Held < 7500 || stats.Held >= 8000 || stats.Shed > 0 {
			t.Errorf("got %+v, want between 75%% and 80%% held", stats)
		}
	})
}

func TestSheddingGoesAsFarAsItMust(t *testing.T) {
	for name, c := range map[string]struct {
		limit, fixed, garbage int64
		least, most           int
	}{
		"over the limit":         {limit: 1000, least: 150, most: 800},
		"just over it":           {limit: 1250, least: 750, most: 800},
		"only with garbage":      {limit: 2000, garbage: 2000, least: 1020, most: 1020},
		"through nobody's fault": {limit: 1000, fixed: 900, least: 52, most: 52},
		"with no limit":          {fixed: 900, least: 1020, most: 1020},
	} {
		log := guarded(t, c.limit, func(p *process) {
			p.open(modest, 20)
			p.fixed.Store(c.fixed)
			p.counted.Add(c.fixed + c.garbage)
			p.open(greedy, 1000)
			if held := p.quota.Stats().Held; held < c.least || held > c.most {
				t.Errorf("%s: %d slots are held, want %d to %d", name, held, c.least, c.most)
			}
		})
		if shed := c.most < 1020; strings.Contains(log, "peer=100.64.0.1") != shed ||
			strings.Contains(log, modest.String()) {
			t.Errorf("%s: the log is:\n%s", name, log)
		}
	}
}

func TestMemoryGoesBackOnceWhenACrowdHasLeft(t *testing.T) {
	guarded(t, 0, func(p *process) {
		for want, count := range []int{burst - 1, burst} {
			for _, reservation := range p.open(greedy, count) {
				reservation.Release()
			}
			time.Sleep(time.Minute)
			if p.returns.Load() != int64(want) {
				t.Errorf("after %d slots, memory has gone back %d times", count, p.returns.Load())
			}
		}
	})
}

func TestTheMeterFollowsWhatIsHeld(t *testing.T) {
	const size = 16 << 20
	for _, threshold := range []int64{0, 1 << 40} {
		inUse := newMeter()
		held := make([]byte, size)
		for i := 0; i < size; i += 4096 {
			held[i] = 1
		}
		runtime.GC()
		with := inUse(threshold)
		runtime.KeepAlive(held)
		runtime.GC()
		if without := inUse(threshold); with < size || without > size/2 {
			t.Errorf("%d bytes are in use with the block, and %d without", with, without)
		}
	}
}

func TestNeitherUntouchedBuffersNorGarbageAreInUse(t *testing.T) {
	for name, c := range map[string]struct {
		heap           heap
		resident, want int64
	}{
		"untouched buffers":       {heap{live: 150, objects: 150, overhead: 10}, 120, 120},
		"garbage":                 {heap{live: 150, objects: 180, overhead: 10}, 150, 120},
		"free memory":             {heap{live: 150, objects: 150, free: 20, overhead: 10}, 140, 120},
		"memory that is not Go's": {heap{live: 150, objects: 150, overhead: 10}, 300, 160},
	} {
		if got := c.heap.inUse(c.resident); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}
