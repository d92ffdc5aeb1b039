package sockets

import (
	"testing"
	"time"
)

func TestPortsAreRecycledOnlyWhileDialsAreFrequent(t *testing.T) {
	var r portRecycler
	now := time.Now()
	for range 3 * manyDials {
		now = now.Add(2 * timeWait / manyDials)
		if r.busy(now) {
			t.Fatal("a modest rate counts as busy")
		}
	}
	for range manyDials {
		r.busy(now)
	}
	if !r.busy(now.Add(timeWait-time.Second)) || r.busy(now.Add(3*timeWait)) {
		t.Error("a burst should count for as long as its ports are in TIME_WAIT")
	}
}
