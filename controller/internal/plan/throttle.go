package plan

import "time"

// A plan takes time in proportion to all objects, and while many of them change,
// another is always due. Run back to back, plans would so cost the square of the
// objects' number. A pause in proportion keeps them to a fifth of the time.
const (
	throttleFactor = 4
	maxThrottle    = 5 * time.Second
)

// A plan of fewer objects is slow only when the process is short of CPU, and a pause would multiply that delay.
const largeFleet = 100

// Throttle returns the pause after work on so many objects that took so long.
func Throttle(objects int, took time.Duration) time.Duration {
	if objects < largeFleet {
		return 0
	}
	return min(throttleFactor*took, maxThrottle)
}

// ThrottleUntil returns the earliest time for the next plan, or the next write of its policy, after one
// that took from started to end. No pause outlasts the next expiry of a grant.
func (r *Result) ThrottleUntil(started, end time.Time) time.Time {
	end = end.Add(Throttle(len(r.Ingresses)+len(r.Egresses)+len(r.Sites)+len(r.Routers)+len(r.Grants),
		end.Sub(started)))
	if !r.NextChange.IsZero() && r.NextChange.Before(end) {
		return r.NextChange
	}
	return end
}
