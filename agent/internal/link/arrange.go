package link

import (
	"cmp"
	"slices"

	"gvisor.dev/gvisor/pkg/tcpip/stack"
)

// arrange sorts packets, and appends the place in the batch of each of their segments to places.
//
// The kernel sends datagrams of one size, and a shorter one after them, for little more than the cost
// of one. So the full segments of all packets go first, and then their last segments, longest first.
// That is done only if each is of another connection, whose own order is thus kept.
func (l *Link) arrange(packets []*stack.PacketBuffer, most int, places []int) []int {
	total := 0
	for _, pkt := range packets {
		total += countSegments(pkt)
	}
	if total > most || !l.areOfDifferentFlows(packets) {
		for place := range min(total, most) {
			places = append(places, place)
		}
		return places
	}
	slices.SortStableFunc(packets, func(a, b *stack.PacketBuffer) int {
		return cmp.Compare(lastSegmentSize(b), lastSegmentSize(a))
	})
	full := 0
	for i, pkt := range packets {
		for range countSegments(pkt) - 1 {
			places = append(places, full)
			full++
		}
		places = append(places, total-len(packets)+i)
	}
	return places
}

func (l *Link) areOfDifferentFlows(packets []*stack.PacketBuffer) bool {
	l.batches++
	for _, pkt := range packets {
		flow, ok := pkt.Owner.(*Flow)
		if !ok || flow.lastBatch == l.batches {
			return false
		}
		flow.lastBatch = l.batches
	}
	return true
}

func countSegments(pkt *stack.PacketBuffer) int {
	size := int(pkt.GSOOptions.MSS)
	if pkt.GSOOptions.Type == stack.GSONone || size == 0 {
		return 1
	}
	return max(1, (pkt.Data().Size()+size-1)/size)
}

func lastSegmentSize(pkt *stack.PacketBuffer) int {
	return pkt.Size() - (countSegments(pkt)-1)*int(pkt.GSOOptions.MSS)
}
