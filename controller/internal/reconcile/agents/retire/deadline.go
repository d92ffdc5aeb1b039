package retire

import (
	"slices"
	"time"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/envelope"
)

// ReportWithin is how long an agent has to report an envelope that changes access or TLS, or a later one.
const ReportWithin = 15 * time.Second

// A Deadline follows which of the stored envelopes the agent in one Pod has reported. The zero value has
// seen none.
type Deadline struct {
	// unreported has the envelopes that were stored since the last one that it reported, oldest first.
	unreported []stored
	// digest and safety are those of the last stored envelope.
	digest, safety string
	heard          bool
}

type stored struct {
	digest string
	// due is zero if the envelope changed neither access nor TLS.
	due time.Time
}

// Observe takes the stored envelope and the digest that the agent reports, which is empty if it does not
// answer. It returns by when the agent has to report a newer one, or zero.
func (d *Deadline) Observe(text, reported string, now time.Time) time.Time {
	if digest := envelope.Digest([]byte(text)); digest != d.digest {
		next := stored{digest: digest}
		safety := plan.SafetyDigest(text)
		if d.digest != "" && safety != d.safety {
			next.due = now.Add(ReportWithin)
		}
		d.unreported = append(d.unreported, next)
		d.digest = digest
		d.safety = safety
	}
	known := false
	for i, version := range slices.Backward(d.unreported) {
		if version.digest == reported {
			d.unreported = d.unreported[i+1:]
			known = true
			break
		}
	}
	if reported != "" && !d.heard && !known {
		// It has one from before we looked, and there is no telling what has changed since.
		d.unreported[0].due = now.Add(ReportWithin)
	}
	d.heard = d.heard || reported != ""
	for _, version := range d.unreported {
		if !version.due.IsZero() {
			return version.due
		}
	}
	return time.Time{}
}
