package sockets

import (
	"cmp"
	"context"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/tailmoor/tailmoor/agent/internal/memory"
	"github.com/tailmoor/tailmoor/proxy"
)

const (
	// baseBuffer is the receive buffer that every socket has.
	baseBuffer = 256 << 10
	// maxUnsent is how much may wait in a socket for the other end's window.
	maxUnsent = 128 << 10

	// The memory limit, divided by these, bounds one receive buffer, and what all
	// of them have beyond baseBuffer.
	bufferDivisor, budgetDivisor = 32, 8

	sweepInterval = 100 * time.Millisecond
	// quietSweeps is how many sweeps pass over a socket in which nothing changed.
	quietSweeps = 9
)

// Set is the sockets of one agent. A nil Set bounds sockets, and neither counts
// nor grows them.
type Set struct {
	held, count atomic.Int64

	mu sync.Mutex
	// arrived are the sockets that no sweep has taken over yet.
	arrived []*socket

	// sweeping guards open, and the sockets in it.
	sweeping sync.Mutex
	open     []*socket
}

type socket struct {
	raw syscall.RawConn
	// buffer is the size of the receive buffer, and charge what the budget pays for it.
	buffer, charge int64
	last           sample
	// skips is how many sweeps are still to pass over it.
	skips int
}

// sample is what the kernel says of a socket at one moment.
type sample struct {
	at time.Time
	// held is its memory, with its queues, and received counts all bytes so far.
	held, received int64
	// roundTrip is the shortest that was seen, so queues don't count.
	roundTrip time.Duration
}

// Add sizes the buffers of c and counts them, if it is a kernel socket or offers one with a
// method TCPSocket.
func (s *Set) Add(c net.Conn) {
	if wrapper, ok := c.(interface{ TCPSocket() *net.TCPConn }); ok {
		c = wrapper.TCPSocket()
	}
	kernel, ok := c.(syscall.Conn)
	if !ok {
		return
	}
	raw, err := kernel.SyscallConn()
	if err != nil {
		return
	}
	if udp, ok := c.(*net.UDPConn); ok {
		_ = udp.SetReadBuffer(proxy.MaxBurst) // A smaller buffer only drops more, which is counted.
	} else {
		bound(raw)
	}
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.arrived = append(s.arrived, &socket{raw: raw, buffer: baseBuffer, last: sample{at: time.Now()}})
}

// Listener returns a listener whose connections join the set. It owns l.
func (s *Set) Listener(l net.Listener) net.Listener { return listener{Listener: l, set: s} }

type listener struct {
	net.Listener
	set *Set
}

func (l listener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	if err == nil {
		l.set.Add(c)
	}
	return c, err
}

// Held returns the bytes that the sockets held at the last sweep.
func (s *Set) Held() int64 { return s.held.Load() }

// Count returns how many were open then.
func (s *Set) Count() int64 { return s.count.Load() }

// Run measures the sockets, grows their buffers and forgets closed ones, until
// ctx ends.
func (s *Set) Run(ctx context.Context) {
	tick := time.NewTicker(sweepInterval)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
			s.sweep(cmp.Or(memory.Limit(), memory.AssumedLimit))
		}
	}
}

func (s *Set) sweep(limit int64) {
	s.sweeping.Lock()
	defer s.sweeping.Unlock()
	s.mu.Lock()
	s.open = append(s.open, s.arrived...)
	s.arrived = nil
	s.mu.Unlock()

	free := limit / budgetDivisor
	for _, k := range s.open {
		free -= k.charge
	}
	s.keep(func(k *socket) bool {
		free += k.charge
		if !k.review(min(limit/bufferDivisor, baseBuffer+free/2)) {
			return false
		}
		free -= k.charge
		return true
	})
}

// ForgetClosed stops counting the sockets that are closed. A sweep may take a second to notice one.
func (s *Set) ForgetClosed() {
	s.sweeping.Lock()
	defer s.sweeping.Unlock()
	s.keep(func(k *socket) bool { return k.raw.Control(func(uintptr) {}) == nil })
}

// keep forgets the other sockets, and counts these.
func (s *Set) keep(isOpen func(*socket) bool) {
	s.open = slices.DeleteFunc(s.open, func(k *socket) bool { return !isOpen(k) })
	var held int64
	for _, k := range s.open {
		held += k.last.held
	}
	s.held.Store(held)
	s.count.Store(int64(len(s.open)))
}

// review measures the socket, and may grow its buffer up to most. It never shrinks
// one, since the kernel would drop what the other end has been offered.
func (k *socket) review(most int64) (open bool) {
	if k.skips > 0 {
		k.skips--
		return true
	}
	now, open := measure(k.raw)
	if !open {
		return false
	}
	if wanted := min(8*k.buffer, most); wanted > k.buffer && limitsSpeed(k.buffer, k.last, now) {
		k.buffer = grow(k.raw, wanted)
	}
	k.charge = max(0, k.buffer-baseBuffer)
	if now.received == k.last.received {
		// A few idle connections would otherwise keep the budget for good.
		k.charge = max(0, min(k.charge, now.held-baseBuffer))
		if now.held == k.last.held {
			k.skips = quietSweeps
		}
	}
	k.last = now
	return true
}

// limitsSpeed reports whether a quarter of a buffer has arrived in each round trip
// between two samples. The window that the kernel offers may be only half of it.
func limitsSpeed(buffer int64, before, now sample) bool {
	rate := float64(now.received-before.received) / now.at.Sub(before.at).Seconds()
	return rate*now.roundTrip.Seconds() > float64(buffer)/4
}
