package envelope

import (
	"fmt"
	"time"
)

// Duration is a length of time, written like 500ms or 1h2m.
type Duration time.Duration

// Or returns the duration, or fallback if it is absent.
func (d *Duration) Or(fallback time.Duration) time.Duration {
	if d == nil {
		return fallback
	}
	return time.Duration(*d)
}

// MarshalText implements encoding.TextMarshaler.
func (d Duration) MarshalText() ([]byte, error) {
	return []byte(time.Duration(d).String()), nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	if err != nil || parsed < 0 {
		return fmt.Errorf("%q is not a duration such as 500ms, 30s or 1h2m", text)
	}
	*d = Duration(parsed)
	return nil
}
