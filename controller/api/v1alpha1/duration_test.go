package v1alpha1

import (
	"testing"
	"time"
)

func TestDurationParse(t *testing.T) {
	for text, want := range map[Duration]time.Duration{
		"":                             time.Minute,
		"0s":                           0,
		"1.5s":                         1500 * time.Millisecond,
		"1h2m":                         62 * time.Minute,
		"99999h99999h99999h99999.500h": 399996*time.Hour + 30*time.Minute,
	} {
		if got, err := text.Parse(time.Minute); got != want || err != nil {
			t.Errorf("%q: got %v, %v; want %v", text, got, err, want)
		}
	}
	for _, text := range []Duration{"30", "1d", "-1s"} {
		if got, err := text.Parse(time.Minute); err == nil {
			t.Errorf("%q: got %v, want an error", text, got)
		}
	}
}
