//go:build linux

package harness

import (
	"slices"
	"testing"
)

func TestTheCheapestGoesByTheMedianOfThoseNamed(t *testing.T) {
	results := Results{
		"ours":    {CPU: Samples{1, 1, 1}},
		"erratic": {CPU: Samples{2, 6, 7}},
		"steady":  {CPU: Samples{4, 5, 90}},
	}
	if got := results.Cheapest("erratic", "steady"); !slices.Equal(got, results["steady"].CPU) {
		t.Errorf("got %v", got)
	}
}
