package quota

import (
	"cmp"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
)

// minShare is what a peer may hold however short memory is. Without it, a
// shortage that no peer has caused would end all service.
const minShare = 32

// Why a [Quota] refuses.
var (
	ErrOverShare     = errors.New("the peer has its share of connections and streams")
	ErrShortOfMemory = errors.New("memory is short, and the peer has many connections and streams")
)

// Quota shares a number of slots among peers. A TCP connection, a UDP flow and an
// HTTP/2 stream take one each. A peer gets another only while it holds fewer than
// are free: so one alone gets half, and always leaves room for the next.
//
// It is safe for concurrent use. A nil Quota refuses nothing.
type Quota struct {
	// allowance is what a peer may hold while memory is short, and otherwise zero.
	allowance atomic.Int64

	mu    sync.Mutex
	size  int
	peers map[netip.Addr]*holder
	// admitted numbers the reservations.
	admitted uint64
	stats    Stats
}

// Stats describes a [Quota].
type Stats struct {
	// Held is the number of slots taken now.
	Held int
	// OverShare and ShortOfMemory count refusals, and Shed the connections and
	// flows that [Quota.Shed] has cut.
	OverShare, ShortOfMemory, Shed uint64
	// Largest is the peer that holds the most, if any does, and LargestHeld how many.
	Largest     netip.Addr
	LargestHeld int
}

// holder is what one peer has.
type holder struct {
	address      netip.Addr
	held         int
	reservations map[*Reservation]struct{}
}

// Reservation is the slot of one connection or flow, and those of its streams.
type Reservation struct {
	quota  *Quota
	holder *holder
	cut    func()
	number uint64
	// slots is guarded by quota.mu, and is zero once the reservation is released.
	slots int
}

// New returns a quota of size slots.
func New(size int) *Quota {
	return &Quota{size: size, peers: map[netip.Addr]*holder{}}
}

// Admit takes a slot for a connection or flow of peer, or says why not. The reservation
// must be released. [Quota.Shed] may call cut, which must end the connection.
func (q *Quota) Admit(peer netip.Addr, cut func()) (*Reservation, error) {
	if q == nil {
		return nil, nil
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	h := q.peers[peer]
	if h == nil {
		h = &holder{address: peer, reservations: map[*Reservation]struct{}{}}
	}
	q.admitted++
	r := &Reservation{quota: q, holder: h, cut: cut, number: q.admitted}
	if err := r.growLocked(); err != nil {
		return nil, err
	}
	q.peers[peer] = h
	h.reservations[r] = struct{}{}
	return r, nil
}

func (r *Reservation) growLocked() error {
	q := r.quota
	switch held := r.holder.held; {
	case held >= q.size-q.stats.Held:
		q.stats.OverShare++
		return ErrOverShare
	case q.allowance.Load() > 0 && int64(held) >= q.allowance.Load():
		q.stats.ShortOfMemory++
		return ErrShortOfMemory
	}
	r.addLocked(1)
	return nil
}

func (r *Reservation) addLocked(slots int) {
	r.slots += slots
	r.holder.held += slots
	r.quota.stats.Held += slots
}

// CheckRequest is for a request that needs no slot of its own.
func (r *Reservation) CheckRequest() error {
	if r == nil || r.quota.allowance.Load() == 0 {
		return nil
	}
	r.quota.mu.Lock()
	defer r.quota.mu.Unlock()
	if allowance := r.quota.allowance.Load(); allowance == 0 || int64(r.holder.held) <= allowance {
		return nil
	}
	r.quota.stats.ShortOfMemory++
	return ErrShortOfMemory
}

// BeginStream takes a further slot. Unless it fails, EndStream must follow.
func (r *Reservation) BeginStream() error {
	if r == nil {
		return nil
	}
	r.quota.mu.Lock()
	defer r.quota.mu.Unlock()
	if r.slots == 0 {
		return ErrShortOfMemory // Its connection was shed, or nobody hears the answer.
	}
	return r.growLocked()
}

// EndStream gives back the slot that BeginStream took.
func (r *Reservation) EndStream() {
	if r == nil {
		return
	}
	r.quota.mu.Lock()
	defer r.quota.mu.Unlock()
	if r.slots > 0 {
		r.addLocked(-1)
	}
}

// Release gives back all slots of the reservation. It may be called again, and on nil.
func (r *Reservation) Release() {
	if r == nil {
		return
	}
	r.quota.mu.Lock()
	defer r.quota.mu.Unlock()
	r.releaseLocked()
}

func (r *Reservation) releaseLocked() {
	if r.slots == 0 {
		return
	}
	r.addLocked(-r.slots)
	delete(r.holder.reservations, r)
	if r.holder.held == 0 {
		delete(r.quota.peers, r.holder.address)
	}
}

// SetShort says whether memory is short. While it is, a peer may hold half as many slots
// as the largest holds at this call, and at least 32. One that holds more has its HTTP/1.1
// requests refused too.
func (q *Quota) SetShort(short bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	allowance := 0
	if short {
		allowance = max(minShare, q.largestLocked().held/2)
	}
	q.allowance.Store(int64(allowance))
}

// Shed frees memory at the cost of the peer that holds the most: it cuts a quarter
// of what that has beyond 32 slots. Connections with the most streams go first,
// and then the newest. It returns the peer, and the number of connections cut.
func (q *Quota) Shed() (peer netip.Addr, count int) {
	peer, released := q.releaseExcess()
	for _, r := range released {
		r.cut()
	}
	return peer, len(released)
}

func (q *Quota) releaseExcess() (peer netip.Addr, released []*Reservation) {
	q.mu.Lock()
	defer q.mu.Unlock()
	h := q.largestLocked()
	if h.held <= minShare {
		return peer, nil
	}
	reservations := slices.SortedFunc(maps.Keys(h.reservations), func(a, b *Reservation) int {
		return cmp.Or(cmp.Compare(b.slots, a.slots), cmp.Compare(b.number, a.number))
	})
	count := 0
	for keep := minShare + (h.held-minShare)*3/4; h.held > keep; count++ {
		reservations[count].releaseLocked()
	}
	q.stats.Shed += uint64(count)
	return h.address, reservations[:count]
}

func (q *Quota) largestLocked() *holder {
	largest := new(holder)
	for _, h := range q.peers {
		if h.held > largest.held {
			largest = h
		}
	}
	return largest
}

// Stats returns the present figures.
func (q *Quota) Stats() Stats {
	q.mu.Lock()
	defer q.mu.Unlock()
	stats := q.stats
	largest := q.largestLocked()
	stats.Largest = largest.address
	stats.LargestHeld = largest.held
	return stats
}
