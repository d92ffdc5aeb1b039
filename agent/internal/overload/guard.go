package overload

import (
	"context"
	"log/slog"
	"net/netip"
	"runtime/debug"
	"time"

	"github.com/tailmoor/tailmoor/proxy/quota"
)

// Slots is the size of an agent's quota. One peer can have half.
const Slots = 32768

const (
	// The shares of the memory limit at which refusing and shedding begin. The rest
	// is for garbage, WireGuard's socket and what arrives between two looks.
	shortPercent, shedPercent = 75, 80
	// wakeCost is what a short message takes on its way through an idle connection. Room for that is
	// kept for each socket, or a broadcast to all that were admitted would have some of them cut.
	wakeCost = 8 << 10
	// Between two measurements the figure may be this much too low, because of packet buffers
	// that were freed without having been touched. Such a fall does not end a shortage.
	errorPercent = 12
	// The further past shedPercent, the more rounds are shed before the next measurement.
	percentPerRound, maxRounds = 4, 6

	// Memory is looked at more often once half of the way to shedding is gone.
	lookInterval, closeLookInterval = 100 * time.Millisecond, 10 * time.Millisecond
	// While memory is short, garbage is collected this often: the figure in use is
	// that of the last collection, and a quiet agent has none for minutes.
	collectInterval = time.Second
	// warnInterval is the least time between two warnings about refusals.
	warnInterval = time.Minute
	// burst is the number of slots after whose release memory goes back at once.
	burst = 256
)

// Sockets are those that the kernel has for the process.
type Sockets interface {
	// Held returns their memory.
	Held() int64
	Count() int64
	// ForgetClosed takes those out of both figures that have been closed.
	ForgetClosed()
}

// Guard watches over a quota.
type Guard struct {
	quota  *quota.Quota
	logger *slog.Logger
	// limit is the last result of readLimit: bytes, or zero for none.
	limit     int64
	readLimit func() int64
	// inUse may err on the high side while that is below threshold.
	inUse   func(threshold int64) int64
	sockets Sockets
	// collect makes the figure of inUse exact.
	collect, giveBack func()

	short                 bool
	collectedAt, warnedAt time.Time
	// logged are the figures of the last warning.
	logged quota.Stats
	// last and peak count slots: at the last tick, and since memory was given back.
	last, peak int
	// mark is the count that hasGrown compares with.
	mark int
}

// NewGuard returns a guard for a process that may use as many bytes as limit
// returns, or with zero any amount. What the sockets hold counts as in use.
func NewGuard(slots *quota.Quota, limit func() int64, sockets Sockets, logger *slog.Logger) *Guard {
	return &Guard{
		quota: slots, logger: logger, limit: limit(), readLimit: limit, sockets: sockets,
		inUse: newMeter(), collect: debug.FreeOSMemory, giveBack: debug.FreeOSMemory,
	}
}

// Run guards until ctx ends.
func (g *Guard) Run(ctx context.Context) {
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	next := time.NewTimer(0)
	defer next.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-next.C:
			if g.limit > 0 {
				next.Reset(g.look())
			}
		case <-tick.C:
			if g.followLimit() {
				next.Reset(0)
			}
			stats := g.quota.Stats()
			g.warn(stats)
			g.tidy(stats.Held)
		}
	}
}

// followLimit reports whether the limit has changed.
func (g *Guard) followLimit() bool {
	limit := g.readLimit()
	if limit == g.limit {
		return false
	}
	g.logger.Info("the memory limit has changed", "fromMiB", g.limit>>20, "toMiB", limit>>20)
	g.limit = limit
	if limit == 0 {
		g.setShort(false)
	}
	return true
}

// look returns the time until the next. A collection may take long, so refusing
// begins before it.
func (g *Guard) look() time.Duration {
	percent := g.percent()
	// A burst that is arriving should be refused in time, not let in and then cut.
	if percent >= shedPercent/2 && percent < g.shortAt() && g.hasGrown() {
		g.collect()
		percent = g.percent()
	}
	g.setShort(percent >= g.shortAt() || g.short && percent >= g.shortAt()-errorPercent)
	// The figure may be from before a burst left, and nobody is cut on that.
	if g.short && time.Since(g.collectedAt) >= collectInterval {
		percent = g.measure()
	}
	if percent >= shedPercent {
		g.shed(1 + (percent-shedPercent)/percentPerRound)
	}
	if percent < shedPercent/2 {
		return lookInterval
	}
	return closeLookInterval
}

// hasGrown reports whether the slots are a tenth more than when it was last true.
func (g *Guard) hasGrown() bool {
	held := g.quota.Stats().Held
	if held < g.mark/2 {
		g.mark = held
	}
	if held < g.mark+max(g.mark/10, burst) {
		return false
	}
	g.mark = held
	return true
}

// shortAt is the percentage at which refusing begins.
func (g *Guard) shortAt() int64 { return shortPercent - g.sockets.Count()*wakeCost*100/g.limit }

func (g *Guard) setShort(short bool) {
	g.short = short
	g.quota.SetShort(g.short)
}

func (g *Guard) shed(rounds int64) {
	cut := map[netip.Addr]int{}
	for range min(rounds, maxRounds) {
		if peer, count := g.quota.Shed(); count > 0 {
			cut[peer] += count
		}
	}
	for peer, count := range cut {
		g.logger.Warn(
			"cut connections of the peer that has the most, to stay within the memory limit; "+
				"raise it if this load is wanted",
			"peer",
			peer,
			"connections",
			count,
			"limitMiB",
			g.limit>>20,
		)
	}
	if len(cut) > 0 {
		time.Sleep(closeLookInterval) // Their owners need a moment to let go.
		g.measure()
	}
}

func (g *Guard) percent() int64 {
	sockets := g.sockets.Held()
	return (sockets + g.inUse(g.limit*g.shortAt()/100-sockets)) * 100 / g.limit
}

func (g *Guard) measure() (percent int64) {
	g.collect()
	g.sockets.ForgetClosed()
	g.collectedAt = time.Now()
	percent = g.percent()
	g.setShort(percent >= g.shortAt())
	return percent
}

// tidy returns the memory of a burst that has left. The runtime would take minutes.
func (g *Guard) tidy(held int) {
	g.peak = max(g.peak, held)
	if g.peak >= burst && held <= g.peak/4 && held >= g.last {
		g.collect() // Pooled buffers outlive one collection.
		g.giveBack()
		g.peak = held
	}
	g.last = held
}

// warn logs the refusals since the last warning.
func (g *Guard) warn(stats quota.Stats) {
	forMemory := stats.ShortOfMemory - g.logged.ShortOfMemory
	refused := stats.OverShare - g.logged.OverShare + forMemory
	if refused == 0 || time.Since(g.warnedAt) < warnInterval {
		return
	}
	message := "refused connections or streams of peers that have their share"
	if forMemory > 0 {
		message = "refused connections or streams, because memory is short; raise the limit if this load is wanted"
	}
	g.logger.Warn(
		message,
		"refused",
		refused,
		"open",
		stats.Held,
		"largestPeer",
		stats.Largest,
		"largestPeerHas",
		stats.LargestHeld,
	)
	g.logged = stats
	g.warnedAt = time.Now()
}
