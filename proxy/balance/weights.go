package balance

import (
	"math/bits"
	"math/rand/v2"
	"slices"
	"sync/atomic"

	"github.com/tailmoor/tailmoor/envelope"
)

// goldenStep is 2^64 divided by the golden ratio. Its multiples spread evenly over
// the 64-bit numbers, so that even a short run of picks is close to the weights.
const goldenStep = 0x9e3779b97f4a7c15

// Weights chooses among the backends of a route. It is safe for concurrent use.
type Weights struct {
	// ends has the running totals of the weights.
	ends     []uint64
	position atomic.Uint64
}

// NewWeights takes the backends of a valid route.
func NewWeights(backends []envelope.BackendRef) *Weights {
	w := new(Weights)
	w.position.Store(rand.Uint64())
	var total uint64
	for _, backend := range backends {
		total += uint64(backend.Weight)
		w.ends = append(w.ends, total)
	}
	return w
}

// Pick returns the index of a backend.
func (w *Weights) Pick() int {
	if len(w.ends) == 1 {
		return 0
	}
	point, _ := bits.Mul64(w.position.Add(goldenStep), w.ends[len(w.ends)-1])
	index, _ := slices.BinarySearch(w.ends, point+1)
	return index
}
