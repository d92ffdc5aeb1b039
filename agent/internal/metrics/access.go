package metrics

import (
	"errors"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tailmoor/tailmoor/proxy/access"
)

// accessCounts counts, by target, the callers that the agent itself keeps out.
type accessCounts struct {
	refusals, revocations *prometheus.CounterVec

	mu      sync.RWMutex
	targets map[string]bool
}

func newAccessCounts(counter func(name, help string, labels ...string) *prometheus.CounterVec) *accessCounts {
	return &accessCounts{
		refusals: counter("access_refusals_total",
			"Requests, connections and UDP flows that were refused because the caller has no access.", "target"),
		revocations: counter("access_revocations_total",
			"Open requests, connections and UDP flows that were ended because the caller lost access.", "target"),
	}
}

// SetGuardedTargets names the targets to count refusals for, and drops the series of all others.
func (t *Traffic) SetGuardedTargets(names []string) {
	a := t.access
	a.mu.Lock()
	defer a.mu.Unlock()
	next := map[string]bool{}
	for _, name := range names {
		next[name] = true
		if len(names) <= maxEagerTargets {
			a.refusals.WithLabelValues(name)
			a.revocations.WithLabelValues(name)
		}
	}
	for name := range a.targets {
		if !next[name] {
			a.refusals.DeleteLabelValues(name)
			a.revocations.DeleteLabelValues(name)
		}
	}
	a.targets = next
}

// count takes the error of a record, and ignores those that are not about access.
func (a *accessCounts) count(target string, err error) {
	var series *prometheus.CounterVec
	switch {
	case errors.Is(err, access.ErrRefused):
		series = a.refusals
	case errors.Is(err, access.ErrEnded):
		series = a.revocations
	default:
		return
	}
	a.mu.RLock()
	defer a.mu.RUnlock()
	if a.targets[target] {
		series.WithLabelValues(target).Inc()
	}
}
