package httpproxy

import (
	"runtime"
	"sync/atomic"
	"time"

	"github.com/tailmoor/tailmoor/proxy/internal/upstream"
)

// busyGap is the time between two requests below which they are taken to be
// waiting for the CPU.
const busyGap = 100 * time.Microsecond

// epoch makes a number of a monotonic time.
var epoch = time.Now()

// arrivals remembers when the last request began.
type arrivals struct{ last atomic.Int64 }

// busy records a request, and reports whether it closely follows another.
func (a *arrivals) busy(start time.Time) bool {
	now := int64(start.Sub(epoch))
	return now-a.last.Swap(now) < int64(busyGap)
}

// prepare sets up the connection and the goroutine for the request. Nothing here
// changes what is sent.
func (x *exchange) prepare(a *arrivals) {
	x.busy = a.busy(x.start)
	if x.in.ProtoMajor == 2 {
		x.conn.out.WriteBehind()
		growStack()
	} else if x.body == nil {
		x.conn.in.DelayRead(upstream.WatchDelay)
	}
}

// yieldIfBusy comes before a write. Under load it lets the other requests get as far,
// so that their writes come together and wake their readers once.
func (x *exchange) yieldIfBusy() {
	if x.busy {
		runtime.Gosched()
	}
}

// growStack gives a new goroutine, in one step and while there is little to move,
// the stack that a request would make it grow to in several.
//
//go:noinline
func growStack() {
	var buf [4 << 10]byte
	runtime.KeepAlive(&buf)
}
