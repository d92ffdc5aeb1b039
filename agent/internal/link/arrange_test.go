package link

import (
	"bytes"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestTheAnswersOfSeveralConnectionsLeaveInOrderOfSize(t *testing.T) {
	r := newRig(t)
	for _, size := range []int{mss + 10, 30, 2*mss + 20, 2 * mss} {
		r.send(new(Flow), spec{data: text(size)})
	}
	var sizes []int
	for _, packet := range r.batch() {
		s, _ := asSegment(packet)
		sizes = append(sizes, len(s.tcp.Payload()))
	}
	if want := []int{mss, mss, mss, mss, mss, 30, 20, 10}; !slices.Equal(sizes, want) {
		t.Errorf("the segments have %v bytes, want %v", sizes, want)
	}
}

func TestEachConnectionKeepsItsOrderInABatch(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		r := newRig(t)
		flows := []*Flow{nil, {}, {}, {}, {}, {}, {}}
		stream := text(100 * mss)
		sent := make([]int, len(flows))
		for range rapid.IntRange(1, 6).Draw(rt, "packets") {
			port := rapid.IntRange(0, len(flows)-1).Draw(rt, "port")
			data := stream[sent[port]:][:rapid.IntRange(1, 4*mss).Draw(rt, "size")]
			r.send(flows[port], spec{ipv6: port%2 == 0, port: uint16(port), seq: uint32(sent[port]), data: data})
			sent[port] += len(data)
		}
		got := make([][]byte, len(flows))
		for _, packet := range r.batch() {
			s, ok := asSegment(packet)
			if !ok || !s.intact() {
				rt.Fatalf("a damaged segment: % x", packet)
			}
			got[s.tcp.SourcePort()] = append(got[s.tcp.SourcePort()], s.tcp.Payload()...)
		}
		for port, size := range sent {
			if !bytes.Equal(got[port], stream[:size]) {
				rt.Errorf("port %d has %d of %d bytes, or not in order", port, len(got[port]), size)
			}
		}
	})
}
