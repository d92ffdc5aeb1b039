package httpproxy

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy/access"
	"github.com/tailmoor/tailmoor/proxy/internal/netconn"
)

// check decides whether the sender of x may use a route. It returns a caller
// if the route tells its backend who that is.
func (s *Server) check(r *route, sets access.Sets, x *exchange, now time.Time) (*access.Caller, error) {
	rule := r.rule.On(x.conn.listener.port, x.name)
	if !r.identityHeaders && !r.kubernetes {
		return nil, sets.Check(rule, x.conn.address, s.opts.Identify, now)
	}
	return sets.Identify(rule, x.conn.address, s.opts.Identify, now)
}

// authorize checks a request, and from then on lets Recheck end it. rechecks is
// the count of those from before table was loaded.
func (s *Server) authorize(x *exchange, table *routeTable, r *route, rechecks uint64) error {
	caller, err := s.check(r, table.sets, x, x.start)
	if err == nil && r.kubernetes {
		err = x.actAs(table.subjects, caller)
	}
	if err != nil {
		s.opts.Trail.Refused(x.attemptOn(r), err)
		return err
	}
	x.permit.visit = s.opts.Trail.Admitted(x.attemptOn(r))
	if r.identityHeaders {
		x.identity = caller.Headers()
	}
	x.permit.generation = table.generation
	x.permit.route.Store(r)
	x.permit.slot = x.conn.open.add(x)
	if s.rechecks.Load() != rechecks {
		// One ran too late for the check above, and maybe too early to see x.
		return s.checkAgain(x)
	}
	return nil
}

// attemptOn describes the request for the audit trail.
func (x *exchange) attemptOn(r *route) access.Attempt {
	protocol := envelope.ProtocolHTTPS
	if x.conn.listener.plaintext {
		protocol = envelope.ProtocolHTTP
	}
	rule := r.rule.On(x.conn.listener.port, x.name)
	return access.Attempt{Rule: rule, Address: x.conn.address, Protocol: protocol}
}

// checkAgain checks an open request by today's rules of its route and of the one
// that would take it now. If both are gone, only a route that was open to all
// who can connect goes on, under its last known rule.
func (s *Server) checkAgain(x *exchange) error {
	table := s.routes.Load()
	last := x.permit.route.Load()
	own := table.byID[last.id]
	taker := own
	now := time.Now()
	l := table.ports[x.conn.listener].listener(x.name)
	if err := x.checkClient(l, now); err != nil {
		return err
	}
	if table.generation != x.permit.generation {
		taker = l.site(x.name).match(x.in, x.path)
	}
	if own == nil && taker == nil && last.rule.Limited() {
		return access.ErrRouteGone
	}
	own = cmp.Or(own, taker, last)
	x.permit.route.Store(own)
	if taker != nil && taker != own {
		if _, err := s.check(taker, table.sets, x, now); err != nil {
			return err
		}
	}
	caller, err := s.check(own, table.sets, x, now)
	if err == nil && x.subject != nil {
		return table.subjects.Confirm(x.subject, caller)
	}
	return err
}

// Recheck aborts the open requests and tunnels that would now be refused with a
// 403. Call it at short intervals, since sets of callers expire and
// [Options.Identify] may begin to answer differently. Other streams on the
// same HTTP/2 connection carry on. It waits for no peer or backend.
func (s *Server) Recheck() {
	s.rechecks.Add(1)
	for conn := range s.conns.Range {
		for x := range conn.(*frontConn).open.all {
			x.permit.visit.Touch()
			if err := s.checkAgain(x); err != nil {
				x.permit.visit.End(err)
				x.revoke()
			}
		}
	}
}

// permit is an exchange's permission to go on.
type permit struct {
	// route has the rules that it was last checked against.
	route atomic.Pointer[route]
	// generation is that of the table in which it was matched.
	generation uint64
	// visit is its caller's entry in the audit trail, or nil.
	visit *access.Visit
	// slot is its entry among the connection's open requests, or nil.
	slot *atomic.Pointer[exchange]
	// cancel ends the context of the request to the backend.
	cancel context.CancelCauseFunc
	// over is set by revoke or by release, whichever comes first.
	over atomic.Bool
	// revoking is held by revoke. A request takes it only if it was revoked.
	revoking sync.Mutex
}

// revoke aborts the exchange from another goroutine.
func (x *exchange) revoke() {
	x.permit.revoking.Lock()
	defer x.permit.revoking.Unlock()
	if x.permit.over.Swap(true) {
		return
	}
	if x.in.ProtoMajor == 2 {
		x.permit.cancel(access.ErrEnded)
		x.setWriteDeadline(time.Unix(1, 0)) // It resets the stream, even a stalled one.
	} else {
		netconn.Reset(x.conn.Conn)
		x.permit.cancel(access.ErrEnded)
	}
}

// release puts the exchange out of Recheck's reach, and reports whether it was
// revoked before that.
func (p *permit) release() (revoked bool) {
	if p.slot == nil {
		return false
	}
	p.slot.Store(nil)
	p.slot = nil
	if !p.over.Swap(true) {
		return false
	}
	// The response writer must not be used once the handler has returned.
	p.revoking.Lock()
	defer p.revoking.Unlock()
	return true
}

// openRequests is the set of a connection's requests, without a lock. It grows
// to the most that were open at once, which HTTP/2 bounds.
type openRequests struct {
	slots [7]atomic.Pointer[exchange]
	more  atomic.Pointer[openRequests]
}

// add returns the slot that holds x, until nil is stored in it.
func (o *openRequests) add(x *exchange) *atomic.Pointer[exchange] {
	for ; ; o = o.more.Load() {
		for i := range o.slots {
			if slot := &o.slots[i]; slot.Load() == nil && slot.CompareAndSwap(nil, x) {
				return slot
			}
		}
		if o.more.Load() == nil {
			o.more.CompareAndSwap(nil, new(openRequests))
		}
	}
}

func (o *openRequests) all(yield func(*exchange) bool) {
	for ; o != nil; o = o.more.Load() {
		for i := range o.slots {
			if x := o.slots[i].Load(); x != nil && !yield(x) {
				return
			}
		}
	}
}
