package agent

import (
	"context"
	"net/http"
	"time"

	"github.com/tailmoor/tailmoor/envelope"
)

// dismissedDrain is what work in flight gets once the agent is dismissed. With
// resetGrace it stays within 2 seconds.
const dismissedDrain = 500 * time.Millisecond

// leave reports that the agent is going, and serves on while that gets round:
// to DNS, to the caches of clients, or to a Service's endpoints. It waits for
// nobody's answer, so it ends with the controller down too. It returns the
// time that the drain may take.
func (a *agent) leave(held context.Context) time.Duration {
	wasReady := a.status().Ready
	a.setState(envelope.NodeDraining, "")
	a.mu.Lock()
	leave := a.config.envelope.Leave
	a.mu.Unlock()
	if delay := time.Duration(leave.Delay); delay > 0 && wasReady {
		a.logger.Info("leaving; new connections are taken for a while", "delay", delay.String())
		select {
		case <-time.After(delay):
		case <-a.dismissed.Done():
		case <-held.Done():
		}
	}
	if leave.Drain > 0 {
		return min(time.Duration(leave.Drain), a.opts.DrainTimeout)
	}
	return a.opts.DrainTimeout
}

// drainContext ends after timeout, with held, or soon after a dismissal.
func (a *agent) drainContext(held context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	drain, cancel := context.WithTimeout(held, timeout)
	unwatch := context.AfterFunc(a.dismissed, func() { time.AfterFunc(dismissedDrain, cancel) })
	return drain, func() {
		unwatch()
		cancel()
	}
}

// dismiss needs no credentials, since it only hastens a stop that is under way.
func (a *agent) dismiss(w http.ResponseWriter, _ *http.Request) {
	a.mu.Lock()
	leaving := a.state == envelope.NodeDraining
	a.mu.Unlock()
	if !leaving {
		http.Error(w, "the agent has not been told to stop", http.StatusConflict)
		return
	}
	a.hasten()
	w.WriteHeader(http.StatusAccepted)
}
