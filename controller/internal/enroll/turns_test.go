package enroll

import (
	"fmt"
	"slices"
	"testing"

	"github.com/tailmoor/tailmoor/controller/plan"
)

func TestThoseWhoWaitAreWokenInOrderAndRevokersFirst(t *testing.T) {
	var woken []string
	turns := &turns{wake: func(who plan.Ref) { woken = append(woken, who.Name) }}
	ask := func(sort int, name string) bool { return turns.take(sort, plan.Ref{Name: name}) == 0 }
	ends := func(sort int, want ...string) {
		t.Helper()
		woken = nil
		if turns.end(sort); !slices.Equal(woken, want) {
			t.Fatalf("the end of a turn woke %q, want %q", woken, want)
		}
	}
	for i := range 1000 {
		if got := ask(minting, fmt.Sprint(i)); got != (i < concurrentCalls) {
			t.Fatalf("whether number %d had its turn: %t", i, got)
		}
	}
	first, last := turns.take(minting, plan.Ref{Name: "2"}), turns.take(minting, plan.Ref{Name: "999"})
	if first != turnInterval || last != longestTurnWait {
		t.Errorf("the first in the queue asks again after %s, and the last after %s", first, last)
	}
	ends(minting, "2")

	if !ask(revoking, "a") || !ask(revoking, "b") || ask(revoking, "c") || ask(minting, "2") {
		t.Fatal("two may revoke, and nobody may mint meanwhile")
	}
	ends(revoking, "c")
	ends(minting)
	ends(revoking, "3", "4")
}
