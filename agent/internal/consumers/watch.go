package consumers

import (
	"context"
	"errors"
	"net/url"
	"time"

	"github.com/tailmoor/tailmoor/agent/internal/kube"
)

// deniedGrace is how long the Pods of a namespace are remembered once the API
// server denies them to us. One that is starting denies everything for a moment.
const deniedGrace = 30 * time.Second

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
	watch := kube.Watch[podObject, pod]{
		API: g.api, Kind: "Pods", Path: "/api/v1/namespaces/" + ns.name + "/pods",
		ListSelector: url.Values{"fieldSelector": {"status.phase!=Succeeded,status.phase!=Failed"}},
		Listed:       func(pods map[string]*pod) { g.update(ns, func() { g.replaceLocked(ns, pods) }) },
		Opened:       func() { g.update(ns, func() { g.recoverLocked(ns) }) },
		Changed:      func(uid string, p *pod) { g.update(ns, func() { g.changeLocked(ns, uid, p) }) },
		Failed:       func(err error) { g.update(ns, func() { g.failLocked(ns, err) }) },
		// A held caller may be this namespace's first Pod.
		Hurry: g.holdsAny,
	}
	watch.Run(ctx)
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
	if !errors.Is(err, kube.ErrDenied) {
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
