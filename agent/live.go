package agent

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tailmoor/tailmoor/agent/internal/kube"
	"github.com/tailmoor/tailmoor/agent/internal/metrics"
	"github.com/tailmoor/tailmoor/agent/internal/node"
	"github.com/tailmoor/tailmoor/agent/internal/role"
	"github.com/tailmoor/tailmoor/agent/internal/state"
	"github.com/tailmoor/tailmoor/envelope"
)

const (
	nodePoll = 500 * time.Millisecond
	// resetGrace lets the resets of cut connections leave after the drain.
	resetGrace = time.Second
	// releaseTimeout, resetGrace and the default drain together fit in 30 seconds.
	releaseTimeout = 4 * time.Second
)

// live holds the state, and within that runs the node.
func (a *agent) live(ctx context.Context) error {
	if a.identity.Ephemeral {
		return a.runNodes(ctx, context.WithoutCancel(ctx), nil)
	}
	storage, err := a.lease(ctx)
	if err != nil {
		return unlessStopped(ctx, err)
	}
	keeper := state.Keep(storage, a.identity.Server, a.identity.Registration, a.logger)

	held, lose := context.WithCancel(context.WithoutCancel(ctx))
	var wg sync.WaitGroup
	wg.Go(func() {
		select {
		case <-storage.Lost():
			lose()
		case <-held.Done():
		}
	})
	err = a.runNodes(ctx, held, keeper)
	if held.Err() != nil {
		err = state.ErrLost
	}
	lose()
	wg.Wait()

	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseTimeout)
	defer cancel()
	failed := errors.Join(keeper.Close(last), storage.Release(last))
	if failed != nil && !errors.Is(failed, state.ErrLost) {
		a.logger.Warn("cannot release the state; a successor may have to wait for it", "error", failed)
	}
	return err
}

func (a *agent) lease(ctx context.Context) (state.Storage, error) {
	waiting := func(message string) { a.setState(envelope.NodeWaitingForLease, message) }
	if dir := a.identity.State.Dir; dir != "" {
		return state.LockDir(ctx, dir, waiting)
	}
	pod := a.opts.Pod
	client, err := state.NewSecretClient(pod.APIServer, pod.ServiceAccountDir, a.identity.State.Secret)
	if err != nil {
		return nil, err
	}
	a.setState(envelope.NodeWaitingForLease, "")
	return state.LeaseSecret(ctx, client, cmp.Or(pod.UID, rand.Text()), a.logger, waiting)
}

// runNodes joins and serves, again and again if the node is logged out. The
// end of ctx drains it; the end of held, the lease, stops it at once.
func (a *agent) runNodes(ctx, held context.Context, keeper *state.Keeper) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(held, cancel)()

	j := &joiner{agent: a, keeper: keeper, scratch: filepath.Join(a.identity.State.Dir, "tsnet")}
	if a.identity.State.Dir == "" {
		var err error
		j.scratch, err = os.MkdirTemp("", "tailmoor-")
		if err != nil {
			return fmt.Errorf("tsnet needs a writable temporary folder: %w", err)
		}
		defer os.RemoveAll(j.scratch)
	}
	for ctx.Err() == nil {
		n, err := j.join(ctx)
		if err != nil {
			return unlessStopped(ctx, err)
		}
		stopFollowing := j.followRoots(ctx, n)
		err = a.serve(ctx, held, n)
		stopFollowing()
		n.Close()
		if err != nil {
			return err
		}
	}
	return nil
}

// serve runs the role on a joined node, until ctx ends or the node has to join again.
func (a *agent) serve(ctx, held context.Context, n *node.Node) error {
	s, err := a.startRole(n)
	if err != nil {
		return &RejectedError{Cause: err}
	}
	var joined envelope.NodeStatus
	n.Report(&joined)
	a.logger.Info("joined the tailnet", "id", joined.ID, "name", joined.Name, "addresses", joined.Addresses)
	if want := a.identity.Port; want != 0 && joined.Port != want {
		a.logger.Warn("node.port is taken or not allowed; WireGuard uses another", "wanted", want, "port", joined.Port)
	}
	a.reloads.Observe(a.status)
	a.setState(envelope.NodeRunning, "")
	var calling sync.WaitGroup
	calls, hangUp := context.WithCancel(ctx)
	defer calling.Wait()
	defer hangUp()
	calling.Go(func() { n.CallBack(calls) })

	var timeout time.Duration
	if cause := a.watchNode(ctx, n); cause != nil {
		a.setState(envelope.NodeConnecting, cause.Error())
	} else {
		timeout = a.leave(held)
		n.SaveCallers()
	}
	a.stopReloads()
	defer a.forgetRole()
	drain, cancel := a.drainContext(held, timeout)
	defer cancel()
	s.role.Drain(drain)
	n.Flush(drain)
	last, cancel := context.WithTimeout(held, resetGrace)
	defer cancel()
	n.ResetAll(last)
	return nil
}

func (a *agent) startRole(n *node.Node) (*serving, error) {
	a.applying.Lock()
	defer a.applying.Unlock()
	registry := prometheus.NewRegistry()
	metrics.WatchRevoked(registry, n.Revoked)
	accessLog := metrics.AccessLog{Logger: a.opts.AccessLog, Enabled: a.logsAccess.Load}
	if roleOf(a.config.envelope) != roleEgress {
		accessLog.Identify = n.Identify
	}
	r, err := newRole(a.config.envelope, role.Env{
		Node: n, Logger: a.logger, Metrics: registry, DrainTimeout: a.opts.DrainTimeout,
		Traffic: metrics.NewTraffic(registry, accessLog), Dial: a.opts.Dial, Quota: a.quota,
		Sockets:       &a.sockets,
		StatusAddress: addressOf(a.opts.StatusListener),
		Account:       kube.Account{APIServer: a.opts.Pod.APIServer, Dir: a.opts.Pod.ServiceAccountDir},
	})
	if err != nil {
		return nil, err
	}
	if err := a.applyFirst(r); err != nil {
		now, cancel := context.WithCancel(context.Background())
		cancel()
		r.Drain(now)
		return nil, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.serving = &serving{node: n, role: r, metrics: registry}
	return a.serving, nil
}

// stopReloads waits for a reload under way, and leaves later ones only access to change.
func (a *agent) stopReloads() {
	a.applying.Lock()
	defer a.applying.Unlock()
	a.serving.draining = true
}

func (a *agent) forgetRole() {
	a.applying.Lock()
	defer a.applying.Unlock()
	a.mu.Lock()
	defer a.mu.Unlock()
	a.serving = nil
}

// watchNode returns why the node has to join again, or nil when ctx ends.
func (a *agent) watchNode(ctx context.Context, n *node.Node) error {
	poll := time.NewTicker(nodePoll)
	defer poll.Stop()
	connected := true
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-poll.C:
		}
		if n.LoggedOut() {
			return errors.New("the node was expired or logged out")
		}
		switch {
		case connected == n.ControlConnected():
		case connected:
			connected = false
			a.logger.Warn("lost the control server; still serving")
		default:
			connected = true
			a.logger.Info("the control server is back")
		}
	}
}

// unlessStopped drops an error that comes of being told to stop.
func unlessStopped(ctx context.Context, err error) error {
	select {
	case <-ctx.Done():
		return nil
	default:
		return err
	}
}
