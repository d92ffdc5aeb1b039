package envelope

import (
	"fmt"
	"strings"
	"time"
)

// parseTime reads RFC 3339, and the forms that YAML and date(1) also write. The
// zone is required, since a guess could let a caller in for hours too long.
func parseTime(text string) (time.Time, error) {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700"} {
		// The zero time would be taken for none, which never expires.
		if t, err := time.Parse(layout, strings.Replace(text, " ", "T", 1)); err == nil && !t.IsZero() {
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf("%q is not a time with its zone, such as 2031-03-01T18:00:00Z", text)
}
