package plan

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestALargeFleetsThrottleFollowsThePlansLengthAndEndsForAnExpiry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		now := time.Now()
		for name, c := range map[string]struct {
			sites  int
			took   time.Duration
			expiry time.Time
			want   time.Duration
		}{
			"a small fleet":   {sites: 99, took: time.Second},
			"a short plan":    {sites: 100, took: 10 * time.Millisecond, want: 40 * time.Millisecond},
			"a long plan":     {sites: 100, took: time.Minute, want: 5 * time.Second},
			"an early expiry": {sites: 100, took: time.Second, expiry: now.Add(time.Second), want: time.Second},
			"a late expiry":   {sites: 100, took: time.Second, expiry: now.Add(time.Hour), want: 4 * time.Second},
		} {
			result := &Result{Sites: make([]*Site, c.sites), NextChange: c.expiry}
			if got := result.ThrottleUntil(now.Add(-c.took), now).Sub(now); got != c.want {
				t.Errorf("%s: the pause is %s, want %s", name, got, c.want)
			}
		}
	})
}
