package router

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tailmoor/tailmoor/agent/internal/node"
	"github.com/tailmoor/tailmoor/agent/internal/role"
	"github.com/tailmoor/tailmoor/dnsserver"
	"github.com/tailmoor/tailmoor/envelope"
)

const (
	// withdrawTimeout bounds the wait for the control server to take note. It is enough to send the
	// withdrawal, which Headscale does not always confirm.
	withdrawTimeout = 200 * time.Millisecond
	// resetTimeout bounds the wait for resets to be sent, which other traffic would prolong.
	resetTimeout = time.Second
)

// Role implements role.Role.
type Role struct {
	env       role.Env
	forwarder *forwarder
	pinger    *pinger
	names     *nameService
	applied   atomic.Bool
	// stopTrail returns when the audit trail is no longer reviewed.
	stopTrail func()
	// hasStandby means that the envelope gives a time for handing DNS over.
	hasStandby bool
}

// New returns a router that advertises and answers nothing yet.
func New(env role.Env) *Role {
	dial := env.Sockets.Dialer(env.Dial)
	m := newMeters(env.Metrics)
	r := &Role{
		env:       env,
		forwarder: newForwarder(dial, env.Traffic.ObserveConn, env.UDPOptions(), m),
		pinger:    newPinger(env.Dial, m),
		names: newNameService(
			dnsserver.Options{Dial: dial, Observe: m.observeQuery, Logger: env.Logger},
			env.Quota,
		),
	}
	r.names.sockets = env.Sockets
	r.stopTrail = r.forwarder.keepTrail(env)
	m.watchFlows("tcp", r.forwarder.tcp)
	m.watchFlows("udp", r.forwarder.udp)
	if err := r.pinger.unavailable; err != nil {
		env.Logger.Warn(err.Error())
	}
	env.Node.HandleTCP(r.dispatch(r.names.tcpFlow, r.forwarder.tcpFlow))
	env.Node.HandleUDP(r.dispatch(r.names.udpFlow, r.forwarder.udpFlow))
	env.Node.HandleEcho(func(e node.Echo) { r.pinger.handle(r.forwarder.rules.Load(), e) })
	return r
}

// dispatch gives queries to the DNS server, and all else to the forwarder, which
// refuses the node's own addresses because no route covers them.
func (r *Role) dispatch(toDNS, toRouter node.FlowHandler) node.FlowHandler {
	return func(src, dst netip.AddrPort) func(net.Conn) {
		config := r.names.state.Load().config
		if config != nil && dst.Port() == dnsPort &&
			(slices.Contains(config.Addresses, dst.Addr()) || r.env.Node.IsOwn(dst.Addr())) {
			return toDNS(src, dst)
		}
		return toRouter(src, dst)
	}
}

// Apply implements role.Role.
func (r *Role) Apply(e *envelope.Envelope, files role.Files) error {
	g := e.Gateway
	routes := slices.Compact(slices.SortedFunc(slices.Values(g.Routes), netip.Prefix.Compare))
	next := &rules{routes: routes, private: []netip.AddrPort{r.env.StatusAddress}, hostAddresses: net.InterfaceAddrs}
	if g.DNS != nil {
		next.dnsAddresses = g.DNS.Addresses
		next.private = append(next.private, boundTo(g.DNS.Listen))
	}
	// A new listener is closed to the tailnet before it is opened.
	old := r.forwarder.rules.Load()
	meanwhile := *old
	meanwhile.private = slices.Concat(old.private, next.private)
	meanwhile.hostAddresses = next.hostAddresses
	r.forwarder.rules.Store(&meanwhile)
	if err := r.names.apply(g.DNS, files, r.env.Node.Addresses()); err != nil {
		r.forwarder.rules.Store(old)
		return err
	}
	if err := r.setRules(next); err != nil {
		return err
	}
	r.hasStandby = g.DNS != nil && e.Leave.Drain > 0
	r.applied.Store(true)
	return nil
}

// setRules resets the connections into a route before it is withdrawn: peers
// accept no packet from there afterwards.
func (r *Role) setRules(next *rules) error {
	changed := !slices.Equal(next.routes, r.env.Node.Advertised())
	if changed {
		names := make([]string, len(next.routes))
		for i, route := range next.routes {
			names[i] = route.String()
		}
		r.env.Traffic.SetTargets(nil, names)
		r.env.Traffic.SetUDPTargets(names)
	}
	if r.forwarder.setRules(next) > 0 {
		ctx, cancel := context.WithTimeout(context.Background(), resetTimeout)
		defer cancel()
		r.env.Node.AwaitSent(ctx)
	}
	if !changed {
		return nil
	}
	r.env.Logger.Info("advertising routes", "routes", fmt.Sprint(next.routes))
	return r.env.Node.Advertise(next.routes)
}

// Report implements role.Role.
func (r *Role) Report(status *envelope.Status) {
	state := r.names.state.Load()
	n := r.env.Node
	g := &envelope.GatewayStatus{
		Routes:     n.Advertised(),
		DNSServing: state.loaded && r.names.broken.Load() == nil,
		Hosts:      state.hosts.report(),
		LocalHosts: state.localHosts.report(),
	}
	if err := r.pinger.unavailable; err != nil {
		g.EchoError = err.Error()
	}
	if state.config != nil {
		names := n.Names()
		for _, resolver := range names.Resolvers(state.config.Zone) {
			g.SplitDNS = append(g.SplitDNS, resolver.Addr())
		}
		g.SplitZones = map[string][]netip.Addr{}
		for zone, resolvers := range names.Split {
			for _, resolver := range resolvers {
				g.SplitZones[zone] = append(g.SplitZones[zone], resolver.Addr())
			}
		}
		g.DNSGranted = n.AdmitsUDP(append(n.Addresses(), state.config.Addresses...), dnsPort)
	}
	status.Gateway = g
}

// Ready implements role.Role.
func (r *Role) Ready() error {
	if !r.applied.Load() {
		return errors.New("no route is advertised yet")
	}
	if state := r.names.state.Load(); state.config != nil && !state.loaded {
		return fmt.Errorf("no DNS zone is loaded: %w", state.unusable())
	}
	if err := r.names.broken.Load(); err != nil {
		return *err
	}
	return nil
}

// Drain implements role.Role. It withdraws the routes first, so that a standby
// takes over in a second or two. No packet follows a withdrawn route, so routed
// connections cannot finish, and are reset rather than left to time out.
// With a standby, DNS is answered until ctx ends, for the peers and Pods that
// have yet to move.
func (r *Role) Drain(ctx context.Context) {
	r.stopTrail() // Nobody loses access because a router stops.
	if r.hasStandby {
		r.env.Node.HoldFilter()
	}
	if err := r.setRules(&rules{}); err != nil {
		r.env.Logger.Warn("could not withdraw the routes", "error", err)
	}
	if r.hasStandby {
		<-ctx.Done()
	}
	ctx, cancel := context.WithTimeout(ctx, withdrawTimeout)
	defer cancel()
	r.env.Node.WaitWithdrawn(ctx)
	r.env.Node.HandleTCP(nil)
	r.env.Node.HandleUDP(nil)
	r.env.Node.HandleEcho(nil)
	r.forwarder.close()
	r.pinger.waiting.close()
	r.names.close()
}
