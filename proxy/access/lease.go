package access

import (
	"context"

	"github.com/tailmoor/tailmoor/envelope"
)

// Leases has a context for each use that a route makes of a revocable backend. The
// context ends when that use does. The map never changes once built.
type Leases map[leaseKey]*lease

type leaseKey struct{ route, backend string }

type lease struct {
	life context.Context
	end  context.CancelCauseFunc
}

// FollowedBy returns the leases of the routes in e whose protocol is wanted. It takes over those of l that go on.
func (l Leases) FollowedBy(e *envelope.Envelope, wanted func(envelope.Protocol) bool) Leases {
	revocable := map[string]bool{}
	for _, backend := range e.Backends {
		if backend.Revocable {
			revocable[backend.Name] = true
		}
	}
	listeners := map[string]bool{}
	for _, listener := range e.Listeners {
		listeners[listener.Name] = wanted(listener.Protocol)
	}
	next := Leases{}
	use := func(key leaseKey) {
		if kept := l[key]; kept != nil {
			next[key] = kept
		} else if revocable[key.backend] && next[key] == nil {
			life, end := context.WithCancelCause(context.Background())
			next[key] = &lease{life: life, end: end}
		}
	}
	for i := range e.Routes {
		route := &e.Routes[i]
		if !listeners[route.Listeners[0]] {
			continue
		}
		for _, ref := range route.Backends {
			use(leaseKey{route: route.ID, backend: ref.Name})
		}
		for _, mirror := range route.Filters.Mirrors {
			use(leaseKey{route: route.ID, backend: mirror.Backend})
		}
	}
	return next
}

// End ends the leases that next has not taken over, with [ErrEnded].
func (l Leases) End(next Leases) {
	for key, lease := range l {
		if next[key] != lease {
			lease.end(ErrEnded)
		}
	}
}

// Of takes a route's ID and a backend's name. It returns nil if that backend is not revocable.
func (l Leases) Of(route, backend string) context.Context {
	if lease := l[leaseKey{route: route, backend: backend}]; lease != nil {
		return lease.life
	}
	return nil
}
