package headscalecache

import (
	"sync"
	"time"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
)

// View is the state of one Headscale. Nothing in it may be changed.
type View struct {
	// Server is the spec.server that the view is of.
	Server string
	// Problem is why Client can't be used just now.
	Problem plan.Problem
	Client  *headscale.Client
	// Reading is the last successful one, which began at ReadAt. A failure
	// leaves it in place, and marks it stale.
	Reading *plan.Headscale
	ReadAt  time.Time
	// BaseRejection and Rejections are what Headscale has against the policy.
	BaseRejection string
	Rejections    map[plan.Ref]string
	// Omissions and Held are as in [plan.Observed].
	Omissions []policy.Omission
	Held      string
}

// Pending reports whether Headscale has yet to be tried.
func (v View) Pending() bool { return v.Problem.Reason == v1alpha1.ReasonNotObserved }

// Of returns the view if it is of this server, and else a pending one.
func (v View) Of(server string) View {
	if v.Server != server {
		return pending
	}
	return v
}

// Nodes returns the nodes of the last successful reading.
func (v View) Nodes() []headscale.Node {
	if v.Reading == nil {
		return nil
	}
	return v.Reading.Nodes
}

var pending = View{Problem: kube.Because(v1alpha1.ReasonNotObserved, "Headscale has not been asked yet")}

// Unreachable is the Problem of an object for which a call of a view's Client failed.
func Unreachable(err error) plan.Problem {
	return kube.Becausef(v1alpha1.ReasonAPIUnreachable, "%v; see the Tailnet's conditions", err)
}

// Views has a View for each Tailnet. The zero value is ready for use.
type Views struct {
	// Published is fired for a Tailnet whose view was replaced, and Wanted for
	// one whose reconciler has work to do.
	Published, Wanted kube.Trigger

	mu        sync.Mutex
	views     map[string]View
	refreshes map[string]time.Time
}

// Get returns a Tailnet's view.
func (v *Views) Get(tailnet string) View {
	v.mu.Lock()
	defer v.mu.Unlock()
	if view, ok := v.views[tailnet]; ok {
		return view
	}
	return pending
}

// Publish replaces a Tailnet's view.
func (v *Views) Publish(tailnet string, view View) {
	v.mu.Lock()
	if v.views == nil {
		v.views = map[string]View{}
	}
	v.views[tailnet] = view
	v.mu.Unlock()
	v.Published.Fire("", tailnet)
}

// Drop forgets a Tailnet that has gone.
func (v *Views) Drop(tailnet string) {
	v.mu.Lock()
	delete(v.views, tailnet)
	delete(v.refreshes, tailnet)
	v.mu.Unlock()
	v.Published.Fire("", tailnet)
}

// Refresh asks for a reading ahead of the next poll. Requests are coalesced.
func (v *Views) Refresh(tailnet string) {
	v.mu.Lock()
	if v.refreshes == nil {
		v.refreshes = map[string]time.Time{}
	}
	v.refreshes[tailnet] = time.Now()
	v.mu.Unlock()
	v.Wanted.Fire("", tailnet)
}

// RefreshWanted reports whether Refresh was called since the given time.
func (v *Views) RefreshWanted(tailnet string, since time.Time) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.refreshes[tailnet].After(since)
}
