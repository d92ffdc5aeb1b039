package main

import "testing"

func TestCoresAreLimitedOnlyOnALargeNodeWithNoOtherBound(t *testing.T) {
	for name, c := range map[string]struct {
		stated            string
		processors, cores int
		want              bool
	}{
		"a large node":       {processors: 64, cores: 64, want: true},
		"a small node":       {processors: 2, cores: 2},
		"a CPU limit":        {processors: 8, cores: 64},
		"all cores, by name": {stated: "64", processors: 64, cores: 64},
	} {
		if got := isUnbounded(c.stated, c.processors, c.cores); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
