package routerstate

import (
	"cmp"
	"slices"
	"time"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/router/receipt"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/router/routernode"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
	"github.com/tailmoor/tailmoor/envelope"
)

// Owns reports whether a node is the replica's.
func (r *Replica) Owns(node headscale.Node) bool {
	return routernode.Owns(r.Record, r.Router.Pinned().Tags, node)
}

// Node returns the replica's node in the last reading, or nil.
func (r *Replica) Node() *headscale.Node {
	nodes := r.Router.Snapshot.Nodes()
	if i := slices.IndexFunc(nodes, r.Owns); i >= 0 {
		return &nodes[i]
	}
	return nil
}

// RecordWithNode returns the record with the replica's node, when that is first seen. A node is never
// exchanged for another.
func (r *Replica) RecordWithNode() v1alpha1.GatewayReplicaStatus {
	record := r.Record
	id := r.Router.Identity
	if id == nil || record.MachineKey != "" {
		return record
	}
	snapshot := r.Router.Snapshot
	reported := r.Reported()
	for _, node := range snapshot.Nodes() {
		if r.Owns(node) || id.AuthKeySecret != "" && routernode.MatchesReport(node, r.Hostname(), reported) {
			record.NodeID = node.ID
			record.MachineKey = node.MachineKey
			return record
		}
	}
	// A node may be deleted before any reading has it. It then counts as lost,
	// and without a machine key its id makes no node ours.
	isReported := func(node headscale.Node) bool { return node.ID == reported.ID }
	if record.NodeID == "" && reported.State == envelope.NodeRunning && snapshot.Reading != nil &&
		snapshot.ReadAt.After(r.Report.Since) && !slices.ContainsFunc(snapshot.Nodes(), isReported) {
		record.NodeID = reported.ID
	}
	return record
}

// Minted reports whether a key of Headscale's is the one that was asked for on behalf of the replica.
func (r *Replica) Minted(key headscale.PreAuthKey) bool {
	return routernode.Minted(r.Record.MintedKey, r.Router.Pinned().Tags, key)
}

// HoldsKey reports whether the Pod has a minted key that has not run out.
func (r *Replica) HoldsKey(now time.Time) bool {
	secret := r.KeySecret()
	return routernode.Unexpired(r.Record.MintedKey, now) && secret != nil && len(secret.Data[plan.KeyAuthKey]) > 0
}

// RenewalProblem says why a created replica gets no new key in place of its minted one, if it does not.
func (r *Replica) RenewalProblem() plan.Problem {
	if !r.Router.MayResume() {
		return condition.Becausef(v1alpha1.ReasonKeyExpired,
			"the pre-auth key ran out, or was removed, before a node joined; for a new one, %s", r.Router.resumeHint())
	}
	return cmp.Or(r.Router.Snapshot.Problem, r.Router.Entry.Router.KeyProblem)
}

// KeySpent is the problem of a replica whose key has let in a node that is not on record.
func (r *Replica) KeySpent() plan.Problem {
	return condition.Becausef(v1alpha1.ReasonNodeLost,
		"a node has joined with the router's key, and no second one is registered; if Headscale no longer has it, %s",
		receipt.ReplaceHint(r.Number))
}
