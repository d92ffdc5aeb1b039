package sockets

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	// The recycled ports are those above the range from which Linux picks by default.
	firstRecycledPort, recycledPorts = 61000, 1<<16 - 61000
	// recycleAttempts is how many of them one dial tries.
	recycleAttempts = 8
	// timeWait is how long Linux keeps the port of a connection that was closed from this side.
	timeWait = time.Minute
	// manyDials in that time leave room in the half of the range that Linux searches quickly.
	manyDials = 4096
)

// portRecycler keeps many short connections from using up the source ports towards a backend.
//
// Linux never picks a port that is in TIME_WAIT, which allows some 470 connections a second, and
// it searches ever longer as they run out. The sysctl that changes this is not open to a Pod. But
// a socket that is bound to such a port takes it over, if the backend uses TCP timestamps. So
// while dials are frequent, they go round a range of their own.
type portRecycler struct {
	next atomic.Uint32

	mu sync.Mutex
	// dials counts those since began.
	dials int
	began time.Time
	// busyUntil is the end of the time in which ports are recycled.
	busyUntil time.Time
}

func (r *portRecycler) dial(ctx context.Context, network, address string) (net.Conn, error) {
	if network != "tcp" {
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	first := new(net.Dialer).DialContext
	second := r.dialRecycled
	if r.busy(time.Now()) {
		first, second = second, first
	}
	c, err := first(ctx, network, address)
	if lacksPort(err) {
		c, err = second(ctx, network, address)
	}
	if lacksPort(err) {
		return nil, fmt.Errorf("no source port or address is free: %w", err)
	}
	return c, err
}

// busy counts a dial, and reports whether there have been many lately.
func (r *portRecycler) busy(now time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if now.Sub(r.began) > timeWait {
		r.began = now
		r.dials = 0
	}
	r.dials++
	if r.dials > manyDials {
		r.busyUntil = now.Add(timeWait)
	}
	return now.Before(r.busyUntil)
}

func (r *portRecycler) dialRecycled(ctx context.Context, network, address string) (c net.Conn, err error) {
	for range recycleAttempts {
		port := firstRecycledPort + int(r.next.Add(1)%recycledPorts)
		dialer := net.Dialer{LocalAddr: &net.TCPAddr{Port: port}, Control: allowReuse}
		c, err = dialer.DialContext(ctx, network, address)
		if !lacksPort(err) {
			break
		}
	}
	return c, err
}

func lacksPort(err error) bool {
	return errors.Is(err, syscall.EADDRNOTAVAIL) || errors.Is(err, syscall.EADDRINUSE)
}
