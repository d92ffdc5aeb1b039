package enroll

import (
	"fmt"
	"slices"
	"testing"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

func TestThoseWhoWaitAreWokenInOrderAndRevokersFirst(t *testing.T) {
	var woken []string
	limiter := &limiter{wake: func(who plan.Ref) { woken = append(woken, who.Name) }}
	ask := func(kind int, name string) bool { return limiter.acquire(kind, plan.Ref{Name: name}) == 0 }
	releases := func(kind int, want ...string) {
		t.Helper()
		woken = nil
		limiter.release(kind)
		if !slices.Equal(woken, want) {
			t.Fatalf("a release woke %q, want %q", woken, want)
		}
	}
	for i := range 1000 {
		if got := ask(minting, fmt.Sprint(i)); got != (i < concurrentCalls) {
			t.Fatalf("whether number %d got a slot: %t", i, got)
		}
	}
	first := limiter.acquire(minting, plan.Ref{Name: "2"})
	last := limiter.acquire(minting, plan.Ref{Name: "999"})
	if first != retryInterval || last != maxRetryInterval {
		t.Errorf("the first in the queue asks again after %s, and the last after %s", first, last)
	}
	releases(minting, "2")

	if !ask(revoking, "a") || !ask(revoking, "b") || ask(revoking, "c") || ask(minting, "2") {
		t.Fatal("two may revoke, and nobody may mint meanwhile")
	}
	releases(revoking, "c")
	releases(minting)
	releases(revoking, "3", "4")
}
