package proxy

import (
	"log/slog"
	"strings"
	"sync/atomic"
	"time"
)

// warnInterval is the least time between two warnings about one target.
const warnInterval = 10 * time.Second

func orDiscard(logger *slog.Logger) *slog.Logger {
	if logger == nil {
		return slog.New(slog.DiscardHandler)
	}
	return logger
}

// health logs when a target starts and stops failing, rather than each failure.
type health struct {
	logger   *slog.Logger
	failing  atomic.Bool
	warnedAt atomic.Pointer[time.Time]
}

func newHealth(logger *slog.Logger, target string) *health {
	return &health{logger: logger.With("target", target)}
}

func (h *health) failed(err error) {
	if last := h.warnedAt.Load(); last != nil && time.Since(*last) < warnInterval {
		return
	}
	if !h.failing.Swap(true) {
		h.warnedAt.Store(new(time.Now()))
		h.logger.Warn("the backend is failing", "error", err)
	}
}

func (h *health) succeeded() {
	if h.failing.Load() && h.failing.Swap(false) {
		h.logger.Info("the backend answers again")
	}
}

// serverLog takes the lines of net/http. Most are about a client's bad
// handshake or frame, which any peer can cause at will.
type serverLog struct{ logger *slog.Logger }

func (l serverLog) Write(p []byte) (int, error) {
	line := strings.TrimSpace(string(p))
	if strings.HasPrefix(line, "http: panic") || strings.HasPrefix(line, "http2: panic") {
		l.logger.Error("a request panicked", "detail", line)
	} else {
		l.logger.Debug("a client's connection failed", "detail", line)
	}
	return len(p), nil
}
