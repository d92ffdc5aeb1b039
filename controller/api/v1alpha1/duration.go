package v1alpha1

import (
	"fmt"
	"time"
)

// Duration is a span of time as the user wrote it, such as 500ms or 1h2m. It stays text so that
// decoding an object cannot fail on it.
// +kubebuilder:validation:MaxLength=32
// +kubebuilder:validation:XValidation:rule=`self.matches('^([0-9]{1,5}([.][0-9]{1,3})?h|[0-9]{1,7}([.][0-9]{1,3})?(ms|m|s)){1,4}$')`,message="must be a duration in h, m, s or ms, such as 500ms, 1h2m or 0s"
type Duration string

// Parse returns the span, or fallback if d is empty. It succeeds on every value that admission
// accepts.
func (d Duration) Parse(fallback time.Duration) (time.Duration, error) {
	if d == "" {
		return fallback, nil
	}
	span, err := time.ParseDuration(string(d))
	if err != nil || span < 0 {
		return 0, fmt.Errorf("%q is not a duration such as 500ms, 1h2m or 0s", string(d))
	}
	return span, nil
}
