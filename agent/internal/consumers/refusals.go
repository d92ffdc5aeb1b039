package consumers

import (
	"cmp"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/tailmoor/tailmoor/envelope"
)

const (
	// maxReported bounds each list in the status.
	maxReported = 8
	// logInterval is the least time between two lines about refusals, after the first few.
	logInterval = 10 * time.Second
)

// Why a caller is refused.
const (
	notAConsumer = "no Pod of consumerNamespaces has this address. If it is a node's, the caller is in the host's " +
		`network or the cluster masquerades traffic to Services, and only consumerNamespaces: ["*"] admits it`
	tooManyHeld = "no Pod of consumerNamespaces is known to have this address, and too many such callers are waiting"
)

func (g *Gate) whyUnknownLocked() string {
	failed := g.unwatchedLocked()
	if len(failed) == 0 {
		return notAConsumer
	}
	return fmt.Sprintf("%s. It may also be a new Pod of a namespace that cannot be watched, such as %s: %v",
		notAConsumer, failed[0].name, failed[0].err)
}

// unwatchedLocked returns the namespaces that have an error, sorted.
func (g *Gate) unwatchedLocked() []*namespace {
	var failed []*namespace
	for _, ns := range g.namespaces {
		if ns.err != nil {
			failed = append(failed, ns)
		}
	}
	slices.SortFunc(failed, func(a, b *namespace) int { return cmp.Compare(a.name, b.name) })
	return failed
}

// refusals remembers and logs a bounded part of all refusals.
type refusals struct {
	logger *slog.Logger
	lines  *rate.Limiter
	latest []envelope.Refusal
}

func newRefusals(logger *slog.Logger) refusals {
	return refusals{logger: logger, lines: rate.NewLimiter(rate.Every(logInterval), maxReported)}
}

func (r *refusals) note(address netip.Addr, why string) {
	repeated := false
	if i := slices.IndexFunc(r.latest, func(old envelope.Refusal) bool { return old.Address == address }); i >= 0 {
		// One address must not use up the lines of all.
		repeated = time.Since(r.latest[i].Time) < time.Minute
		r.latest = slices.Delete(r.latest, i, i+1)
	} else if len(r.latest) == maxReported {
		r.latest = slices.Delete(r.latest, 0, 1)
	}
	r.latest = append(r.latest, envelope.Refusal{Address: address, Time: time.Now(), Message: why})
	if !repeated && r.lines.Allow() {
		r.logger.Warn("refused a caller", "address", address, "cause", why)
	}
}

// Status is nil if everyone is admitted.
func (g *Gate) Status() *envelope.ConsumerStatus {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.namespaces == nil {
		return nil
	}
	failed := g.unwatchedLocked()
	status := &envelope.ConsumerStatus{
		Addresses: len(g.pods.byAddress),
		Unwatched: len(failed),
		Errors:    map[string]string{},
		Refusals:  slices.Clone(g.refusals.latest),
	}
	for _, ns := range failed[:min(len(failed), maxReported)] {
		status.Errors[ns.name] = ns.err.Error()
	}
	return status
}

// Refused counts the connections and the datagrams that were not admitted.
func (g *Gate) Refused() (tcp, udp uint64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.tcp.refused, g.udp.refused
}
