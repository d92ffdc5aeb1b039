package overload

import (
	"fmt"
	"os"
	"runtime/metrics"
)

// newMeter returns a function that tells how many bytes the process cannot give
// back. Go's figure counts buffers that were never touched, and the kernel's counts
// garbage, so it is the lesser. Below threshold the kernel is not asked.
func newMeter() func(threshold int64) int64 {
	samples := []metrics.Sample{
		{Name: "/gc/heap/live:bytes"},
		{Name: "/memory/classes/heap/stacks:bytes"},
		{Name: "/memory/classes/metadata/mspan/inuse:bytes"},
		{Name: "/memory/classes/metadata/other:bytes"},
	}
	return func(threshold int64) (total int64) {
		metrics.Read(samples)
		for _, sample := range samples {
			total += int64(sample.Value.Uint64())
		}
		if total < threshold {
			return total
		}
		var size, resident int64
		statm, _ := os.ReadFile("/proc/self/statm") // Without it, the scan fails.
		if _, err := fmt.Sscan(string(statm), &size, &resident); err != nil {
			return total
		}
		return min(total, resident*int64(os.Getpagesize()))
	}
}
