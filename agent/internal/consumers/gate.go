package consumers

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/tailmoor/tailmoor/agent/internal/kube"
)

const (
	// reviewInterval is how often held callers and open flows are looked at.
	reviewInterval = 500 * time.Millisecond
	// loadTimeout is how long one slow namespace may keep the others waiting.
	loadTimeout = 15 * time.Second
)

// Options configure a [Gate].
type Options struct {
	Account kube.Account
	Logger  *slog.Logger
	// EndFlows ends the open UDP flows of the callers that match.
	EndFlows func(match func(netip.Addr) bool)
}

// Gate decides who may call. It holds every caller until the first Set. Calls of
// Prepare, Set and Close must not overlap, and all else is safe for concurrent use.
type Gate struct {
	opts Options
	// api is nil until it is needed.
	api *kube.API

	running context.Context
	stop    context.CancelFunc
	wg      sync.WaitGroup

	mu sync.Mutex
	// namespaces is nil if everyone is admitted.
	namespaces map[string]*namespace
	pods       podIndex
	// loadingSince is set from the start of the check until the Pods have been read.
	loadingSince time.Time
	tcp, udp     heldCallers
	open         map[*conn]struct{}
	refusals     refusals
}

// New returns a gate that must be closed.
func New(opts Options) *Gate {
	g := &Gate{
		opts:         opts,
		namespaces:   map[string]*namespace{},
		pods:         podIndex{byAddress: map[netip.Addr][]*pod{}},
		loadingSince: time.Now(),
		tcp:          newHeldCallers(maxHeldConnections),
		udp:          newHeldCallers(maxHeldBytes),
		open:         map[*conn]struct{}{},
		refusals:     newRefusals(opts.Logger),
	}
	g.running, g.stop = context.WithCancel(context.Background())
	g.wg.Go(func() {
		for kube.Sleep(g.running, reviewInterval) {
			g.review()
		}
	})
	return g
}

// Prepare returns why Set cannot be given these namespaces. It changes no decision.
func (g *Gate) Prepare(namespaces []string) error {
	if len(namespaces) == 0 || g.api != nil {
		return nil
	}
	api, err := kube.NewAPI(g.opts.Account)
	if err != nil {
		return fmt.Errorf("egress.consumerNamespaces: %w", err)
	}
	g.api = api
	return nil
}

// Set admits the Pods of prepared namespaces, or everyone if there is none, and
// ends the connections and flows of all others.
func (g *Gate) Set(names []string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	removed := false
	for name, ns := range g.namespaces {
		if !slices.Contains(names, name) {
			ns.stop()
			g.pods.removeAll(ns)
			delete(g.namespaces, name)
			removed = true
		}
	}
	if len(names) == 0 {
		g.namespaces = nil
		g.loadingSince = time.Time{}
		g.admitAllHeldLocked()
		return
	}
	if g.namespaces == nil {
		g.namespaces = map[string]*namespace{}
		g.loadingSince = time.Now()
	}
	for _, name := range names {
		if g.namespaces[name] == nil {
			ctx, stop := context.WithCancel(g.running)
			ns := &namespace{name: name, pods: map[string]*pod{}, stop: stop}
			g.namespaces[name] = ns
			g.wg.Go(func() { g.follow(ctx, ns) })
		}
	}
	if removed {
		g.reviewConnectionsLocked()
	}
}

// Ready is nil once consumers can be told from others. It stays so while the API
// server is away.
func (g *Gate) Ready() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.loadingSince.IsZero() {
		return nil
	}
	const waiting = "the Pods of egress.consumerNamespaces have not been read yet"
	if failed := g.unwatchedLocked(); len(failed) > 0 {
		return fmt.Errorf("%s: %w", waiting, failed[0].err)
	}
	return errors.New(waiting)
}

// Close stops watching. The sockets that the gate guards must be closed first.
func (g *Gate) Close() {
	g.stop()
	g.wg.Wait()
	if g.api != nil {
		g.api.Close()
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, held := range []*heldCallers{&g.tcp, &g.udp} {
		for _, c := range held.takeIf(func(*caller) bool { return true }) {
			c.refuse()
		}
	}
}

// lookupLocked returns a caller's namespace, which is empty if everyone is admitted.
func (g *Gate) lookupLocked(address netip.Addr) (namespace string, admitted bool) {
	if g.namespaces == nil {
		return "", true
	}
	if p := g.pods.at(address); p != nil {
		return p.namespace, true
	}
	return "", false
}

func (g *Gate) isOutsider(address netip.Addr) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	_, admitted := g.lookupLocked(address.WithZone(""))
	return !admitted
}

func (g *Gate) review() {
	g.mu.Lock()
	g.finishLoadingLocked()
	g.expireHeldLocked()
	decided := g.namespaces != nil && g.loadingSince.IsZero()
	g.mu.Unlock()
	if decided {
		// A flow must not outlive its Pod, or the address's next owner would get its replies.
		g.opts.EndFlows(g.isOutsider)
	}
}

// finishLoadingLocked does not wait for a namespace that is denied: it may not exist yet.
func (g *Gate) finishLoadingLocked() {
	if g.loadingSince.IsZero() {
		return
	}
	answered := 0
	for _, ns := range g.namespaces {
		if ns.answered {
			answered++
		}
	}
	if answered > 0 && (answered == len(g.namespaces) || time.Since(g.loadingSince) > loadTimeout) {
		g.loadingSince = time.Time{}
		g.reviewConnectionsLocked()
	}
}
