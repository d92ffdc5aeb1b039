package memory

import (
	"context"
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// usual is what the runtime may take however little is in use.
	usual = 96 * MiB
	// outside is what a container is charged for beside the runtime's memory:
	// the program's code and the buffers of WireGuard's socket.
	outside = 32 * MiB
	// The room for garbage is at least roomy, or tight when the limit is near.
	roomy, tight = 16 * MiB, 8 * MiB
	// step is the least change that is worth stopping the world for.
	step = 2 * MiB
)

// usage is what the last collection found.
type usage struct {
	// needed cannot be freed: the live heap, the stacks and the runtime's own.
	needed int64
	// scanned is the part that a collection has to read, and so its cost.
	scanned int64
	// held is all that the runtime has from the kernel, and allocated all that it has ever handed out.
	held, allocated int64
}

// An agent is idle if it allocates less than idleAllocation in idleTicks. It then gives back what it does not need,
// if that is more than spare. Go would keep it for as long as it is below its goal.
const (
	idleTicks      = 10
	idleAllocation = 20 * MiB
	spare          = 8 * MiB
)

type idleness struct {
	ticks     int
	allocated int64
}

// hasSpare is called at each tick, with the usage now and that after the last collection.
func (i *idleness) hasSpare(now, collected usage) bool {
	i.ticks++
	if i.ticks < idleTicks {
		return false
	}
	quiet := now.allocated-i.allocated < idleAllocation
	*i = idleness{allocated: now.allocated}
	return quiet && now.held-collected.needed > spare
}

// goal is the Go memory limit for u. Go would let garbage grow as large as the
// live heap, but most of that is packet buffers, which cost a collection nothing.
// The goal stays above what is needed: below it, the collector would never rest.
func goal(u usage, limit int64) int64 {
	wanted := max(usual, u.needed+max(roomy, u.scanned))
	if limit == 0 {
		return wanted
	}
	return min(wanted, max(limit-max(outside, limit/8), u.needed+max(tight, u.scanned/8)))
}

func measure() usage {
	samples := []metrics.Sample{
		{Name: "/gc/scan/total:bytes"},
		{Name: "/gc/heap/live:bytes"},
		{Name: "/memory/classes/total:bytes"},
		{Name: "/memory/classes/heap/objects:bytes"},
		{Name: "/memory/classes/heap/free:bytes"},
		{Name: "/memory/classes/heap/released:bytes"},
		{Name: "/gc/heap/allocs:bytes"},
	}
	metrics.Read(samples)
	at := func(i int) int64 { return int64(samples[i].Value.Uint64()) }
	return usage{scanned: at(0), needed: at(1) + at(2) - at(3) - at(4) - at(5), held: at(2) - at(5), allocated: at(6)}
}

// Govern sets the Go memory limit after each collection and each second, until ctx
// ends. It keeps below what limit returns, unless that is 0. It leaves a limit that
// GOMEMLIMIT has set alone.
func Govern(ctx context.Context, limit func() int64) {
	if os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(-1))
	collected := make(chan struct{}, 1)
	// A pointer is never batched with other small values, which would keep it alive.
	awaitCollection := func() { runtime.AddCleanup(new(*byte), func(c chan struct{}) { c <- struct{}{} }, collected) }
	awaitCollection()
	tick := time.NewTicker(rereadInterval)
	defer tick.Stop()
	found := measure()
	var idle idleness
	for current := int64(math.MaxInt64); ; {
		if next := goal(found, limit()); max(next-current, current-next) >= step {
			current = next
			debug.SetMemoryLimit(current)
		}
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
			if now := measure(); idle.hasSpare(now, found) {
				debug.FreeOSMemory()
			}
		case <-collected:
			awaitCollection()
			found = measure()
		}
	}
}
