package sockets

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/agent/internal/memory"
)

const limit = 256 * memory.MiB

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// connect returns a connection that set has dialled, and its other end.
func connect(t *testing.T, set *Set) (ours, theirs net.Conn) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer l.Close()
	ours, err = set.Dialer(nil)(t.Context(), "tcp", l.Addr().String())
	check(t, err)
	t.Cleanup(func() { ours.Close() })
	theirs, err = l.Accept()
	check(t, err)
	t.Cleanup(func() { theirs.Close() })
	return ours, theirs
}

// stall sends a stream that is read fast, so that the kernel would grow its buffers,
// and then writes until they are full.
func stall(t *testing.T, from, to net.Conn) {
	const size = 32 * memory.MiB
	chunk := make([]byte, memory.MiB)
	read := make(chan error)
	go func() {
		_, err := io.CopyN(io.Discard, to, size)
		read <- err
	}()
	for range size / len(chunk) {
		_, err := from.Write(chunk)
		check(t, err)
	}
	check(t, <-read)
	for {
		check(t, from.SetWriteDeadline(time.Now().Add(100*time.Millisecond)))
		if n, err := from.Write(chunk); !errors.Is(err, os.ErrDeadlineExceeded) {
			check(t, err)
		} else if n == 0 {
			return
		}
	}
}

func TestAStalledSocketHoldsLittleAndIsCountedUntilItCloses(t *testing.T) {
	for name, sending := range map[string]bool{"sending": true, "receiving": false} {
		set := new(Set)
		ours, theirs := connect(t, set)
		if sending {
			stall(t, ours, theirs)
		} else {
			stall(t, theirs, ours)
		}
		// So low a limit has no room to grow a buffer.
		set.sweep(memory.MiB)
		if held := set.Held(); held < maxUnsent/4 || held > 2*baseBuffer || set.Count() != 1 {
			t.Errorf("%s: %d sockets hold %d bytes", name, set.Count(), held)
		}
		ours.Close()
		if sending {
			set.sweep(limit)
		} else {
			set.ForgetClosed()
		}
		if set.Count() != 0 || set.Held() != 0 {
			t.Errorf("%s: after the close, %d sockets hold %d bytes", name, set.Count(), set.Held())
		}
	}
}

func TestOnlyAStreamThatFillsItsWindowCallsForMore(t *testing.T) {
	for name, c := range map[string]struct {
		perSecond int64
		roundTrip time.Duration
		want      bool
	}{
		"fast and near":         {500 * memory.MiB, 50 * time.Microsecond, false},
		"slow and far":          {memory.MiB, 40 * time.Millisecond, false},
		"a window a round trip": {25 * baseBuffer / 2, 40 * time.Millisecond, true},
	} {
		before := sample{at: time.Now()}
		now := sample{at: before.at.Add(time.Second), received: c.perSecond, roundTrip: c.roundTrip}
		if got := limitsSpeed(baseBuffer, before, now); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestBuffersGrowWithinTheBudgetAndIdleOnesGiveItBack(t *testing.T) {
	set := new(Set)
	for range 40 {
		connect(t, set)
	}
	open := set.arrived
	for range 5 {
		for _, k := range open {
			k.last.received = -1 << 50 // As if that much had come since the last sweep.
		}
		set.sweep(limit)
	}
	var grown int64
	for _, k := range open {
		grown += k.buffer - baseBuffer
	}
	if grown < limit/budgetDivisor/16 || grown > limit/budgetDivisor {
		t.Errorf("the buffers have grown by %d bytes", grown)
	}
	set.sweep(limit)
	for _, k := range set.open {
		if k.charge != 0 {
			t.Errorf("an idle socket is charged %d bytes", k.charge)
		}
	}
	check(t, open[0].raw.Control(func(fd uintptr) {
		if mark, err := syscall.GetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVLOWAT); mark != 1 {
			t.Errorf("the low-water mark is %d: %v", mark, err)
		}
	}))
}
