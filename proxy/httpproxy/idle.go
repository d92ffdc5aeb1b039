package httpproxy

import (
	"context"
	"errors"
	"time"
)

var (
	errReadTimeout = errors.New("the read timeout ran out")
	errSendTimeout = errors.New("the send timeout ran out")
)

// idleTimer ends a context when one wait lasts too long. A nil one does nothing.
// It is safe for concurrent use.
type idleTimer struct {
	limit time.Duration
	timer *time.Timer
}

// newIdleTimer returns a timer that is stopped, or nil if there is no limit.
func newIdleTimer(limit time.Duration, cancel context.CancelCauseFunc, cause error) *idleTimer {
	if limit == 0 {
		return nil
	}
	// Until it is stopped below, it must not be able to fire.
	t := &idleTimer{limit: limit, timer: time.AfterFunc(time.Hour, func() { cancel(cause) })}
	t.stop()
	return t
}

func (t *idleTimer) restart() {
	if t != nil {
		t.timer.Reset(t.limit)
	}
}

func (t *idleTimer) stop() {
	if t != nil {
		t.timer.Stop()
	}
}
