package health

import (
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/tailmoor/tailmoor/proxy"
)

// warnInterval is the least time between two warnings about one target.
const warnInterval = 10 * time.Second

// OrDiscard returns logger, or one that discards everything if that is nil.
func OrDiscard(logger *slog.Logger) *slog.Logger {
	if logger == nil {
		return slog.New(slog.DiscardHandler)
	}
	return logger
}

// Tracker follows one backend. It is safe for concurrent use.
type Tracker struct {
	logger   *slog.Logger
	failing  atomic.Bool
	warnedAt atomic.Pointer[time.Time]
}

// New returns the tracker of a target's backend. It logs attrs after the target.
func New(logger *slog.Logger, target string, attrs ...any) *Tracker {
	return &Tracker{logger: logger.With("target", target).With(attrs...)}
}

// Failed warns if the backend was working until now.
func (h *Tracker) Failed(err error) {
	if last := h.warnedAt.Load(); last != nil && time.Since(*last) < warnInterval {
		return
	}
	if !h.failing.Swap(true) {
		h.warnedAt.Store(new(time.Now()))
		h.logger.Warn("the backend is failing", "error", err)
	}
}

// Succeeded logs the recovery if the backend was failing.
func (h *Tracker) Succeeded() {
	if h.failing.Load() && h.failing.Swap(false) {
		h.logger.Info("the backend answers again")
	}
}

// Untracked returns a destination whose failures are not logged.
func Untracked(dest proxy.Destination) *Destination {
	return &Destination{dest, &Tracker{logger: OrDiscard(nil)}}
}

// Destination is a forwarder's destination with its tracker.
type Destination struct {
	proxy.Destination
	Health *Tracker
}

// FollowedBy returns what replaces d, which may be nil. A target keeps
// its health, so that an update neither repeats a warning nor hides a recovery.
func (d *Destination) FollowedBy(next proxy.Destination, logger *slog.Logger) *Destination {
	if d != nil && d.Target == next.Target {
		return &Destination{next, d.Health}
	}
	return &Destination{next, New(logger, next.Target)}
}
