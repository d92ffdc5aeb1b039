package access

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tailmoor/tailmoor/envelope"
)

const (
	// visitIdle is how long a visit lasts without use.
	visitIdle = time.Hour
	// refusalWindow is how long the repeats of a refusal are only counted.
	refusalWindow = time.Minute
	// ReviewInterval is how often a [Trail] looks at all its entries.
	ReviewInterval = time.Second
)

// Refusals have limits of their own, so that outsiders cannot crowd out the record of who got in.
var (
	visitLimits   = ledgerLimits{hostsPerCaller: 256, perCaller: 4096, total: 32768}
	refusalLimits = ledgerLimits{hostsPerCaller: 16, perCaller: 32, total: 512}
)

var (
	errNodeGone    = errors.New("the node has left the tailnet, or the policy no longer shows it")
	errNodeChanged = errors.New("the address now has another user, name or tags")
	// ErrPolicyClosed ends the use of a port that the tailnet's policy has closed.
	ErrPolicyClosed = errors.New("the policy no longer lets the caller reach the port")
	// ErrRouteGone ends the use of a route that has been removed.
	ErrRouteGone = errors.New("the route is gone")
)

// ReachFunc reports whether the tailnet's policy lets an address connect to one of the node's ports.
type ReachFunc func(from netip.Addr, port uint16, udp bool) bool

// Trail logs when a caller starts to use a host or a port, is refused, or loses access. The
// lines are bounded by the entries that it keeps. For a caller who has an entry, it takes no
// lock and allocates nothing. It is safe for concurrent use, and a nil Trail logs nothing.
type Trail struct {
	logger   *slog.Logger
	identify IdentifyFunc
	check    func(Attempt, time.Time) error

	visits, refusals ledger
	// These are for Review alone.
	reviewed, overflowLogged time.Time
}

// Attempt is a caller's request, connection or flow.
type Attempt struct {
	// Rule is that of the route, for the port and the host that were asked for.
	Rule     Rule
	Address  netip.Addr
	Protocol envelope.Protocol
}

// Visit is one caller's use of one host or port, over any number of requests. A nil Visit does nothing.
type Visit struct {
	trail *Trail
	key   visitKey
	// first is the attempt that began it. It has the end of its host, which key may not have.
	first Attempt
	// caller is nil for an address behind a router.
	caller *Caller
	// used is set if there was a use since the last review.
	used atomic.Bool
	// repeats counts the refusals after the first.
	repeats atomic.Int64
	// since is the time of its last use or its first refusal. Only Review changes it.
	since time.Time
}

// NewTrail returns a trail whose reviews ask check why an attempt that was admitted would now be refused.
func NewTrail(logger *slog.Logger, identify IdentifyFunc, check func(Attempt, time.Time) error) *Trail {
	t := &Trail{logger: logger, identify: identify, check: check}
	t.visits.limits = visitLimits
	t.refusals.limits = refusalLimits
	return t
}

// KeepTrail has the guard log its connections and flows, and returns the trail for the HTTP proxy
// to do the same. It must be the first call.
func (g *Guard) KeepTrail(logger *slog.Logger, reaches ReachFunc) *Trail {
	g.trail = NewTrail(logger, g.identify, func(a Attempt, now time.Time) error {
		table := g.table.Load()
		gate := table.byID[a.Rule.route]
		if gate == nil {
			return ErrRouteGone
		}
		if !reaches(a.Address, a.Rule.port, a.Protocol == envelope.ProtocolUDP) {
			return ErrPolicyClosed
		}
		err := table.sets.Check(gate.rule.On(a.Rule.port, a.Rule.host), a.Address, g.identify, now)
		if err == nil && gate.kubernetes {
			_, err = table.subjects.Of(g.identify.lookUp(a.Address))
		}
		return err
	})
	return g.trail
}

// Admitted notes an attempt that was let in.
func (t *Trail) Admitted(a Attempt) *Visit {
	if t == nil {
		return nil
	}
	v, isNew := t.enter(&t.visits, a)
	if isNew {
		v.log("access started")
	}
	v.Touch()
	return v
}

