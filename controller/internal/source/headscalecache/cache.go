package headscalecache

import (
	"sync"
	"time"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
)

// Snapshot is the state of one Headscale. Nothing in it may be changed.
type Snapshot struct {
	// Version changes whenever something does that a plan depends on.
	Version uint64
	// Server is the spec.server that the snapshot is of.
	Server string
	// Problem is why Client can't be used just now.
	Problem plan.Problem
	Client  *headscale.Client
	// Reading is the last successful one, which began at ReadAt. A failure
	// leaves it in place, and marks it stale.
	Reading *plan.Headscale
	ReadAt  time.Time
	// Feedback is what the policy's writer has learnt from the server.
	Feedback plan.Feedback
}

// Pending reports whether Headscale has yet to be tried.
func (s Snapshot) Pending() bool { return s.Problem.Reason == v1alpha1.ReasonNotObserved }

// Of returns the snapshot if it is of this server, and else a pending one.
func (s Snapshot) Of(server string) Snapshot {
	if s.Server != server {
		return pending
	}
	return s
}

// Nodes returns the nodes of the last successful reading.
func (s Snapshot) Nodes() []headscale.Node {
	if s.Reading == nil {
		return nil
	}
	return s.Reading.Nodes
}

func (s Snapshot) plansLike(other Snapshot) bool {
	return s.Server == other.Server && s.Problem == other.Problem && s.Reading.Equal(other.Reading) &&
		s.Feedback.Equal(other.Feedback)
}

var pending = Snapshot{Problem: condition.Because(v1alpha1.ReasonNotObserved, "Headscale has not been asked yet")}

// Unreachable is the Problem of an object for which a call of a snapshot's Client failed.
func Unreachable(err error) plan.Problem {
	return condition.Becausef(v1alpha1.ReasonAPIUnreachable, "%v; see the Tailnet's conditions", err)
}

// Cache has a Snapshot for each Tailnet. The zero value is ready for use.
type Cache struct {
	// Changed is fired for a Tailnet whose snapshot has a new Version, and Wanted for one that should
	// be read ahead of its poll.
	Changed, Wanted kube.Trigger

	mu          sync.Mutex
	lastVersion uint64
	snapshots   map[string]Snapshot
	refreshes   map[string]time.Time
}

// Get returns a Tailnet's snapshot.
func (c *Cache) Get(tailnet string) Snapshot {
	c.mu.Lock()
	defer c.mu.Unlock()
	if snapshot, ok := c.snapshots[tailnet]; ok {
		return snapshot
	}
	return pending
}

// Publish replaces a Tailnet's snapshot, and gives it its Version.
func (c *Cache) Publish(tailnet string, next Snapshot) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.snapshots == nil {
		c.snapshots = map[string]Snapshot{}
	}
	last := c.snapshots[tailnet]
	next.Version = last.Version
	if !next.plansLike(last) {
		c.lastVersion++
		next.Version = c.lastVersion
		c.Changed.Fire("", tailnet)
	}
	c.snapshots[tailnet] = next
}

// Drop forgets a Tailnet that has gone.
func (c *Cache) Drop(tailnet string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, known := c.snapshots[tailnet]; known {
		c.Changed.Fire("", tailnet)
	}
	delete(c.snapshots, tailnet)
	delete(c.refreshes, tailnet)
}

// Refresh asks for a reading ahead of the next poll. Requests are coalesced.
func (c *Cache) Refresh(tailnet string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.refreshes == nil {
		c.refreshes = map[string]time.Time{}
	}
	c.refreshes[tailnet] = time.Now()
	c.Wanted.Fire("", tailnet)
}

// RefreshWanted reports whether Refresh was called since the given time.
func (c *Cache) RefreshWanted(tailnet string, since time.Time) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.refreshes[tailnet].After(since)
}
