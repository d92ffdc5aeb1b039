package routernode

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/router/receipt"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
	"github.com/tailmoor/tailmoor/envelope"
)

// HasName reports whether a node goes by the hostname.
func HasName(node headscale.Node, hostname string) bool {
	return strings.EqualFold(node.Name, hostname) || node.GivenName == hostname
}

// Lacking returns the wanted values that are not among those had.
func Lacking[T comparable](wanted, had []T) []T {
	return slices.DeleteFunc(slices.Clone(wanted), func(value T) bool { return slices.Contains(had, value) })
}

// Owns reports whether a node is the one on record, or has joined with the
// Minted key. Any node can present a key, but only a new one gets its tags.
func Owns(record v1alpha1.GatewayReplicaStatus, tags []string, node headscale.Node) bool {
	if record.MachineKey != "" {
		return node.ID == record.NodeID && node.MachineKey == record.MachineKey
	}
	key := record.MintedKey
	return key != nil && key.Fingerprint == Fingerprint(node.KeyID, node.KeyPrefix) &&
		len(Lacking(tags, node.Tags)) == 0
}

// MatchesReport reports whether a node is the one that an agent says it has joined
// as. With the admin's key, which may have let in others, that is all the proof there is.
func MatchesReport(node headscale.Node, hostname string, reported envelope.NodeStatus) bool {
	return reported.State == envelope.NodeRunning && node.ID == reported.ID && HasName(node, hostname) &&
		len(reported.Addresses) > 0 && len(Lacking(reported.Addresses, node.Addresses)) == 0
}

// Registration says what is against a replica being registered. node is nil if
// Headscale does not have it, and reported is empty if the agent does not answer.
func Registration(
	record v1alpha1.GatewayReplicaStatus,
	tags []string,
	node *headscale.Node,
	reported envelope.NodeStatus,
	now time.Time,
) plan.Problem {
	lost := func(how string) plan.Problem {
		return condition.Becausef(v1alpha1.ReasonNodeLost,
			"the node %s %s. A router is not registered anew: %s", record.NodeID, how,
			receipt.ReplaceHint(record.Number))
	}
	switch {
	case record.NodeID == "" && reported.State == envelope.NodeRunning:
		return condition.Becausef(v1alpha1.ReasonJoining,
			"the agent runs as the node %s, which Headscale does not show as this router's", reported.ID)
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
	if missing := Lacking(tags, node.Tags); len(missing) > 0 {
		return condition.Becausef(v1alpha1.ReasonNodeTagsMissing,
			"the node %s lacks %s; give it the router's tags in Headscale", node.ID, strings.Join(missing, ", "))
	}
	return plan.Problem{}
}
