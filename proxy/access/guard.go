package access

import (
	"cmp"
	"context"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tailmoor/tailmoor/envelope"
)

// Guard enforces the routes' access on TCP connections and UDP flows, as the
// HTTP proxy does on its requests. One guard serves all forwarders, so a
// connection stays under it when its route moves to another port or is removed.
// It is safe for concurrent use.
type Guard struct {
	identify IdentifyFunc
	// trail is nil unless KeepTrail was called.
	trail *Trail
	table atomic.Pointer[gateTable]
	// open has each *admission as a key.
	open sync.Map
}

// gateTable is one configuration of a Guard. It never changes once built.
type gateTable struct {
	sets     Sets
	subjects Subjects
	byID     map[string]*Gate
	byPort   map[gatePort]*Gate
	leases   Leases
}

type gatePort struct {
	number uint16
	udp    bool
}

// Gate is one route's access under one configuration, for a forwarder. A
// nil Gate admits everyone.
type Gate struct {
	guard    *Guard
	id       string
	port     gatePort
	rule     Rule
	sets     Sets
	protocol envelope.Protocol
	// kubernetes is set if its backend is an API server.
	kubernetes bool
	// host is the SNI of a connection to a tls route.
	host string
}

// admission is an open connection or flow.
type admission struct {
	address netip.Addr
	port    gatePort
	host    string
	// gate has the rule that it was last checked against.
	gate  atomic.Pointer[Gate]
	cut   func(cause error)
	visit *Visit
}

// NewGuard returns a guard with no routes.
func NewGuard(identify IdentifyFunc) *Guard {
	g := &Guard{identify: identify}
	g.table.Store(new(gateTable))
	return g
}

// Update replaces the routes and their sets of callers with those of a valid envelope
// in the long form, and ends what they no longer admit. It returns the gates by
// the IDs of their routes. Calls must not overlap.
func (g *Guard) Update(e *envelope.Envelope) map[string]*Gate {
	ports := map[string]gatePort{}
	protocols := map[string]envelope.Protocol{}
	for _, l := range e.Listeners {
		ports[l.Name] = gatePort{number: l.Port, udp: l.Protocol == envelope.ProtocolUDP}
		protocols[l.Name] = l.Protocol
	}
	isAPI := map[string]bool{}
	for _, backend := range e.Backends {
		isAPI[backend.Name] = backend.Kubernetes != nil
	}
	old := g.table.Load()
	table := &gateTable{sets: NewSets(e.Callers), byID: map[string]*Gate{}, byPort: map[gatePort]*Gate{}}
	table.subjects = table.sets.Subjects()
	for i := range e.Routes {
		route := &e.Routes[i]
		gate := &Gate{guard: g, id: route.ID, port: ports[route.Listeners[0]], rule: RuleOf(route), sets: table.sets}
		gate.protocol = protocols[route.Listeners[0]]
		gate.kubernetes = len(route.Backends) > 0 && isAPI[route.Backends[0].Name]
		table.byID[route.ID] = gate
		for _, name := range route.Listeners {
			table.byPort[ports[name]] = gate
		}
	}
	table.leases = old.leases.FollowedBy(e, func(protocol envelope.Protocol) bool { return !protocol.IsHTTP() })
	g.table.Store(table)
	old.leases.End(table.leases)
	g.Recheck()
	return table.byID
}

// Lease is [Leases.Of] for the tcp, udp and tls routes of the last Update.
func (g *Guard) Lease(route, backend string) context.Context {
	return g.table.Load().leases.Of(route, backend)
}

// Recheck ends the open connections and flows that would now be refused. Call it
// at short intervals, since sets expire and callers change.
func (g *Guard) Recheck() {
	for key := range g.open.Range {
		a := key.(*admission)
		a.visit.Touch()
		if err := g.checkAgain(a); err != nil {
			a.visit.End(err)
			a.cut(ErrEnded)
		}
	}
}

// checkAgain applies today's rules of a connection's route and of whatever has
// its port now. If both are gone, the last known rule holds.
func (g *Guard) checkAgain(a *admission) error {
	table := g.table.Load()
	last := a.gate.Load()
	successor := table.byPort[a.port]
	if last.protocol == envelope.ProtocolTLS {
		// Its port stays open for other routes, so no drain would ever end it.
		if table.byID[last.id] == nil && last.rule.Limited() {
			return ErrEnded
		}
		successor = nil
	}
	gate := cmp.Or(table.byID[last.id], successor, last)
	a.gate.Store(gate)
	now := time.Now()
	if successor != nil && successor != gate {
		if err := table.sets.Check(successor.rule.On(a.port.number, a.host), a.address, g.identify, now); err != nil {
			return err
		}
	}
	return table.sets.Check(gate.rule.On(a.port.number, a.host), a.address, g.identify, now)
}

// On returns the gate for one of its route's ports. [Guard.Update] gives that of the first.
func (g *Gate) On(port uint16) *Gate {
	if g == nil {
		return nil
	}
	moved := *g
	moved.port.number = port
	return &moved
}

// For returns the gate for a connection whose SNI is host.
func (g *Gate) For(host string) *Gate {
	if g == nil {
		return nil
	}
	named := *g
	named.host = host
	return &named
}

func (g *Gate) attempt(address netip.Addr) Attempt {
	return Attempt{Rule: g.rule.On(g.port.number, g.host), Address: address, Protocol: g.protocol}
}

// Check says why the peer at address is refused, which the trail notes, or returns nil.
func (g *Gate) Check(address netip.Addr) error {
	if g == nil {
		return nil
	}
	attempt := g.attempt(address)
	err := g.sets.Check(attempt.Rule, address, g.guard.identify, time.Now())
	if err != nil {
		g.guard.trail.Refused(attempt, err)
	}
	return err
}

// Enter admits a connection or flow, or says why not. Until leave is called, the
// guard calls cut, perhaps more than once, if the caller loses access.
func (g *Gate) Enter(address netip.Addr, cut func(cause error)) (leave func(), err error) {
	if g == nil {
		return func() {}, nil
	}
	if err := g.Check(address); err != nil {
		return nil, err
	}
	a := &admission{address: address, port: g.port, host: g.host, cut: cut}
	a.visit = g.guard.trail.Admitted(g.attempt(address))
	a.gate.Store(g)
	g.guard.open.Store(a, nil)
	// An Update may have come too late for g, and too early to see a.
	if err := g.guard.checkAgain(a); err != nil {
		g.guard.open.Delete(a)
		return nil, err
	}
	return func() { g.guard.open.Delete(a) }, nil
}
