package ingress

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/tailmoor/tailmoor/agent/internal/probe"
	"github.com/tailmoor/tailmoor/agent/internal/role"
	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy"
	"github.com/tailmoor/tailmoor/proxy/access"
	"github.com/tailmoor/tailmoor/proxy/httpproxy"
)

// recheckInterval is how often the access of what is open is checked again. No
// timer is set for a set's expiry, because timers ignore a jump of the wall clock.
const recheckInterval = 200 * time.Millisecond

// Role implements role.Role.
type Role struct {
	env    role.Env
	dial   proxy.DialFunc
	prober *probe.Prober
	web    *httpproxy.Server
	guard  *access.Guard
	cert   httpproxy.Certificate

	// acceptsRoutes is for Apply alone.
	acceptsRoutes bool
	// ports is for Apply and Drain alone.
	ports map[portKey]*port
	// wg counts accept loops, and removed ports that are still draining.
	wg sync.WaitGroup
	// cutRemoved ends the connections of removed ports.
	removed    context.Context
	cutRemoved context.CancelFunc
	// stopRechecks returns when access is no longer checked again.
	stopRechecks func()

	mu      sync.Mutex // keeps Report and Ready from seeing half an Apply
	current *applied
}

// applied is the outcome of one Apply.
type applied struct {
	envelope *envelope.Envelope
	bundles  map[string]envelope.FileStatus // by backend.key
	cert     envelope.FileStatus
	// portErr says which ports could not be opened.
	portErr error
}

// New returns an ingress that publishes nothing yet.
func New(env role.Env) *Role {
	r := &Role{env: env, prober: probe.New(env.Logger), ports: map[portKey]*port{}}
	r.dial = env.Sockets.Dialer(env.Dial)
	r.removed, r.cutRemoved = context.WithCancel(context.Background())
	r.web = httpproxy.NewServer(httpproxy.Options{
		Certificate: &r.cert, Dial: r.dial, Identify: env.Node.Identify, Observe: r.observeRequest, Logger: env.Logger,
		Quota: env.Quota,
	})
	r.guard = access.NewGuard(env.Node.Identify)
	r.stopRechecks = r.startRechecks()
	r.current = &applied{envelope: &envelope.Envelope{}}
	return r
}

// startRechecks ends the work of callers who lose access between two envelopes:
// to the clock, to a change of their node, or with a capability. The node does
// not, since the policy may well leave their port open.
func (r *Role) startRechecks() (stop func()) {
	done := make(chan struct{})
	var wg sync.WaitGroup
	wg.Go(func() {
		ticker := time.NewTicker(recheckInterval)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				r.web.Recheck()
				r.guard.Recheck()
			case <-done:
				return
			}
		}
	})
	return func() {
		close(done)
		wg.Wait()
	}
}

// Apply implements role.Role. It refuses no envelope, since the one before may
// admit callers that this one keeps out.
func (r *Role) Apply(e *envelope.Envelope, files role.Files) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	names := map[envelope.Mode][]string{}
	var all []string
	for _, t := range e.Targets {
		names[t.Mode] = append(names[t.Mode], t.Name)
		all = append(all, t.Name)
	}
	r.env.Traffic.SetGuardedTargets(all)
	r.env.Traffic.SetTargets(names[envelope.ModeHTTP], names[envelope.ModeTCP])
	r.env.Traffic.SetUDPTargets(names[envelope.ModeUDP])

	next := &applied{envelope: e}
	if e.TLS != nil {
		// A refusal is in the certificate's status.
		_ = r.cert.Update(files[e.TLS.CertFile], files[e.TLS.KeyFile], e.CertificateDNSNames)
		next.cert = r.cert.Status().FileStatus
	}
	next.bundles = r.web.Update(e.Targets, files, e.Callers...)
	next.portErr = r.setPorts(e, r.guard.Update(e.Targets, e.Callers...))
	r.setAcceptRoutes(e.NamesRoutedCallers())
	r.prober.Set(e.ProbeInterval.Or(envelope.DefaultProbeInterval), r.probes(e, files))
	r.logChanges(r.current, next)
	r.current = next
	return nil
}

// Restrict implements role.Restricter.
func (r *Role) Restrict(e *envelope.Envelope, files role.Files) {
	r.web.Update(e.Targets, files, e.Callers...)
	r.guard.Update(e.Targets, e.Callers...)
}

// setAcceptRoutes lets callers behind a subnet router reach the agent, or keeps them
// away. After a failure, the next Apply tries again.
func (r *Role) setAcceptRoutes(accept bool) {
	if accept == r.acceptsRoutes {
		return
	}
	if err := r.env.Node.SetAcceptRoutes(accept); err != nil {
		r.env.Logger.Warn("cannot follow the envelope's callers behind subnet routers", "error", err)
		return
	}
	r.acceptsRoutes = accept
}

func (r *Role) logChanges(before, after *applied) {
	log := func(what string, before, after envelope.FileStatus, args ...any) {
		switch {
		case before == after:
		case after.Error != "":
			r.env.Logger.Warn(what+" is unusable", append(args, "error", after.Error)...)
		case after.Digest != "":
			r.env.Logger.Info(what+" loaded", append(args, "digest", after.Digest)...)
		}
	}
	log("certificate", before.cert, after.cert)
	for name, bundle := range after.bundles {
		log("CA bundle", before.bundles[name], bundle, "target", name)
	}
}

func (r *Role) observeRequest(record httpproxy.RequestRecord) {
	r.env.Traffic.ObserveRequest(record)
	if record.Err != nil && record.Status == http.StatusBadGateway {
		r.prober.Kick(record.Target)
	}
}

func (r *Role) observeConn(record proxy.ConnRecord) {
	r.env.Traffic.ObserveConn(record)
	if !record.Connected && !errors.Is(record.Err, access.ErrRefused) {
		r.prober.Kick(record.Target)
	}
}

// Report implements role.Role.
func (r *Role) Report(status *envelope.Status) {
	r.mu.Lock()
	defer r.mu.Unlock()
	current := r.current
	if current.envelope.TLS != nil {
		status.Certificate = new(r.cert.Status())
	}
	for _, t := range current.envelope.Targets {
		status.Targets = append(status.Targets, r.statusOf(t))
	}
}

// Ready implements role.Role.
func (r *Role) Ready() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	current := r.current
	if len(current.envelope.Targets) == 0 {
		return errors.New("no port is open yet")
	}
	if current.portErr != nil {
		return current.portErr
	}
	if current.envelope.TLS != nil {
		if err := r.cert.Ready(); err != nil {
			return err
		}
	}
	for _, t := range current.envelope.Targets {
		for _, b := range backendsOf(t) {
			if cause := current.bundles[b.key].Error; cause != "" {
				return fmt.Errorf("%s: %s", b.label, cause)
			}
		}
	}
	return nil
}

// Drain implements role.Role.
func (r *Role) Drain(ctx context.Context) {
	defer r.stopRechecks()
	defer r.cutRemoved()
	defer context.AfterFunc(ctx, r.cutRemoved)()
	for _, p := range r.ports {
		r.remove(p)
	}
	r.noteCut(r.web.Shutdown(ctx))
	r.wg.Wait()
	r.prober.Close()
}

func (r *Role) noteCut(err error) {
	if err != nil {
		r.env.Logger.Warn("cut connections that did not finish in time")
	}
}
