package link

import (
	"bytes"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"
)

func TestPacketsThatAreReadyTogetherLeaveInOneBatchOfWholeSegments(t *testing.T) {
	for _, ipv6 := range []bool{false, true} {
		r := newRig(t)
		stream := text(1 + mss + 3*mss + 500)
		for _, piece := range [][2]int{{0, 1}, {1, 1 + mss}, {1 + mss, len(stream)}} {
			r.send(nil, spec{ipv6: ipv6, seq: uint32(piece[0]), data: stream[piece[0]:piece[1]]})
		}
		var got []byte
		for _, packet := range r.batch() {
			s, ok := asSegment(packet)
			if !ok || !s.intact() || int(s.tcp.SequenceNumber()) != len(got) || len(s.tcp.Payload()) > mss {
				t.Fatalf("a wrong segment after %d bytes: % x", len(got), packet[:60])
			}
			got = append(got, s.tcp.Payload()...)
		}
		if !bytes.Equal(got, stream) || r.inspected != 3 {
			t.Errorf("got %d of %d bytes, and %d of 3 packets were inspected", len(got), len(stream), r.inspected)
		}
	}
}

func TestABatchKeepsToItsRoomAndLetsTheDevicesOwnPacketsPass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		for range 5 {
			r.send(nil, spec{data: text(50 * mss)})
		}
		go func() { r.device.outbound <- []byte("own") }()
		var sizes []int
		for _, r.room = range []int{1000, 1000, 0, 1000, 1000} {
			synctest.Wait()
			sizes = append(sizes, len(r.batch()))
		}
		if want := []int{100, 1, 50, 100, 0}; !slices.Equal(sizes, want) {
			t.Errorf("the batches have %v packets, want %v", sizes, want)
		}
	})
}

func TestAFullQueueHoldsAWriterUntilItIsDiscarded(t *testing.T) {
	sendSegment := func(r *rig) tcpip.Error { return r.send(nil, spec{}) }
	senders := map[int]func(*rig) tcpip.Error{mostDatagrams: (*rig).sendDatagram, mostPackets: sendSegment}
	for size, send := range senders {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t)
			for range size {
				send(r)
			}
			result := make(chan tcpip.Error, 1)
			go func() { result <- send(r) }()
			synctest.Wait()
			if len(result) > 0 {
				t.Fatal("the writer did not wait")
			}
			r.Discard()
			if err := <-result; err == nil || r.Queued() != 0 {
				t.Errorf("got %v, with %d packets left", err, r.Queued())
			}
		})
	}
}

func TestADatagramDoesNotWaitForSegmentsToLeave(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // A writer that waits is a deadlock.
		r := newRig(t)
		for range 3 {
			for range 2 * mostDatagrams {
				r.send(nil, spec{})
			}
			for range mostDatagrams {
				r.sendDatagram()
			}
			for r.Queued() > 0 {
				r.batch()
				synctest.Wait()
			}
		}
	})
}

// answered returns a flow that has just sent an answer.
func (r *rig) answered() *Flow {
	f := new(Flow)
	r.send(f, spec{ack: 100, data: text(10)})
	r.batch()
	return f
}

func TestOnlyTheAcknowledgementOfAShortRequestWaits(t *testing.T) {
	request := spec{ack: 200}
	for name, c := range map[string]struct {
		sent []spec
		want int
	}{
		"a short request":         {[]spec{request}, 0},
		"and its answer":          {[]spec{request, {ack: 200, data: text(1)}}, 1},
		"and more of it":          {[]spec{request, {ack: 300}, {ack: 400}}, 3},
		"and a duplicate":         {[]spec{request, request}, 2},
		"and a reset":             {[]spec{request, {ack: 200, flags: header.TCPFlagRst}}, 2},
		"two full segments":       {[]spec{{ack: 100 + 2*1148}}, 1},
		"a window update":         {[]spec{{ack: 100}}, 1},
		"a gap":                   {[]spec{{ack: 200, options: make([]byte, 24)}}, 1},
		"an end":                  {[]spec{{ack: 200, flags: header.TCPFlagFin}}, 1},
		"a stream in a direction": {[]spec{{ack: 9000}, {ack: 9001}, {ack: 9002}}, 3},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t)
			f := r.answered()
			for _, s := range c.sent {
				r.send(f, s)
			}
			if got := len(r.batch()); got != c.want {
				t.Errorf("%s: %d packets leave at once, want %d", name, got, c.want)
			}
		})
	}
}

func TestAnAcknowledgementThatWaitsInVainGoesSoonAndLaterOnesSeldomWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		f := r.answered()
		var delayed []int
		for turn := range 400 {
			ack := uint32(200 + turn)
			r.send(f, spec{ack: ack})
			if len(r.batch()) == 0 {
				delayed = append(delayed, turn)
				time.Sleep(2 * ackTick)
				synctest.Wait()
				if len(r.batch()) != 1 {
					t.Fatalf("the acknowledgement of turn %d is still held", turn)
				}
			}
			r.send(f, spec{ack: ack, data: text(1)})
			r.batch()
		}
		if want := []int{0, 2, 8, 30, 116}; !slices.Equal(delayed, want) {
			t.Errorf("turns %v were delayed, want %v", delayed, want)
		}
	})
}
