package overload

import (
	"fmt"
	"os"
	"runtime/metrics"
)

// heap is Go's account of its memory. live is as the last collection found it.
type heap struct {
	live, objects, free int64
	// overhead is the stacks and the runtime's own.
	overhead int64
}

// needed includes packet buffers that were never touched, and so take no memory.
func (h heap) needed() int64 { return h.live + h.overhead }

// inUse leaves those out, by taking the garbage and the free memory off what is resident.
func (h heap) inUse(resident int64) int64 {
	return min(h.needed(), resident-h.free-max(0, h.objects-h.live))
}

// newMeter returns a function that tells how many bytes the process cannot give
// back. Below threshold the kernel is not asked.
func newMeter() func(threshold int64) int64 {
	samples := []metrics.Sample{
		{Name: "/gc/heap/live:bytes"},
		{Name: "/memory/classes/heap/objects:bytes"},
		{Name: "/memory/classes/heap/free:bytes"},
		{Name: "/memory/classes/heap/stacks:bytes"},
		{Name: "/memory/classes/metadata/mspan/inuse:bytes"},
		{Name: "/memory/classes/metadata/other:bytes"},
	}
	at := func(i int) int64 { return int64(samples[i].Value.Uint64()) }
	return func(threshold int64) int64 {
		metrics.Read(samples)
		h := heap{live: at(0), objects: at(1), free: at(2), overhead: at(3) + at(4) + at(5)}
		if h.needed() < threshold {
			return h.needed()
		}
		var size, resident int64
		statm, _ := os.ReadFile("/proc/self/statm") // Without it, the scan fails.
		if _, err := fmt.Sscan(string(statm), &size, &resident); err != nil {
			return h.needed()
		}
		return h.inUse(resident * int64(os.Getpagesize()))
	}
}
