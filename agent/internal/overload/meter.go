package overload

import (
	"fmt"
	"os"
	"runtime/metrics"
)

// newMeter returns a function that tells how many bytes the process cannot give back. That is what is
// resident, less the garbage and the free memory that Go knows of. Go's own figure counts packet buffers
// that were never touched, so it serves only to leave the kernel unasked below threshold.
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
		live, objects, free := at(0), at(1), at(2)
		needed := live + at(3) + at(4) + at(5)
		if needed < threshold {
			return needed
		}
		var size, resident int64
		statm, _ := os.ReadFile("/proc/self/statm") // Without it, the scan fails.
		if _, err := fmt.Sscan(string(statm), &size, &resident); err != nil {
			return needed
		}
		return min(needed, resident*int64(os.Getpagesize())-free-max(0, objects-live))
	}
}
