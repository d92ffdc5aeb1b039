package netns

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// wireQueue is how many packets a wire holds in each direction.
const wireQueue = 16 << 10

// Faults is what a [Wire] does to packets, in each direction.
type Faults struct {
	// Loss is the share of packets that are dropped, from 0 to 1.
	Loss float64
	// Delay is half of the round trip.
	Delay time.Duration
	// Reorder is the share of packets that come late, by a quarter of Delay and a millisecond.
	Reorder float64
	// MTU, unless zero, is the size above which packets are dropped without an ICMP error.
	MTU int
}

// Wire is a link whose packets pass through this process one by one, so it needs no netem.
// It is slower than a [Link].
type Wire struct {
	faults atomic.Pointer[Faults]
}

// Set replaces the faults.
func (w *Wire) Set(f Faults) { w.faults.Store(&f) }

// JoinByWire is [Join] with a wire, which starts without faults.
func JoinByWire(t testing.TB, a, b End) *Wire {
	t.Helper()
	w := &Wire{}
	w.Set(Faults{})
	var wg sync.WaitGroup
	t.Cleanup(wg.Wait)
	name := fmt.Sprintf("w%d-%d", os.Getpid(), links.Add(1))
	left := openTUN(t, a, name)
	right := openTUN(t, b, name)
	wg.Go(func() { w.carry(left, right) })
	wg.Go(func() { w.carry(right, left) })
	return w
}

func openTUN(t testing.TB, end End, name string) (tun *os.File) {
	t.Helper()
	err := end.namespace.Do(func() error {
		request, err := unix.NewIfreq(name)
		if err != nil {
			return err
		}
		request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI)
		fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
		if err != nil {
			return err
		}
		if err := unix.IoctlIfreq(fd, unix.TUNSETIFF, request); err != nil {
			unix.Close(fd)
			return err
		}
		tun = os.NewFile(uintptr(fd), name)
		return nil
	})
	if err != nil {
		t.Fatalf("netns: making a TUN: %v", err)
	}
	t.Cleanup(func() { tun.Close() })
	end.namespace.IP(t, "link", "set", name, "txqueuelen", fmt.Sprint(wireQueue))
	end.configure(t, name)
	return tun
}

type delayed struct {
	packet []byte
	due    time.Time
}

// carry passes packets on until from is closed.
func (w *Wire) carry(from, to *os.File) {
	var wg sync.WaitGroup
	defer wg.Wait()
	onTime := make(chan delayed, wireQueue)
	defer close(onTime)
	late := make(chan delayed, wireQueue)
	defer close(late)
	wg.Go(func() { deliver(onTime, to) })
	wg.Go(func() { deliver(late, to) })

	buffer := make([]byte, 1<<16)
	for {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		switch f := w.faults.Load(); {
		case f.MTU != 0 && n > f.MTU, rand.Float64() < f.Loss:
		case rand.Float64() < f.Reorder:
			late <- delayed{bytes.Clone(buffer[:n]), time.Now().Add(f.Delay + f.Delay/4 + time.Millisecond)}
		case f.Delay > 0:
			onTime <- delayed{bytes.Clone(buffer[:n]), time.Now().Add(f.Delay)}
		default:
			_, _ = to.Write(buffer[:n]) // A link may lose a packet.
		}
	}
}

func deliver(queue <-chan delayed, to *os.File) {
	for d := range queue {
		time.Sleep(time.Until(d.due))
		_, _ = to.Write(d.packet) // A link may lose a packet.
	}
}
