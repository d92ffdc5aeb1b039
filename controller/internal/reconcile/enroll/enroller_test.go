package enroll

import (
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

func TestUnconfirmedReportsAreIgnoredForEverLonger(t *testing.T) {
	e := New(nil, nil, nil)
	owner := plan.Ref{Name: "a"}
	for _, want := range []time.Duration{cooldown, 2 * cooldown, 4 * cooldown} {
		e.ignoreReports(owner, "r1")
		if e.reportBackoffs[owner].wait != want || !e.ignoresReports(owner, "r1") {
			t.Errorf("ignored for %s, want %s", e.reportBackoffs[owner].wait, want)
		}
	}
	if e.ignoresReports(owner, "r2") || e.ignoresReports(plan.Ref{Name: "b"}, "r1") {
		t.Error("the backoff extends to another registration or object")
	}
}
