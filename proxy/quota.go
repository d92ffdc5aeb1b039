package proxy

import (
	"cmp"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
)

// modestShare is what a peer may hold however short memory is. Without it, a
// shortage that no peer has caused would end all service.
const modestShare = 32

// Why a [Quota] refuses.
var (
	errOverShare     = errors.New("the peer has its share of connections and streams")
	errShortOfMemory = errors.New("memory is short, and the peer has many connections and streams")
)

// Quota shares a number of places among peers. A TCP connection, a UDP flow and an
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
	// admitted numbers the claims.
	admitted uint64
	stats    QuotaStats
}

// QuotaStats describe a [Quota].
type QuotaStats struct {
	// Held is the number of places taken now.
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
	address netip.Addr
	held    int
	claims  map[*Claim]struct{}
}

// Claim is the place of one connection or flow, and those of its streams.
type Claim struct {
	quota  *Quota
	holder *holder
	cut    func()
	number uint64
	// places is guarded by quota.mu, and is zero once the claim is released.
	places int
}

// NewQuota returns a quota of size places.
func NewQuota(size int) *Quota {
	return &Quota{size: size, peers: map[netip.Addr]*holder{}}
}

// Admit takes a place for a connection or flow of peer, or says why not. The claim
// must be released. [Quota.Shed] may call cut, which must end the connection.
func (q *Quota) Admit(peer netip.Addr, cut func()) (*Claim, error) {
	if q == nil {
		return nil, nil
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	h := q.peers[peer]
	if h == nil {
		h = &holder{address: peer, claims: map[*Claim]struct{}{}}
	}
	q.admitted++
	c := &Claim{quota: q, holder: h, cut: cut, number: q.admitted}
	if err := c.growLocked(); err != nil {
		return nil, err
	}
	q.peers[peer], h.claims[c] = h, struct{}{}
	return c, nil
}

func (c *Claim) growLocked() error {
	q := c.quota
	switch held := c.holder.held; {
	case held >= q.size-q.stats.Held:
		q.stats.OverShare++
		return errOverShare
	case q.allowance.Load() > 0 && int64(held) >= q.allowance.Load():
		q.stats.ShortOfMemory++
		return errShortOfMemory
	}
	c.addLocked(1)
	return nil
}

func (c *Claim) addLocked(places int) {
	c.places += places
	c.holder.held += places
	c.quota.stats.Held += places
}

// checkRequest is for a request that needs no place of its own.
func (c *Claim) checkRequest() error {
	if c == nil || c.quota.allowance.Load() == 0 {
		return nil
	}
	c.quota.mu.Lock()
	defer c.quota.mu.Unlock()
	if allowance := c.quota.allowance.Load(); allowance == 0 || int64(c.holder.held) <= allowance {
		return nil
	}
	c.quota.stats.ShortOfMemory++
	return errShortOfMemory
}

// beginStream takes a further place. Unless it fails, endStream must follow.
func (c *Claim) beginStream() error {
	if c == nil {
		return nil
	}
	c.quota.mu.Lock()
	defer c.quota.mu.Unlock()
	if c.places == 0 {
		return errShortOfMemory // Its connection was shed, or nobody hears the answer.
	}
	return c.growLocked()
}

func (c *Claim) endStream() {
	if c == nil {
		return
	}
	c.quota.mu.Lock()
	defer c.quota.mu.Unlock()
	if c.places > 0 {
		c.addLocked(-1)
	}
}

// Release gives back all places of the claim. It may be called again, and on nil.
func (c *Claim) Release() {
	if c == nil {
		return
	}
	c.quota.mu.Lock()
	defer c.quota.mu.Unlock()
	c.releaseLocked()
}

func (c *Claim) releaseLocked() {
	if c.places == 0 {
		return
	}
	c.addLocked(-c.places)
	delete(c.holder.claims, c)
	if c.holder.held == 0 {
		delete(c.quota.peers, c.holder.address)
	}
}

// SetShort says whether memory is short. While it is, a peer may hold half as many places
// as the largest holds at this call, and at least 32. One that holds more has its HTTP/1.1
// requests refused too.
func (q *Quota) SetShort(short bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	allowance := 0
	if short {
		allowance = max(modestShare, q.largestLocked().held/2)
	}
	q.allowance.Store(int64(allowance))
}

// Shed frees memory at the cost of the peer that holds the most: it cuts a quarter
// of what that has beyond 32 places. Connections with the most streams go first,
// and then the newest. It returns the peer, and the number of connections cut.
func (q *Quota) Shed() (peer netip.Addr, count int) {
	peer, doomed := q.condemn()
	for _, c := range doomed {
		c.cut()
	}
	return peer, len(doomed)
}

func (q *Quota) condemn() (peer netip.Addr, doomed []*Claim) {
	q.mu.Lock()
	defer q.mu.Unlock()
	h := q.largestLocked()
	if h.held <= modestShare {
		return peer, nil
	}
	claims := slices.SortedFunc(maps.Keys(h.claims), func(a, b *Claim) int {
		return cmp.Or(cmp.Compare(b.places, a.places), cmp.Compare(b.number, a.number))
	})
	count := 0
	for keep := modestShare + (h.held-modestShare)*3/4; h.held > keep; count++ {
		claims[count].releaseLocked()
	}
	q.stats.Shed += uint64(count)
	return h.address, claims[:count]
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
func (q *Quota) Stats() QuotaStats {
	q.mu.Lock()
	defer q.mu.Unlock()
	stats, largest := q.stats, q.largestLocked()
	stats.Largest, stats.LargestHeld = largest.address, largest.held
	return stats
}
