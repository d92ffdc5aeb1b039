package proxy

import (
	"cmp"
	"context"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"
)

// check decides whether the peer at address may use a site. It returns a caller
// if the site tells its backend who that is.
func (s *HTTPServer) check(site *site, sets callerSets, address netip.Addr, now time.Time) (*Caller, error) {
	if !site.identityHeaders {
		return nil, sets.check(site.rule(), address, s.opts.Identify, now)
	}
	caller := s.opts.Identify.lookUp(address)
	if caller == nil {
		return nil, errUnknownCaller
	}
	return caller, sets.decide(site.rule(), address, caller, now)
}

// authorize checks a request, and from then on lets Recheck end it. rechecks is
// the count of those from before site was looked up.
func (s *HTTPServer) authorize(x *exchange, site *site, rechecks uint64) error {
	caller, err := s.check(site, site.sets, x.conn.address, x.start)
	if err != nil {
		return err
	}
	if site.identityHeaders {
		x.identity = caller.headers
	}
	x.pass.site.Store(site)
	x.pass.slot = x.conn.open.add(x)
	if s.rechecks.Load() != rechecks {
		// One ran too late for the check above, and maybe too early to see x.
		return s.checkAgain(x)
	}
	return nil
}

// checkAgain judges an open request by today's rules of its target and of
// whatever serves its Host now. If both are gone, the last known rule holds.
func (s *HTTPServer) checkAgain(x *exchange) error {
	table, site := s.routes.Load(), x.pass.site.Load()
	host := table.lookup(x.name)
	site = cmp.Or(table.byTarget[site.target], host, site)
	x.pass.site.Store(site)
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
// [HTTPOptions.Identify] may begin to answer differently. Other streams on the
// same HTTP/2 connection carry on. It waits for no peer or backend.
func (s *HTTPServer) Recheck() {
	s.rechecks.Add(1)
	for conn := range s.conns.Range {
		for x := range conn.(*frontConn).open.all {
			if s.checkAgain(x) != nil {
				x.revoke()
			}
		}
	}
}

// pass is an exchange's permission to go on.
type pass struct {
	// site has the rules that it was last judged by.
	site atomic.Pointer[site]
	// slot is its place among the connection's open requests, or nil.
	slot *atomic.Pointer[exchange]
	// cancel ends the context of the request to the backend.
	cancel context.CancelCauseFunc
	// over is set by revoke or by surrender, whichever comes first.
	over atomic.Bool
	// revoking is held by revoke. A request takes it only if it was revoked.
	revoking sync.Mutex
}

// revoke aborts the exchange from another goroutine.
func (x *exchange) revoke() {
	x.pass.revoking.Lock()
	defer x.pass.revoking.Unlock()
	if x.pass.over.Swap(true) {
		return
	}
	if x.in.ProtoMajor == 2 {
		x.pass.cancel(ErrAccessEnded)
		x.setWriteDeadline(time.Unix(1, 0)) // It resets the stream, even a stalled one.
	} else {
		reset(x.conn.Conn)
		x.pass.cancel(ErrAccessEnded)
	}
}

// surrender puts the exchange out of Recheck's reach, and reports whether it was
// revoked before that.
func (p *pass) surrender() (revoked bool) {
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
