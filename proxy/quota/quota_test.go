package quota_test

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/tailmoor/tailmoor/proxy/quota"
)

// takeAll admits a peer until it is refused. cut gets the index of each claim that is shed.
func takeAll(q *quota.Quota, peer netip.Addr, cut func(int)) (claims []*quota.Reservation) {
	for i := 0; ; i++ {
		claim, err := q.Admit(peer, func() { cut(i) })
		if err != nil {
			return claims
		}
		claims = append(claims, claim)
	}
}

func TestEachGreedyPeerLeavesHalfOfWhatIsFree(t *testing.T) {
	q := quota.New(64)
	var all []*quota.Reservation
	for i, want := range []int{32, 16, 8, 4, 2, 1, 1, 0} {
		claims := takeAll(q, peerNumber(byte(i)), nil)
		equal(t, "a peer's share", len(claims), want)
		all = append(all, claims...)
	}
	equal(t, "stats", q.Stats(), quota.Stats{Held: 64, OverShare: 8, Largest: peerNumber(0), LargestHeld: 32})
	for _, claim := range slices.Concat(all, all) {
		claim.Release()
	}
	equal(t, "stats after release", q.Stats(), quota.Stats{OverShare: 8})
}

func TestAShortageOfMemorySparesModestPeers(t *testing.T) {
	q := quota.New(10000)
	var cut []int
	for i := range 160 {
		_, err := q.Admit(peerNumber(1), func() { cut = append(cut, i) })
		check(t, err)
	}
	q.SetShort(true)
	equal(t, "the modest peer's share", len(takeAll(q, peerNumber(2), func(int) {})), 80)
	equal(t, "what the greedy peer gets besides", len(takeAll(q, peerNumber(1), nil)), 0)
	equal(t, "refusals", q.Stats().ShortOfMemory, 2)

	peer, count := q.Shed()
	if peer != peerNumber(1) || count != 32 || cut[0] != 159 || cut[31] != 128 {
		t.Errorf("shed %d of %s, want its newest 32: %v", count, peer, cut)
	}
	for count > 0 {
		_, count = q.Shed()
	}
	equal(t, "slots after all shedding", q.Stats().Held, 64)
	q.SetShort(true)
	equal(t, "a newcomer's share after that", len(takeAll(q, peerNumber(3), nil)), 32)
	q.SetShort(false)
	if len(takeAll(q, peerNumber(1), nil)) == 0 {
		t.Error("the refusals outlast the shortage")
	}
}
