package routerstate

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/router/receipt"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/router/routernode"
	"github.com/tailmoor/tailmoor/controller/internal/source/headscalecache"
	"github.com/tailmoor/tailmoor/controller/internal/texts"
)

// A Removal is what came of an attempt to remove a replica, or several.
type Removal struct {
	// Left names what stays for good.
	Left []string
	// Waiting is why it must be tried again.
	Waiting plan.Problem
}

// And adds the outcome of a later attempt.
func (r Removal) And(later Removal) Removal {
	return Removal{Left: slices.Concat(r.Left, later.Left), Waiting: cmp.Or(r.Waiting, later.Waiting)}
}

// RemovalOrder returns all children but the receipt, the StatefulSet first.
func (r *Replica) RemovalOrder() []plan.Object {
	children := r.sortedChildren()
	workload := receipt.Child{Kind: receipt.KindStatefulSet, Name: r.Names.Workload}
	if i := slices.Index(children, workload); i > 0 {
		children[0], children[i] = children[i], children[0]
	}
	var objects []plan.Object
	for _, c := range children {
		if c != r.ReceiptChild() {
			objects = append(objects, r.Children[c])
		}
	}
	return objects
}

// ForeignLeft is the Removal of the objects that have taken the place of the replica's.
func (r *Replica) ForeignLeft() Removal {
	var removal Removal
	for _, name := range r.Foreign {
		removal.Left = append(removal.Left, name+" (not made for this router)")
	}
	return removal
}

// Retained names the objects and the node that the policy Retain leaves.
func (r *Replica) Retained() []string {
	kept := texts.Of(r.sortedChildren())
	if r.Record.NodeID != "" {
		kept = append(kept, "Headscale node "+r.Record.NodeID)
	}
	return kept
}

// BeforeRevoking returns what is known of the removal of the key and the node before Headscale is asked,
// and whether it can be asked.
func (r *Replica) BeforeRevoking(snapshot headscalecache.Snapshot) (removal Removal, reachable bool) {
	unreached := func(why string) Removal {
		left := fmt.Sprintf("the node %s and its key, if Headscale has them (%s)", r.Hostname(), why)
		return Removal{Left: []string{left}}
	}
	id := r.Router.Pinned()
	switch reason := snapshot.Problem.Reason; {
	case reason == v1alpha1.ReasonNoTailnet || reason == v1alpha1.ReasonNoAPIKey:
		return unreached(snapshot.Problem.Message), false
	case snapshot.Problem.Exists():
		return Removal{Waiting: snapshot.Problem}, false
	case id.OnOtherServer(snapshot.Server):
		// It may be the same server under a new name. If not, nothing there is found to be ours.
		return unreached("the Tailnet no longer leads to " + id.Server), true
	}
	return Removal{}, true
}

// NodesToDelete returns the replica's nodes, and the Removal of the others that have its hostname.
func (r *Replica) NodesToDelete(nodes []headscale.Node) (own []headscale.Node, others Removal) {
	hostname := r.Hostname()
	for _, node := range nodes {
		if r.Owns(node) {
			own = append(own, node)
		} else if routernode.HasName(node, hostname) {
			others.Left = append(others.Left,
				fmt.Sprintf("Headscale node %s (named %s, but not known to be this router's)", node.ID, hostname))
		}
	}
	return own, others
}
