package node

import (
	"math"
	"net/netip"
	"testing"

	"github.com/tailmoor/tailmoor/agent/internal/memory"
)

const mib = memory.MiB

func TestSizesFollowTheLimitAndTheSetting(t *testing.T) {
	for _, test := range []struct {
		limit, window int64
		want          sizes
	}{
		{0, 0, sizes{4 * mib, 24 * mib, 256}},
		{256 * mib, 0, sizes{4 * mib, 24 * mib, 256}},
		{128 * mib, 0, sizes{2 * mib, 12 * mib, 128}},
		{4096 * mib, 0, sizes{8 * mib, 384 * mib, 256}},
		{mib, 0, sizes{baseWindow, 4 * baseWindow, 64}},
		{256 * mib, baseWindow, sizes{baseWindow, 24 * mib, 256}},
		{0, 32 * mib, sizes{32 * mib, 128 * mib, 256}},
		{128 * mib, 32 * mib, sizes{16 * mib, 64 * mib, 128}},
	} {
		if got := sizesFor(test.limit, test.window); got != test.want {
			t.Errorf("a limit of %d and a window of %d: got %+v, want %+v", test.limit, test.window, got, test.want)
		}
	}
}

// fakeBuffer is as full as it may be until it is drained.
type fakeBuffer struct {
	window
	// promised is the least window that it takes.
	held, promised int64
}

func (f *fakeBuffer) resize(window int64) int64 { return max(window, f.promised) }
func (f *fakeBuffer) queued() int64             { return f.held }
func (f *fakeBuffer) useful() int64             { return math.MaxInt64 }
func (f *fakeBuffer) cost() int64               { return 1 }

func (f *fakeBuffer) flow(rounds int) *fakeBuffer {
	for range rounds {
		f.use(int(f.size))
		f.held = f.size
	}
	return f
}

func (b *budget) stream() *fakeBuffer { return b.streamOf("100.64.0.1") }

func (b *budget) streamOf(peer string) *fakeBuffer {
	f := &fakeBuffer{}
	f.open(b, netip.MustParseAddr(peer), f)
	return f
}

func TestBusyStreamsShareTheBudgetEvenly(t *testing.T) {
	b := newBudget(sizesFor(0, 0))
	streams := []*fakeBuffer{b.stream().flow(3)}
	if streams[0].size != b.window {
		t.Errorf("a lone stream has a window of %d", streams[0].size)
	}
	for len(streams) < 19 {
		streams = append(streams, b.stream())
	}
	for range 100 {
		for _, s := range streams {
			s.flow(1)
		}
	}
	for _, s := range streams {
		if s.size < mib*7/10 || s.size > mib*11/10 {
			t.Errorf("one of 19 streams has %d of %d", s.size, b.budget)
		}
	}
}

func TestStalledStreamsStayWithinTheBudgetAndGiveItBack(t *testing.T) {
	b := newBudget(sizesFor(0, 0))
	var streams []*fakeBuffer
	var beyondBase int64
	for range 500 {
		s := b.stream().flow(5)
		streams = append(streams, s)
		beyondBase = beyondBase + s.held - baseWindow
		// A review cuts their windows, which frees nothing yet.
		b.review()
	}
	if beyondBase > b.budget {
		t.Errorf("they hold %d of %d", beyondBase, b.budget)
	}
	for _, s := range streams {
		s.close()
	}
	if b.spent != beyondBase {
		t.Errorf("%d is still to be sent, and %d is counted", beyondBase, b.spent)
	}
	for _, s := range streams {
		s.held = 0
	}
	b.review()
	if b.spent != 0 || len(b.lent) != 0 || len(b.byPeer) != 0 {
		t.Errorf("%d windows still have %d", len(b.lent), b.spent)
	}
}

func TestAWindowThatCannotBeCutIsChargedForOnlyWhileItIsUsed(t *testing.T) {
	b := newBudget(sizesFor(0, 0))
	s := b.stream().flow(5)
	s.held = 0
	s.promised = s.size
	b.review()
	b.review()
	if s.size != b.window || b.spent != 0 {
		t.Errorf("while idle it has %d and is charged %d", s.size, b.spent)
	}
	b.window = baseWindow
	s.use(baseWindow)
	if b.spent != s.promised-baseWindow {
		t.Errorf("in use it has %d and is charged %d", s.size, b.spent)
	}
}

func TestOnePeersStreamsLeaveAnotherPeerAWholeWindow(t *testing.T) {
	for _, limit := range []int64{128 * mib, 256 * mib, 1024 * mib} {
		b := newBudget(sizesFor(limit, 0))
		for range 30 {
			b.stream().flow(10)
		}
		if other := b.streamOf("100.64.0.2").flow(5); other.size != b.window {
			t.Errorf("at %d MiB the other peer has a window of %d, and alone of %d", limit/mib, other.size, b.window)
		}
	}
}

func TestAWindowInUseFollowsAResizedLimit(t *testing.T) {
	b := newBudget(sizesFor(256*mib, 0))
	s := b.stream().flow(5)
	for _, limit := range []int64{64 * mib, 512 * mib} {
		b.resize(sizesFor(limit, 0))
		s.flow(5)
		if s.size != limit/64 {
			t.Errorf("at %d MiB the window is %d", limit/mib, s.size)
		}
	}
}
