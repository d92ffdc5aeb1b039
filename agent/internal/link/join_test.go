package link

import (
	"bytes"
	"slices"
	"testing"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
)

// receive returns what the device gets of a batch.
func (r *rig) receive(t testing.TB, packets ...[]byte) [][]byte {
	var bufs [][]byte
	for _, packet := range packets {
		bufs = append(bufs, append(make([]byte, offset), packet...))
	}
	if _, err := r.Write(bufs, offset); err != nil {
		t.Fatal(err)
	}
	return r.device.written
}

func TestSegmentsInARowAreJoinedUpToTheLargestPacket(t *testing.T) {
	for _, ipv6 := range []bool{false, true} {
		stream := text(100*mss + 7)
		var packets [][]byte
		for piece := range slices.Chunk(stream, mss) {
			s := spec{ipv6: ipv6, seq: uint32(len(packets)*mss) - 5000, options: []byte{1, 1, 1, 1}, data: piece}
			if len(piece) < mss {
				s.flags = header.TCPFlagPsh
			}
			packets = append(packets, s.encode(false))
		}
		joined := newRig(t).receive(t, packets...)
		var got []byte
		var last segment
		for _, packet := range joined {
			s, ok := asSegment(packet)
			if !ok || s.tcp.SequenceNumber() != uint32(len(got))-5000 {
				t.Fatalf("a wrong segment after %d bytes: % x", len(got), packet[:60])
			}
			got = append(got, s.tcp.Payload()...)
			last = s
		}
		if len(joined) != 2 || !bytes.Equal(got, stream) || !last.tcp.Flags().Contains(header.TCPFlagPsh) {
			t.Errorf("got %d of %d bytes in %d packets, ending with %v",
				len(got), len(stream), len(joined), last.tcp.Flags())
		}
	}
}

func TestASegmentThatSaysAnythingElseIsPassedOnAsItIs(t *testing.T) {
	first := spec{options: []byte{1, 1, 1, 1}, data: text(mss)}
	for name, edit := range map[string]func(*spec){
		"another host":       func(s *spec) { s.otherHost = true },
		"another family":     func(s *spec) { s.ipv6 = true },
		"another port":       func(s *spec) { s.port++ },
		"a gap":              func(s *spec) { s.seq++ },
		"an overlap":         func(s *spec) { s.seq-- },
		"an acknowledgement": func(s *spec) { s.ack++ },
		"other options":      func(s *spec) { s.options = []byte{1, 1, 1, 0} },
		"no data":            func(s *spec) { s.data = nil },
		"an end":             func(s *spec) { s.flags = header.TCPFlagFin },
		"a reset":            func(s *spec) { s.flags = header.TCPFlagRst },
		"a SYN":              func(s *spec) { s.flags = header.TCPFlagSyn },
	} {
		second := first
		second.seq = mss
		edit(&second)
		sent := [][]byte{first.encode(false), second.encode(false)}
		if got := newRig(t).receive(t, sent...); !slices.EqualFunc(got, sent, bytes.Equal) {
			t.Errorf("%s: the two packets became %d others", name, len(got))
		}
	}
}

func TestADamagedSegmentIsDroppedAlone(t *testing.T) {
	const timeToLive, data = 8, 100
	for _, place := range []int{timeToLive, data} {
		var sent [][]byte
		for i := range uint32(3) {
			sent = append(sent, spec{seq: i * mss, data: text(mss)}.encode(false))
		}
		sent[1][place]++
		if got := newRig(t).receive(t, sent...); !slices.EqualFunc(got, [][]byte{sent[0], sent[2]}, bytes.Equal) {
			t.Errorf("with byte %d damaged, got %d packets, and not the two others", place, len(got))
		}
	}
}

type packetCounter struct {
	stack.NetworkDispatcher
	packets int
}

func (c *packetCounter) DeliverNetworkPacket(tcpip.NetworkProtocolNumber, *stack.PacketBuffer) {
	c.packets++
}

func FuzzNoPacketIsDeliveredUnchecked(f *testing.F) {
	for _, ipv6 := range []bool{false, true} {
		first := spec{ipv6: ipv6, data: text(9)}.encode(false)
		f.Add(first, spec{ipv6: ipv6, seq: 9, data: text(9)}.encode(false))
		f.Add(first[:45], spec{ipv6: ipv6, flags: header.TCPFlagSyn}.encode(true))
	}
	f.Fuzz(func(t *testing.T, a, b []byte) {
		checked := 0
		for _, packet := range [][]byte{a, b} {
			if s, ok := asSegment(packet); ok && s.intact() {
				checked++
			}
		}
		var delivered packetCounter
		for _, packet := range newRig(t).receive(t, a, b) {
			Deliver(packet, &delivered)
		}
		if delivered.packets > checked || checked > 0 && delivered.packets == 0 {
			t.Errorf("%d packets were delivered, of %d that are intact", delivered.packets, checked)
		}
	})
}
