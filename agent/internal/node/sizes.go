package node

import (
	"cmp"

	"github.com/tailmoor/tailmoor/agent/internal/memory"
)

const (
	// baseWindow is what every connection has in each direction, whatever the budget.
	baseWindow = 64 << 10
	// packetCost is the buffer that wireguard-go takes for a packet of any size.
	packetCost = 64 << 10
)

// sizes bound the memory that traffic takes.
type sizes struct {
	// window is the most that one connection has under way in one direction.
	window int64
	// budget is what all windows together may take beyond baseWindow.
	budget int64
	// packets is how many may wait to be encrypted and sent.
	packets uint32
}

// sizesFor divides a memory limit, of which 0 means none. A window that was
// asked for is cut only if it would take over half of the limit.
func sizesFor(limit, window int64) sizes {
	// A window gets at most half of the budget, and one for receiving costs double.
	const windowsInBudget = 2 * receiveCost
	basis := cmp.Or(limit, memory.AssumedLimit)
	s := sizes{
		window:  cmp.Or(window, min(max(basis/64, baseWindow), 8*memory.MiB)),
		packets: uint32(min(max(basis/16/packetCost, 64), 256)),
	}
	if limit != 0 {
		s.window = min(s.window, max(limit/2/windowsInBudget, baseWindow))
	}
	// The third that one peer has to leave is then twice the default window.
	s.budget = max(basis*3/32, windowsInBudget*s.window)
	return s
}
