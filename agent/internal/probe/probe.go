package probe

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/tailmoor/tailmoor/envelope"
)

const (
	timeout    = 10 * time.Second
	firstRetry = 250 * time.Millisecond
	lastRetry  = 10 * time.Second
	// kickGap keeps a flood of failed requests from becoming one of probes.
	kickGap = time.Second
	// New targets start in batches, so that thousands do not all hold a goroutine and a socket at once.
	batchSize = 32
	batchGap  = 25 * time.Millisecond
)

// Target is something to probe.
type Target struct {
	Name string
	// Groups are further names that Kick knows it by. Targets may share them.
	Groups []string
	// Key stands for all that Check depends on. With a new Key the old outcome
	// is forgotten; with the same one, the earlier Check stays in use.
	Key string
	// Check makes one probe, and gives the cause unless it is Reachable.
	// Without it the target is Disabled.
	Check func(ctx context.Context) (envelope.Probe, error)
}

// Prober probes a changing set of targets. It is safe for concurrent use.
type Prober struct {
	logger *slog.Logger
	wg     sync.WaitGroup

	mu    sync.Mutex
	loops map[string]*loop
	// byKick has the loops under their names and groups.
	byKick map[string][]*loop
}

// loop has a goroutine only during a probe, since an agent may have thousands.
type loop struct {
	Target
	interval time.Duration

	// The rest is guarded by Prober.mu.
	status envelope.TargetStatus
	// timer is nil if the target is not probed, or no longer.
	timer *time.Timer
	// cancel is set while a probe runs.
	cancel context.CancelFunc
	// ended is when the last probe did, and due when the next begins.
	ended, due time.Time
	retry      time.Duration
	// kicked is set by a kick during a probe.
	kicked bool
}

// New returns a prober with no targets.
func New(logger *slog.Logger) *Prober {
	return &Prober{logger: logger}
}

// Set replaces the targets. An interval of zero turns probing off.
func (p *Prober) Set(interval time.Duration, targets []Target) {
	p.mu.Lock()
	defer p.mu.Unlock()
	loops := make(map[string]*loop, len(targets))
	p.byKick = make(map[string][]*loop, len(targets))
	started := 0
	for _, t := range targets {
		l := p.loops[t.Name]
		if l != nil && l.Key == t.Key && l.interval == interval {
			delete(p.loops, t.Name)
		} else {
			l = p.start(t, interval, time.Duration(started/batchSize)*batchGap)
			started++
		}
		loops[t.Name] = l
		for _, name := range append([]string{l.Name}, l.Groups...) {
			p.byKick[name] = append(p.byKick[name], l)
		}
	}
	for _, l := range p.loops {
		l.stop()
	}
	p.loops = loops
}

// start needs p.mu.
func (p *Prober) start(t Target, interval, delay time.Duration) *loop {
	l := &loop{Target: t, interval: interval, retry: firstRetry}
	l.status = envelope.TargetStatus{Name: t.Name, Probe: envelope.ProbeDisabled}
	if interval > 0 && t.Check != nil {
		l.status.Probe = envelope.ProbePending
		l.timer = time.AfterFunc(delay, func() { p.run(l) })
	}
	return l
}

func (l *loop) stop() {
	if l.timer != nil {
		l.timer.Stop()
		l.timer = nil
	}
	if l.cancel != nil {
		l.cancel()
	}
}

// Status returns a target's Name, Probe and Message.
func (p *Prober) Status(name string) envelope.TargetStatus {
	p.mu.Lock()
	defer p.mu.Unlock()
	if l := p.loops[name]; l != nil {
		return l.status
	}
	return envelope.TargetStatus{Name: name, Probe: envelope.ProbePending}
}

// Kick asks for an early probe, as after a failed request. It never blocks.
func (p *Prober) Kick(name string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, l := range p.byKick[name] {
		if l.cancel != nil {
			l.kicked = true
		} else if early := l.ended.Add(kickGap); l.timer != nil && !l.ended.IsZero() && early.Before(l.due) {
			l.due = early
			l.timer.Reset(time.Until(early))
		}
	}
}

// Close stops all probes and waits for them.
func (p *Prober) Close() {
	p.Set(0, nil)
	p.wg.Wait()
}

// run makes one probe, and sets the timer for the next.
func (p *Prober) run(l *loop) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	if !p.begin(l, cancel) {
		return
	}
	defer p.wg.Done()
	outcome, err := l.Check(ctx)
	switch changed := p.end(l, outcome, err); {
	case !changed:
	case outcome == envelope.ProbeReachable:
		p.logger.Info("target is reachable", "target", l.Name)
	default:
		p.logger.Warn("target fails its probe", "target", l.Name, "probe", outcome, "error", err)
	}
}

// begin is false if the loop was stopped, or a kick has set off its timer twice.
func (p *Prober) begin(l *loop, cancel context.CancelFunc) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if l.timer == nil || l.cancel != nil {
		return false
	}
	l.cancel = cancel
	p.wg.Add(1)
	return true
}

// end records an outcome, and reports whether that differs from the last.
func (p *Prober) end(l *loop, outcome envelope.Probe, err error) (changed bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	l.cancel = nil
	if l.timer == nil {
		return false
	}
	changed = outcome != l.status.Probe
	l.status = envelope.TargetStatus{Name: l.Name, Probe: outcome}
	if err != nil {
		l.status.Message = err.Error()
	}
	wait := l.interval
	if outcome == envelope.ProbeReachable {
		l.retry = firstRetry
	} else {
		wait = min(wait, l.retry)
		l.retry = min(2*l.retry, lastRetry)
	}
	if l.kicked {
		wait = min(wait, kickGap)
		l.kicked = false
	}
	l.ended = time.Now()
	l.due = l.ended.Add(wait)
	l.timer.Reset(wait)
	return changed
}
