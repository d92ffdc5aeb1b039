package planner

import (
	"time"

	"github.com/tailmoor/tailmoor/controller/plan"
)

// A plan takes time in proportion to all objects, and while many of them change,
// another is always due. Run back to back, plans would so cost the square of the
// objects' number. A rest in proportion keeps them to a fifth of the time.
const restFactor, longestRest = 4, 5 * time.Second

// A plan of fewer objects is slow only when the process is short of CPU, and a rest would multiply that delay.
const largeFleet = 100

// ThrottleUntil returns the earliest time for the next plan, after one that began
// at started and has just ended. No rest outlasts the next expiry of a grant.
func ThrottleUntil(started time.Time, r *plan.Result) time.Time {
	end := time.Now()
	if len(r.Ingresses)+len(r.Egresses)+len(r.Sites)+len(r.Routers)+len(r.Grants) >= largeFleet {
		end = end.Add(min(restFactor*end.Sub(started), longestRest))
	}
	if !r.NextChange.IsZero() && r.NextChange.Before(end) {
		return r.NextChange
	}
	return end
}
