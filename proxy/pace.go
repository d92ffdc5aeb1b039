package proxy

import (
	"runtime"
	"sync/atomic"
	"time"

	"github.com/tailmoor/tailmoor/proxy/internal/upstream"
)

// crowdGap is the time between two requests below which they are taken to be
// waiting for the CPU.
const crowdGap = 100 * time.Microsecond

// epoch makes a number of a monotonic time.
var epoch = time.Now()

// arrivals remembers when the last request began.
type arrivals struct{ last atomic.Int64 }

// crowded records a request, and reports whether it is on the heels of another.
func (a *arrivals) crowded(start time.Time) bool {
	now := int64(start.Sub(epoch))
	return now-a.last.Swap(now) < int64(crowdGap)
}

// prepare sets up the connection and the goroutine for the request. Nothing here
// changes what is sent.
func (x *exchange) prepare(a *arrivals) {
	x.crowded = a.crowded(x.start)
	if x.in.ProtoMajor == 2 {
		x.conn.out.WriteBehind()
		growStack()
	} else if x.body == nil {
		x.conn.in.Lull(upstream.Moment)
	}
}

// giveWay comes before a write. In a crowd it lets the other requests get as far,
// so that their writes come together and wake their readers once.
func (x *exchange) giveWay() {
	if x.crowded {
		runtime.Gosched()
	}
}

// growStack gives a new goroutine, in one step and while there is little to move,
// the stack that a request would make it grow to in several.
//
//go:noinline
func growStack() {
	var room [4 << 10]byte
	runtime.KeepAlive(&room)
}
