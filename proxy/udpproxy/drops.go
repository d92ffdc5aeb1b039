package udpproxy

import (
	"io"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/tailmoor/tailmoor/proxy/meminfo"
)

// dropInterval is how often a flow that is in use looks for drops.
const dropInterval = time.Second

// dropCounter counts the datagrams that one flow has lost.
type dropCounter struct {
	observe func(count int64)
	// own are those that the flow could not queue or send.
	own atomic.Int64
	// inSockets are those that found a socket full, and observed is the sum at the last update.
	inSockets, observed int64
}

func (c *dropCounter) add() { c.own.Add(1) }

// update reports the new drops, and returns the count of all. Its calls must not overlap.
func (c *dropCounter) update(sockets ...io.Reader) int64 {
	var inSockets int64
	for _, socket := range sockets {
		inSockets += droppedBy(socket)
	}
	// A socket that is closed has forgotten its count.
	c.inSockets = max(c.inSockets, inSockets)
	total := c.own.Load() + c.inSockets
	if total > c.observed {
		c.observe(total - c.observed)
		c.observed = total
	}
	return total
}

func droppedBy(socket io.Reader) (count int64) {
	switch socket := socket.(type) {
	case interface{ Dropped() int64 }:
		return socket.Dropped()
	case syscall.Conn:
		if raw, err := socket.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { count = meminfo.Of(fd).Dropped }) // It fails only for a closed socket.
		}
	}
	return count
}
