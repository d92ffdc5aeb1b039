package probe

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/tailmoor/tailmoor/envelope"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type backend struct {
	down   atomic.Bool
	probes atomic.Int64
}

func (b *backend) target(key string) Target {
	return Target{Name: "db", Key: key, Check: func(context.Context) (envelope.Probe, error) {
		b.probes.Add(1)
		if b.down.Load() {
			return envelope.ProbeUnreachable, errors.New("down")
		}
		return envelope.ProbeReachable, nil
	}}
}

// onFakeClock hands test a function that lets time pass and checks the outcome.
func onFakeClock(t *testing.T, test func(p *Prober, b *backend, after func(time.Duration, envelope.Probe, int64))) {
	synctest.Test(t, func(t *testing.T) {
		p := New(slog.New(slog.DiscardHandler))
		b := new(backend)
		defer p.Close()
		test(p, b, func(wait time.Duration, outcome envelope.Probe, probes int64) {
			t.Helper()
			time.Sleep(wait)
			synctest.Wait()
			if got, count := p.Status("db"), b.probes.Swap(0); got.Probe != outcome || count != probes {
				t.Fatalf("%+v after %d probes, want %s after %d", got, count, outcome, probes)
			}
		})
	})
}

func TestAFailingTargetIsProbedSoonAndAHealthyOneRarely(t *testing.T) {
	onFakeClock(t, func(p *Prober, b *backend, after func(time.Duration, envelope.Probe, int64)) {
		b.down.Store(true)
		p.Set(time.Hour, []Target{b.target("a")})
		after(16*time.Second, envelope.ProbeUnreachable, 7)
		after(time.Minute, envelope.ProbeUnreachable, 6)
		b.down.Store(false)
		after(lastRetry, envelope.ProbeReachable, 1)
		after(time.Hour, envelope.ProbeReachable, 1)
	})
}

func TestOnlyAChangeProbesAtOnce(t *testing.T) {
	onFakeClock(t, func(p *Prober, b *backend, after func(time.Duration, envelope.Probe, int64)) {
		p.Set(time.Hour, []Target{b.target("a")})
		after(0, envelope.ProbeReachable, 1)
		p.Set(time.Hour, []Target{b.target("a")})
		after(0, envelope.ProbeReachable, 0)
		p.Set(time.Hour, []Target{b.target("b")})
		after(0, envelope.ProbeReachable, 1)
		p.Set(0, []Target{b.target("b")})
		p.Kick("db")
		after(2*time.Hour, envelope.ProbeDisabled, 0)
	})
}

func TestAFloodOfKicksIsOneProbe(t *testing.T) {
	onFakeClock(t, func(p *Prober, b *backend, after func(time.Duration, envelope.Probe, int64)) {
		p.Set(time.Hour, []Target{b.target("a")})
		after(0, envelope.ProbeReachable, 1)
		for range 100 {
			p.Kick("db")
			synctest.Wait()
		}
		after(time.Minute, envelope.ProbeReachable, 1)
	})
}

func TestAStalledTargetTimesOutAndForgetsItsOldOutcome(t *testing.T) {
	onFakeClock(t, func(p *Prober, b *backend, after func(time.Duration, envelope.Probe, int64)) {
		p.Set(time.Hour, []Target{b.target("a")})
		after(0, envelope.ProbeReachable, 1)
		p.Set(time.Hour, []Target{{Name: "db", Key: "b", Check: func(ctx context.Context) (envelope.Probe, error) {
			<-ctx.Done()
			return envelope.ProbeUnreachable, ctx.Err()
		}}})
		after(0, envelope.ProbePending, 0)
		after(timeout, envelope.ProbeUnreachable, 0)
	})
}
