package consumers

import (
	"context"
	"errors"
	"time"
)

const (
	minRetry = time.Second
	maxRetry = 30 * time.Second
	// deniedGrace is how long the Pods of a namespace are remembered once the API
	// server denies them to us. One that is starting denies everything for a moment.
	deniedGrace = 30 * time.Second
)

// namespace is a consumer namespace. Gate.mu guards what changes in it.
type namespace struct {
	name string
	stop context.CancelFunc

	// pods goes by UID.
	pods map[string]*pod
	// answered is set once the API server has listed the Pods, or denied that.
	answered bool
	// err is why it is not being watched.
	err         error
	deniedSince time.Time
}

// follow keeps a namespace's Pods current until ctx ends.
func (g *Gate) follow(ctx context.Context, ns *namespace) {
	for backoff := minRetry; ; backoff = min(2*backoff, maxRetry) {
		started := time.Now()
		err := g.listAndWatch(ctx, ns)
		if !errors.Is(err, errExpired) {
			g.update(ns, func() { g.failLocked(ns, err) })
		}
		if time.Since(started) > maxRetry {
			backoff = minRetry
		}
		// A held caller may be this namespace's first Pod, so it cuts the wait short.
		for waited := minRetry; sleep(ctx, minRetry); waited += minRetry {
			if waited >= backoff || g.holdsAny() {
				break
			}
		}
		if g.api.retries.Wait(ctx) != nil {
			return
		}
	}
}

// listAndWatch returns only with an error.
func (g *Gate) listAndWatch(ctx context.Context, ns *namespace) error {
	pods, version, err := g.api.list(ctx, ns.name)
	if err != nil {
		return err
	}
	g.update(ns, func() { g.replaceLocked(ns, pods) })
	opened := func() { g.update(ns, func() { g.recoverLocked(ns) }) }
	changed := func(uid string, p *pod) { g.update(ns, func() { g.changeLocked(ns, uid, p) }) }
	for {
		started := time.Now()
		version, err = g.api.watch(ctx, ns.name, version, opened, changed)
		if err != nil {
			return err
		}
		if !sleep(ctx, minRetry-time.Since(started)) {
			return ctx.Err()
		}
	}
}

// update runs change under the lock, unless the namespace is no longer followed.
func (g *Gate) update(ns *namespace, change func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.namespaces[ns.name] == ns && g.running.Err() == nil {
		change()
	}
}

func (g *Gate) replaceLocked(ns *namespace, pods map[string]*pod) {
	for uid := range ns.pods {
		if pods[uid] == nil {
			g.pods.remove(ns, uid)
		}
	}
	for uid, p := range pods {
		g.changeLocked(ns, uid, p)
	}
	ns.answered = true
	ns.deniedSince = time.Time{}
	g.finishLoadingLocked()
}

func (g *Gate) changeLocked(ns *namespace, uid string, p *pod) {
	old := ns.pods[uid]
	wasStarting := old != nil && len(old.addresses) == 0
	if p == nil || p.finished && !wasStarting {
		g.pods.remove(ns, uid)
		return
	}
	if p.finished {
		p.until = time.Now().Add(lastCallTime)
	}
	g.pods.put(ns, uid, p)
	g.admitHeldLocked(p)
}

func (g *Gate) recoverLocked(ns *namespace) {
	if ns.err != nil {
		g.opts.Logger.Info("watching the Pods of a consumer namespace", "namespace", ns.name)
	}
	ns.err = nil
}

func (g *Gate) failLocked(ns *namespace, err error) {
	if ns.err == nil {
		g.opts.Logger.Warn("cannot watch the Pods of a consumer namespace", "namespace", ns.name, "error", err)
	}
	ns.err = err
	if !errors.Is(err, errDenied) {
		ns.deniedSince = time.Time{}
		return
	}
	ns.answered = true
	if ns.deniedSince.IsZero() {
		ns.deniedSince = time.Now()
	} else if time.Since(ns.deniedSince) >= deniedGrace {
		// The cluster goes on without us, and gives these addresses to others.
		g.pods.removeAll(ns)
	}
}