// Refused notes an attempt that was not let in.
func (t *Trail) Refused(a Attempt, cause error) {
	if t == nil {
		return
	}
	if v, isNew := t.enter(&t.refusals, a); isNew {
		v.log("access refused", slog.String("cause", cause.Error()))
	} else if v != nil {
		v.repeats.Add(1)
	}
}

// enter returns nil if the ledger has no room.
func (t *Trail) enter(l *ledger, a Attempt) (v *Visit, isNew bool) {
	key := keyOf(a)
	if v := l.find(key); v != nil {
		return v, false
	}
	a.Rule.host = a.Rule.host[max(0, len(a.Rule.host)-maxHostLength-1):]
	return l.add(&Visit{trail: t, key: key, first: a, caller: t.identify.lookUp(a.Address), since: time.Now()})
}

// Touch keeps the visit from ending for lack of use, as while a stream is open.
func (v *Visit) Touch() {
	// Reading first leaves the cache line shared among the cores.
	if v != nil && !v.used.Load() {
		v.used.Store(true)
	}
}

// End logs that the caller has lost access. Only the first call does anything.
func (v *Visit) End(cause error) {
	if v != nil && v.trail.visits.remove(v) {
		v.log("access ended", slog.String("cause", cause.Error()))
	}
}

// Keep calls prepare and Review at each interval, and Flush at the end. stop waits for that.
func (t *Trail) Keep(interval time.Duration, prepare func()) (stop func()) {
	done := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		defer t.Flush()
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				prepare()
				t.Review(time.Now())
			case <-done:
				return
			}
		}
	})
	return sync.OnceFunc(func() {
		close(done)
		running.Wait()
	})
}

// Review ends the visits of callers who would now be refused, even if they have nothing open, and
// logs what was only counted. Call it at short intervals. Calls must not overlap.
func (t *Trail) Review(now time.Time) {
	if now.Sub(t.reviewed) < ReviewInterval*9/10 { // A tick may come a little early.
		return
	}
	t.reviewed = now
	for v := range t.visits.all {
		if v.used.Swap(false) {
			v.since = now
		}
		if err := t.checkAgain(v, now); err != nil {
			v.End(err)
		} else if now.Sub(v.since) >= visitIdle {
			t.visits.remove(v)
		}
	}
	t.logCounts(now)
}

// Flush logs what was only counted so far. It is for after the last Review.
func (t *Trail) Flush() { t.logCounts(time.Now().Add(refusalWindow)) }

func (t *Trail) checkAgain(v *Visit, now time.Time) error {
	switch caller := t.identify.lookUp(v.key.address); {
	case caller == nil && v.caller != nil:
		return errNodeGone
	case !caller.sameAs(v.caller):
		return errNodeChanged
	}
	return t.check(v.first, now)
}

func (t *Trail) logCounts(now time.Time) {
	for v := range t.refusals.all {
		if now.Sub(v.since) >= refusalWindow && t.refusals.remove(v) && v.repeats.Load() > 0 {
			v.log("access refused", slog.Int64("count", v.repeats.Load()))
		}
	}
	if now.Sub(t.overflowLogged) < refusalWindow {
		return
	}
	admitted := t.visits.overflow.Swap(0)
	refused := t.refusals.overflow.Swap(0)
	if admitted+refused > 0 {
		t.overflowLogged = now
		t.logger.Warn("the audit trail left out attempts", "admitted", admitted, "refused", refused)
	}
}

func (v *Visit) log(message string, more ...slog.Attr) {
	origin := v.key.origin.Value()
	attrs := []slog.Attr{
		v.caller.LogAttr(), slog.String("address", v.key.address.String()),
		slog.String("protocol", string(v.key.protocol)), attrIfSet("host", v.key.host),
		slog.Int("port", int(v.key.port)), slog.String("target", origin.target),
	}
	if origin.source != (envelope.Source{}) {
		attrs = append(attrs, slog.String("source", origin.source.String()))
	}
	v.trail.logger.LogAttrs(context.Background(), slog.LevelInfo, message, append(attrs, more...)...)
}

// attrIfSet is empty for no value, and handlers leave an empty attribute out.
func attrIfSet(key, value string) slog.Attr {
	if value == "" {
		return slog.Attr{}
	}
	return slog.String(key, value)
}
