package egress

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tailmoor/tailmoor/agent/internal/metrics"
	"github.com/tailmoor/tailmoor/agent/internal/node"
	"github.com/tailmoor/tailmoor/agent/internal/ports"
	"github.com/tailmoor/tailmoor/agent/internal/probe"
	"github.com/tailmoor/tailmoor/agent/internal/role"
	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy"
	"github.com/tailmoor/tailmoor/proxy/tcpproxy"
)

// Role implements role.Role.
type Role struct {
	env    role.Env
	prober *probe.Prober
	ports  *listeners
	names  atomic.Pointer[snapshot]

	mu       sync.Mutex
	targets  []*target
	interval time.Duration
}

// snapshot spares each connection a pass over the whole netmap.
type snapshot struct {
	node.Names
	taken time.Time
}

// New returns an egress with no targets, whose node accepts subnet routes.
func New(env role.Env) (*Role, error) {
	if err := env.Node.AcceptRoutes(); err != nil {
		return nil, err
	}
	r := &Role{env: env, prober: probe.New(env.Logger)}
	r.ports = newListeners(ports.Options{
		TCP: tcpproxy.Options{Observe: r.observe, Logger: env.Logger, Quota: env.Quota},
		UDP: env.UDPOptions(), DrainTimeout: env.DrainTimeout,
	}, env.Account)
	r.ports.sockets = env.Sockets
	metrics.WatchConsumers(env.Metrics, r.ports.gate)
	return r, nil
}

// Apply implements role.Role.
func (r *Role) Apply(e *envelope.Envelope, _ role.Files) error {
	if err := r.ports.gate.Prepare(e.Egress.ConsumerNamespaces); err != nil {
		return err
	}
	r.mu.Lock()
	old := r.targets
	r.mu.Unlock()
	var targets []*target
	names := map[string][]string{} // by network
	destinations := map[socket]proxy.Destination{}
	for _, spec := range e.Egress.Targets {
		t := &target{resolver: newResolver(spec, r.env.Node), names: r.currentNames}
		if i := slices.IndexFunc(old, func(o *target) bool { return reflect.DeepEqual(o.target, spec) }); i >= 0 {
			t = old[i]
		}
		at := t.socket()
		targets = append(targets, t)
		names[at.network] = append(names[at.network], spec.Name)
		destinations[at] = proxy.Destination{Target: spec.Name, Dial: t.dial}
	}
	if !slices.Equal(targets, old) || r.ports.broken() != nil {
		if err := r.ports.set(destinations); err != nil {
			return err
		}
		r.env.Traffic.SetTargets(nil, names["tcp"])
		r.env.Traffic.SetUDPTargets(names["udp"])
	}
	r.ports.gate.Set(e.Egress.ConsumerNamespaces)
	r.setTargets(targets, e.ProbeInterval.Or(envelope.DefaultProbeInterval))
	return nil
}

func (r *Role) setTargets(targets []*target, interval time.Duration) {
	r.mu.Lock()
	old := r.targets
	r.targets = targets
	r.interval = interval
	r.setProbesLocked()
	r.mu.Unlock()
	for _, t := range old {
		if !slices.Contains(targets, t) {
			t.close()
			r.ports.endFlows(t.socket())
		}
	}
	for _, t := range targets {
		if !slices.Contains(old, t) {
			t.start(func() {
				r.mu.Lock()
				defer r.mu.Unlock()
				r.setProbesLocked()
			}, func() { r.ports.endFlows(t.socket()) })
		}
	}
}

// setProbesLocked has each target that now leads elsewhere probed anew.
func (r *Role) setProbesLocked() {
	var probes []probe.Target
	for _, t := range r.targets {
		if p, ok := t.probe(); ok {
			probes = append(probes, p)
		}
	}
	r.prober.Set(r.interval, probes)
}

func (r *Role) currentNames() node.Names {
	s := r.names.Load()
	if s == nil || time.Since(s.taken) > refreshInterval/2 {
		s = &snapshot{taken: time.Now(), Names: r.env.Node.Names()}
		r.names.Store(s)
	}
	return s.Names
}

func (r *Role) observe(record proxy.ConnRecord) {
	r.env.Traffic.ObserveConn(record)
	if !record.Connected {
		r.prober.Kick(record.Target)
	}
}

// Report implements role.Role.
func (r *Role) Report(status *envelope.Status) {
	status.Consumers = r.ports.gate.Status()
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, t := range r.targets {
		status.Targets = append(status.Targets, t.status(r.prober.Status(t.target.Name)))
	}
}

// Ready implements role.Role. A target that cannot be reached does not take the
// others away, but a port that is not open does: another replica may have it.
func (r *Role) Ready() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.targets) == 0 {
		return errors.New("no port is open")
	}
	if err := r.ports.broken(); err != nil {
		return err
	}
	return r.ports.gate.Ready()
}

// Drain implements role.Role.
func (r *Role) Drain(ctx context.Context) {
	r.ports.drain(ctx)
	r.setTargets(nil, 0)
	r.prober.Close()
}
