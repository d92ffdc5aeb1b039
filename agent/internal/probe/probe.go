package probe

import (
	"context"
	"log/slog"
	"slices"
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
}

type loop struct {
	Target
	interval time.Duration
	stop     context.CancelFunc
	kick     chan struct{}
	status   envelope.TargetStatus // guarded by Prober.mu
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
	for _, t := range targets {
		if l := p.loops[t.Name]; l != nil && l.Key == t.Key && l.interval == interval {
			loops[t.Name] = l
			delete(p.loops, t.Name)
			continue
		}
		ctx, stop := context.WithCancel(context.Background())
		l := &loop{Target: t, interval: interval, stop: stop, kick: make(chan struct{}, 1)}
		l.status = envelope.TargetStatus{Name: t.Name, Probe: envelope.ProbeDisabled}
		if interval > 0 && t.Check != nil {
			l.status.Probe = envelope.ProbePending
			p.wg.Go(func() { p.run(ctx, l) })
		}
		loops[t.Name] = l
	}
	for _, l := range p.loops {
		l.stop()
	}
	p.loops = loops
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
	for _, l := range p.loops {
		if l.Name != name && !slices.Contains(l.Groups, name) {
			continue
		}
		select {
		case l.kick <- struct{}{}:
		default:
		}
	}
}

// Close stops all probes and waits for them.
func (p *Prober) Close() {
	p.Set(0, nil)
	p.wg.Wait()
}

func (p *Prober) run(ctx context.Context, l *loop) {
	retry := firstRetry
	for {
		checkCtx, cancel := context.WithTimeout(ctx, timeout)
		outcome, err := l.Check(checkCtx)
		cancel()
		if ctx.Err() != nil {
			return
		}
		p.record(l, outcome, err)
		wait := l.interval
		if outcome == envelope.ProbeReachable {
			retry = firstRetry
		} else {
			wait = min(wait, retry)
			retry = min(2*retry, lastRetry)
		}
		if !l.sleep(ctx, wait) {
			return
		}
	}
}

// sleep waits for the next probe, and returns false if there is none.
func (l *loop) sleep(ctx context.Context, wait time.Duration) bool {
	due := time.After(wait)
	gap := time.After(kickGap)
	var kick <-chan struct{}
	for {
		select {
		case <-ctx.Done():
			return false
		case <-gap:
			kick = l.kick
		case <-kick:
			return true
		case <-due:
			return true
		}
	}
}

func (p *Prober) record(l *loop, outcome envelope.Probe, err error) {
	status := envelope.TargetStatus{Name: l.Name, Probe: outcome}
	if err != nil {
		status.Message = err.Error()
	}
	p.mu.Lock()
	before := l.status.Probe
	l.status = status
	p.mu.Unlock()
	switch outcome {
	case before:
	case envelope.ProbeReachable:
		p.logger.Info("target is reachable", "target", l.Name)
	default:
		p.logger.Warn("target fails its probe", "target", l.Name, "probe", outcome, "error", err)
	}
}
