package balance

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy"
)

const (
	// endpointDialTimeout leaves time to try another endpoint, and is enough for one lost SYN.
	endpointDialTimeout = 2500 * time.Millisecond
	// avoidTime is how long an endpoint that could not be reached comes last.
	avoidTime = 10 * time.Second
)

// ErrNoEndpoint means that a Service has no endpoint that may be used.
var ErrNoEndpoint = errors.New("the Service has no ready endpoint")

// Connections is what a group keeps for each of its members.
type Connections interface {
	// Retire is called once, when the member leaves. It may still be in use then.
	Retire()
}

// Member is one endpoint of a group, or the backend's own address, which has no Key.
type Member[C Connections] struct {
	Endpoint
	Connections C
	avoidUntil  atomic.Pointer[time.Time]
}

// Failed records that the member could not be reached.
func (m *Member[C]) Failed() { m.avoidUntil.Store(new(time.Now().Add(avoidTime))) }

func (m *Member[C]) avoided() bool {
	until := m.avoidUntil.Load()
	return until != nil && time.Now().Before(*until)
}

// Group is the members of one backend. It is safe for concurrent use.
type Group[C Connections] struct {
	open     func(Endpoint) C
	address  *Member[C]
	state    atomic.Pointer[groupState[C]]
	turn     atomic.Uint32
	unfollow func()
}

// groupState never changes once stored.
type groupState[C Connections] struct {
	members []*Member[C]
	current bool
}

// NewGroup returns the group of a backend, which follows the backend's Service in
// directory until Close. It calls open for each member that joins.
func NewGroup[C Connections](backend envelope.Backend, directory *Directory, open func(Endpoint) C) *Group[C] {
	own := Endpoint{Address: backend.Address}
	g := &Group[C]{open: open, address: &Member[C]{Endpoint: own, Connections: open(own)}, unfollow: func() {}}
	g.state.Store(new(groupState[C]))
	// Replicas that start together should not all begin with the same endpoint.
	g.turn.Store(rand.Uint32N(1 << 16))
	if backend.Service != nil && directory != nil {
		g.unfollow = directory.follow(*backend.Service, g)
	}
	return g
}

// set runs under the directory's lock.
func (g *Group[C]) set(view View) {
	gone := map[Endpoint]*Member[C]{}
	for _, m := range g.state.Load().members {
		gone[m.Endpoint] = m
	}
	next := &groupState[C]{current: view.Current}
	for _, endpoint := range view.Endpoints {
		m := gone[endpoint]
		if m == nil {
			m = &Member[C]{Endpoint: endpoint, Connections: g.open(endpoint)}
		}
		delete(gone, endpoint)
		next.members = append(next.members, m)
	}
	g.state.Store(next)
	for _, m := range gone {
		m.Connections.Retire()
	}
}

// Close retires all members. They can still be picked, by a request that began before.
func (g *Group[C]) Close() {
	g.unfollow()
	g.address.Connections.Retire()
	for _, m := range g.state.Load().members {
		m.Connections.Retire()
	}
}

// Pick returns the member whose turn it is, among those not in tried, or nil. The
// endpoints come first, then the address unless the view is current, and at last
// the endpoints that have failed lately.
func (g *Group[C]) Pick(tried []*Member[C]) *Member[C] {
	state := g.state.Load()
	untried := func(m *Member[C]) bool { return !slices.Contains(tried, m) }
	if m := g.next(state.members, func(m *Member[C]) bool { return !m.avoided() && untried(m) }); m != nil {
		return m
	}
	if !state.current && untried(g.address) {
		return g.address
	}
	return g.next(state.members, untried)
}

// next uses up the turns of the members that it passes over, or the member
// after one that is down would get twice its share.
func (g *Group[C]) next(members []*Member[C], usable func(*Member[C]) bool) *Member[C] {
	if len(members) == 0 {
		return nil
	}
	first := int(g.turn.Add(1) % uint32(len(members)))
	for skipped := range members {
		if m := members[(first+skipped)%len(members)]; usable(m) {
			g.turn.Add(uint32(skipped))
			return m
		}
	}
	return nil
}

// Find returns a member that a client is bound to, unless that has failed lately.
func (g *Group[C]) Find(bound func(*Member[C]) bool) *Member[C] {
	for _, m := range g.state.Load().members {
		if bound(m) && !m.avoided() {
			return m
		}
	}
	if bound(g.address) {
		return g.address
	}
	return nil
}

// Dialer returns dial, with a shorter timeout if e is one of a Service's endpoints.
func (e Endpoint) Dialer(dial proxy.DialFunc) proxy.DialFunc {
	if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	if e.Key == "" {
		return dial
	}
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, endpointDialTimeout)
		defer cancel()
		return dial(ctx, network, address)
	}
}
