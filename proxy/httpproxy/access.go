package httpproxy

import (
	"cmp"
	"context"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tailmoor/tailmoor/proxy/access"
	"github.com/tailmoor/tailmoor/proxy/internal/netconn"
)

// check decides whether the peer at address may use a site. It returns a caller
// if the site tells its backend who that is.
func (s *Server) check(site *site, sets access.Sets, address netip.Addr, now time.Time) (*access.Caller, error) {
	if !site.identityHeaders {
		return nil, sets.Check(site.rule, address, s.opts.Identify, now)
	}
	return sets.Identify(site.rule, address, s.opts.Identify, now)
}

// authorize checks a request, and from then on lets Recheck end it. rechecks is
// the count of those from before site was looked up.
func (s *Server) authorize(x *exchange, site *site, rechecks uint64) error {
	caller, err := s.check(site, site.sets, x.conn.address, x.start)
	if err != nil {
		return err
	}
	if site.identityHeaders {
		x.identity = caller.Headers()
	}
	x.permit.site.Store(site)
	x.permit.slot = x.conn.open.add(x)
	if s.rechecks.Load() != rechecks {
		// One ran too late for the check above, and maybe too early to see x.
		return s.checkAgain(x)
	}
	return nil
}

// checkAgain checks an open request by today's rules of its target and of
// whatever serves its Host now. If both are gone, the last known rule holds.
func (s *Server) checkAgain(x *exchange) error {
	table := s.routes.Load()
	site := x.permit.site.Load()
	host := table.lookup(x.name)
	site = cmp.Or(table.byTarget[site.target], host, site)
	x.permit.site.Store(site)
	now := time.Now()
	if host != nil && host != site {
		if _, err := s.check(host, table.sets, x.conn.address, now); err != nil {
			return err
		}
	}
	_, err := s.check(site, table.sets, x.conn.address, now)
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
			if s.checkAgain(x) != nil {
				x.revoke()
			}
		}
	}
}

// permit is an exchange's permission to go on.
type permit struct {
	// site has the rules that it was last checked against.
	site atomic.Pointer[site]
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
