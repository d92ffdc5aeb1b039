package router

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
	"github.com/tailmoor/tailmoor/envelope"
)

// catchUp is how long after an agent reports a change Headscale is read ahead of its poll.
const catchUp = 5 * time.Second

func hasName(node headscale.Node, hostname string) bool {
	return strings.EqualFold(node.Name, hostname) || node.GivenName == hostname
}

// lacking returns the wanted values that are not among those had.
func lacking[T comparable](wanted, had []T) []T {
	return slices.DeleteFunc(slices.Clone(wanted), func(value T) bool { return slices.Contains(had, value) })
}

// owns reports whether a node is the one on record, or has joined with the
// minted key. Any node can present a key, but only a new one gets its tags.
func owns(record v1alpha1.GatewayReplicaStatus, tags []string, node headscale.Node) bool {
	if record.MachineKey != "" {
		return node.ID == record.NodeID && node.MachineKey == record.MachineKey
	}
	key := record.MintedKey
	return key != nil && key.Fingerprint == fingerprint(node.KeyID, node.KeyPrefix) &&
		len(lacking(tags, node.Tags)) == 0
}

func (r *replica) owns(node headscale.Node) bool { return owns(r.record, r.status.Tags, node) }

// matchesReport reports whether a node is the one that an agent says it has joined
// as. With the admin's key, which may have let in others, that is all the proof there is.
func matchesReport(node headscale.Node, hostname string, reported envelope.NodeStatus) bool {
	return reported.State == envelope.NodeRunning && node.ID == reported.ID && hasName(node, hostname) &&
		len(reported.Addresses) > 0 && len(lacking(reported.Addresses, node.Addresses)) == 0
}

func (r *replica) reported() envelope.NodeStatus {
	if r.report.Status == nil {
		return envelope.NodeStatus{}
	}
	return r.report.Status.Node
}

// observeNode records the replica's node when it is first seen. It is never exchanged for another.
func (r *replica) observeNode() {
	if r.identity == nil || r.record.MachineKey != "" {
		return
	}
	for _, node := range r.snapshot.Nodes() {
		if r.owns(node) || r.identity.AuthKeySecret != "" && matchesReport(node, r.hostname(), r.reported()) {
			r.record.NodeID = node.ID
			r.record.MachineKey = node.MachineKey
			return
		}
	}
	// A node may be deleted before any reading has it. It then counts as lost,
	// and without a machine key its id makes no node ours.
	reported := r.reported()
	reading := r.snapshot.Reading
	isReported := func(node headscale.Node) bool { return node.ID == reported.ID }
	if r.record.NodeID == "" && reported.State == envelope.NodeRunning && reading != nil &&
		r.snapshot.ReadAt.After(r.report.Since) && !slices.ContainsFunc(reading.Nodes, isReported) {
		r.record.NodeID = reported.ID
	}
}

// node returns the replica's node in the last reading, or nil.
func (r *replica) node() *headscale.Node {
	nodes := r.snapshot.Nodes()
	if i := slices.IndexFunc(nodes, r.owns); i >= 0 {
		return &nodes[i]
	}
	return nil
}

// refreshEarly has Headscale read early, for a short while, when the agent is ahead of the last reading.
func (r *replica) refreshEarly(behind bool) {
	agent := r.report.Status
	if agent == nil || agent.Gateway == nil {
		return
	}
	if reported := fmt.Sprint(agent.Node.ID, agent.Gateway.Routes); reported != r.memo.reported {
		r.memo.reported = reported
		r.memo.reportedSince = time.Now()
	}
	if behind && time.Since(r.memo.reportedSince) < catchUp {
		r.Headscale.Refresh(r.identity.Tailnet)
		r.requeueWithin(time.Second)
	}
}

// registration says what is against a replica being registered. node is nil if
// Headscale does not have it, and says is empty if the agent does not answer.
func registration(
	record v1alpha1.GatewayReplicaStatus,
	tags []string,
	node *headscale.Node,
	reported envelope.NodeStatus,
	now time.Time,
) plan.Problem {
	lost := func(how string) plan.Problem {
		return condition.Becausef(v1alpha1.ReasonNodeLost,
			"the node %s %s. A gateway is not registered anew: %s", record.NodeID, how, replaceHint(record.Number))
	}
	switch {
	case record.NodeID == "" && reported.State == envelope.NodeRunning:
		return condition.Becausef(v1alpha1.ReasonJoining,
			"the agent runs as the node %s, which Headscale does not show as this gateway's", reported.ID)
	case record.NodeID == "":
		return condition.Becausef(v1alpha1.ReasonJoining,
			"no node has joined yet: %s", cmp.Or(reported.Message, "the agent is starting"))
	case node == nil:
		return lost("was deleted from Headscale")
	case !node.Expiry.IsZero() && node.Expiry.Before(now):
		return lost("has expired")
	case reported.State == envelope.NodeNeedsKey && !node.Online:
		return lost("is in Headscale, but the agent has lost its state")
	case reported.State == envelope.NodeRunning && reported.ID != node.ID:
		return lost("is not the one that the agent runs as")
	}
	if missing := lacking(tags, node.Tags); len(missing) > 0 {
		return condition.Becausef(v1alpha1.ReasonNodeTagsMissing,
			"the node %s lacks %s; give it the gateway's tags in Headscale", node.ID, strings.Join(missing, ", "))
	}
	return plan.Problem{}
}
