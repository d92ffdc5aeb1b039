package consumers

import (
	"net/netip"
	"slices"
	"time"
)

const (
	// holdTime is how long an unknown caller waits for its Pod to be reported.
	holdTime = 5 * time.Second
	// startupHoldTime takes its place while a consumer's Pod is starting. The kubelet
	// reports an address only when it has pulled and started all containers.
	startupHoldTime = time.Minute

	maxHeldConnections = 1024
	maxHeldBytes       = 2 << 20
	// datagramOverhead is counted for each datagram, so that empty ones are bounded too.
	datagramOverhead = 512
	// evictionSample is how many addresses are compared to find the one that holds the most.
	evictionSample = 16
)

// caller is a held connection or datagram. One of its functions is called, under Gate.mu.
type caller struct {
	address netip.Addr
	since   time.Time
	// size is its share of heldCallers.limit.
	size   int
	admit  func(namespace string)
	refuse func()
}

// heldCallers is a bounded set, in which an address that floods displaces only itself.
type heldCallers struct {
	limit, size int
	byAddress   map[netip.Addr]*heldAddress
	// refused counts the callers that were held in vain.
	refused uint64
}

type heldAddress struct {
	// callers has the oldest first.
	callers []*caller
	size    int
}

func newHeldCallers(limit int) heldCallers {
	return heldCallers{limit: limit, byAddress: map[netip.Addr]*heldAddress{}}
}

// add returns those for whom there is no room, which may include c.
func (h *heldCallers) add(c *caller) (evicted []*caller) {
	own := h.byAddress[c.address]
	if own == nil {
		own = &heldAddress{}
		h.byAddress[c.address] = own
	}
	own.callers = append(own.callers, c)
	own.size += c.size
	h.size += c.size
	for h.size > h.limit {
		largest := h.largest(own)
		last := len(largest.callers) - 1
		victim := largest.callers[last]
		largest.callers = slices.Delete(largest.callers, last, last+1)
		h.release(victim)
		evicted = append(evicted, victim)
	}
	return evicted
}

// largest returns the one that holds the most, among candidate and a random sample.
func (h *heldCallers) largest(candidate *heldAddress) *heldAddress {
	seen := 0
	for _, other := range h.byAddress {
		if other.size > candidate.size {
			candidate = other
		}
		seen++
		if seen == evictionSample {
			break
		}
	}
	return candidate
}

// release gives back the share of a caller that has been taken out.
func (h *heldCallers) release(c *caller) {
	held := h.byAddress[c.address]
	held.size -= c.size
	h.size -= c.size
	if held.size == 0 {
		delete(h.byAddress, c.address)
	}
}

// take removes the callers of one address that match, and returns them.
func (h *heldCallers) take(address netip.Addr, match func(*caller) bool) (taken []*caller) {
	held := h.byAddress[address]
	if held == nil {
		return nil
	}
	held.callers = slices.DeleteFunc(held.callers, func(c *caller) bool {
		if !match(c) {
			return false
		}
		h.release(c)
		taken = append(taken, c)
		return true
	})
	return taken
}

// takeIf is take for all addresses.
func (h *heldCallers) takeIf(match func(*caller) bool) (taken []*caller) {
	for address := range h.byAddress {
		taken = append(taken, h.take(address, match)...)
	}
	return taken
}

func (g *Gate) holdsAny() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.tcp.size+g.udp.size > 0
}

func (g *Gate) holdLocked(held *heldCallers, c *caller) {
	c.since = time.Now()
	g.refuseLocked(held, held.add(c), tooManyHeld)
}

// admitHeldLocked admits what a Pod sent before its address was known. What is
// much older than the Pod came from the address's last owner.
func (g *Gate) admitHeldLocked(p *pod) {
	for _, address := range p.addresses {
		if g.pods.at(address) != p {
			continue
		}
		for _, held := range []*heldCallers{&g.tcp, &g.udp} {
			for _, c := range held.take(address, func(c *caller) bool { return p.firstSeen.Sub(c.since) <= holdTime }) {
				c.admit(p.namespace)
			}
		}
	}
}

func (g *Gate) admitAllHeldLocked() {
	for _, held := range []*heldCallers{&g.tcp, &g.udp} {
		for _, c := range held.takeIf(func(*caller) bool { return true }) {
			c.admit("")
		}
	}
}

func (g *Gate) expireHeldLocked() {
	limit := holdTime
	if g.pods.starting > 0 {
		limit = startupHoldTime
	}
	for _, held := range []*heldCallers{&g.tcp, &g.udp} {
		if expired := held.takeIf(func(c *caller) bool { return time.Since(c.since) > limit }); len(expired) > 0 {
			g.refuseLocked(held, expired, g.whyUnknownLocked())
		}
	}
}

func (g *Gate) refuseLocked(held *heldCallers, callers []*caller, why string) {
	for _, c := range callers {
		held.refused++
		g.refusals.note(c.address, why)
		c.refuse()
	}
}
