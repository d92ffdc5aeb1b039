package ingress

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/tailmoor/tailmoor/agent/internal/endpoints"
	"github.com/tailmoor/tailmoor/agent/internal/ports"
	"github.com/tailmoor/tailmoor/agent/internal/probe"
	"github.com/tailmoor/tailmoor/agent/internal/role"
	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy"
	"github.com/tailmoor/tailmoor/proxy/access"
	"github.com/tailmoor/tailmoor/proxy/balance"
	"github.com/tailmoor/tailmoor/proxy/httpproxy"
	"github.com/tailmoor/tailmoor/proxy/tcpproxy"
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
	trail  *access.Trail
	ports  *ports.Set[portKey]
	// directory has what follower knows of the backends' Services.
	directory balance.Directory
	follower  *endpoints.Follower

	// These three are for Apply and Drain alone.
	acceptsRoutes bool
	dialers       map[portKey]*portDialer
	// streamDialers goes by the ID of a tls route.
	streamDialers map[string]*portDialer
	// stopRechecks returns when access is no longer checked again.
	stopRechecks func()

	mu      sync.Mutex // keeps Report and Ready from seeing half an Apply
	current *applied
}

// New returns an ingress that publishes nothing yet.
func New(env role.Env) *Role {
	r := &Role{env: env, prober: probe.New(env.Logger), current: &applied{given: new(envelope.Envelope)}}
	r.dial = env.Sockets.Dialer(env.Dial)
	r.ports = ports.NewSet[portKey](ports.Options{
		TCP: tcpproxy.Options{Observe: r.observeConn, Logger: env.Logger, Quota: env.Quota},
		UDP: env.UDPOptions(), DrainTimeout: env.DrainTimeout,
	})
	r.follower = endpoints.New(endpoints.Options{
		Account: env.Account, Directory: &r.directory, Logger: env.Logger,
		Changed: func(service envelope.Service) { r.prober.Kick(serviceGroup(service)) },
	})
	r.guard = access.NewGuard(env.Node.Identify)
	r.trail = r.guard.KeepTrail(env.Logger, env.Node.Reaches)
	r.web = httpproxy.NewServer(httpproxy.Options{
		Endpoints: &r.directory, Dial: r.dial, Identify: env.Node.Identify, Observe: r.observeRequest,
		ObserveConn: r.observeConn, Logger: env.Logger, Quota: env.Quota, Trail: r.trail,
	})
	r.stopRechecks = r.startRechecks()
	return r
}

// startRechecks ends the work of callers who lose access between two envelopes:
// to the clock, to a change of their node, or with a capability. The node does
// not, since the policy may well leave their port open.
func (r *Role) startRechecks() (stop func()) {
	return r.trail.Keep(recheckInterval, func() {
		r.web.Recheck()
		r.guard.Recheck()
	})
}

// Apply implements role.Role. It refuses no envelope, since the one before may
// admit callers that this one keeps out.
func (r *Role) Apply(e *envelope.Envelope, files role.Files) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	next := r.current.followedBy(e, files)
	next.bundles = r.current.bundles
	if !next.sameInput(r.current) || r.current.portErr != nil {
		next.count(r.env.Traffic)
		gates := r.guard.Update(&next.long)
		next.bundles = r.web.Update(next.webConfig(r.setStreams(next, gates)))
		next.portErr = r.setPorts(next, gates)
		r.prober.Set(e.ProbeInterval.Or(envelope.DefaultProbeInterval), r.probes(next))
	}
	r.follower.Set(next.services())
	r.setAcceptRoutes(e.NamesRoutedCallers())
	r.logChanges(r.current, next)
	r.current = next
	return nil
}

// Restrict implements role.Restricter.
func (r *Role) Restrict(e *envelope.Envelope, files role.Files) {
	r.mu.Lock()
	defer r.mu.Unlock()
	long := e.LongForm()
	r.web.Update(httpproxy.Config{Envelope: &long, Certificates: r.current.certificates, Bundles: files})
	r.guard.Update(&long)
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
	for name, status := range after.certificateStatus {
		log("certificate", before.certificateStatus[name], status, "name", name)
	}
	for name, status := range after.clientCAs {
		log("client CA bundle", before.clientCAs[name], status, "listener", name)
	}
	for name, bundle := range after.bundles {
		log("CA bundle", before.bundles[name], bundle, "target", name)
	}
}

func (r *Role) observeRequest(record httpproxy.RequestRecord) {
	r.env.Traffic.ObserveRequest(record)
	if record.Err != nil && record.Status == http.StatusBadGateway {
		r.prober.Kick(record.Backend)
	}
}

func (r *Role) observeConn(record proxy.ConnRecord) {
	r.env.Traffic.ObserveConn(record)
	if !record.Connected && !errors.Is(record.Err, access.ErrRefused) {
		r.prober.Kick(targetGroup(record.Target))
	}
}

// Drain implements role.Role.
func (r *Role) Drain(ctx context.Context) {
	defer r.stopRechecks()
	r.ports.RemoveAll()
	var wg sync.WaitGroup
	wg.Go(func() { r.ports.Drain(ctx) })
	if r.web.Shutdown(ctx) != nil {
		r.env.Logger.Warn("cut connections that did not finish in time")
	}
	wg.Wait()
	for _, dialer := range r.dialers {
		dialer.Close()
	}
	for _, dialer := range r.streamDialers {
		dialer.Close()
	}
	r.follower.Close()
	r.prober.Close()
}
