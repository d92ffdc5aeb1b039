package noderecord

import (
	"slices"
	"strings"
	"time"

	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/envelope"
)

// Facts are what a record is compared with.
type Facts struct {
	Nodes []headscale.Node
	// Secret is the content of the agent's key Secret.
	Secret string
	// Agent is what the agent reports of its node, and empty if it reports nothing.
	Agent envelope.NodeStatus
	Now   time.Time
}

// An Action says what a record that has the right tag and server needs.
type Action int

// The actions.
const (
	Keep Action = iota
	// Mint means a new key, and Replace the end of the node's current registration.
	Mint
	Replace
	// ReplaceIfKeySpent is for an agent without a node. With a key that still
	// works, it just has not got there yet.
	ReplaceIfKeySpent
)

// settleTime is longer than the time between two polls of an agent.
const settleTime = 10 * time.Second

// Assess says what the record needs.
func (r *Record) Assess(ephemeral bool, f Facts) Action {
	if r.Registration == "" || len(r.Keys) == 0 {
		if len(r.Keys)+len(r.Nodes) > 0 || !r.Pending.IsZero() {
			return Replace
		}
		return Mint
	}
	var reported envelope.NodeState
	if f.Agent.Registration == r.Registration {
		reported = f.Agent.State
	}
	key := r.Keys[len(r.Keys)-1]
	working := r.Working(f.Nodes, f.Now)
	delivered := strings.Contains(f.Secret, key.Prefix)
	isAgentsNode := func(n headscale.Node) bool { return n.ID == f.Agent.ID }
	switch {
	case ephemeral && reported == envelope.NodeRunning && !slices.ContainsFunc(working, isAgentsNode):
		return Replace
	case ephemeral && (!delivered || f.Now.After(key.Renew)):
		return Mint
	case ephemeral && reported == envelope.NodeNeedsKey:
		return ReplaceIfKeySpent
	case ephemeral:
		return Keep
	case len(working) > 0:
		// The agent has lost its state. Headscale has to confirm that, and
		// the agent's report may be older than a node that has only just joined.
		node := working[0]
		if reported == envelope.NodeNeedsKey && !node.Online && f.Now.Sub(node.CreatedAt) > settleTime {
			return Replace
		}
		return Keep
	case len(r.Nodes) > 0 || !delivered || f.Now.After(key.Expires):
		return Replace
	case reported == envelope.NodeNeedsKey || reported == envelope.NodeRunning:
		return ReplaceIfKeySpent
	}
	return Keep
}

// Owns reports whether a node joined with one of the record's keys. The key
// that Headscale shows is only the last one presented. So a node that was seen
// once stays ours, and one that presented our key without getting its tag, as
// any existing node can, is not.
func (r *Record) Owns(node headscale.Node) bool {
	known := slices.ContainsFunc(r.Nodes, func(n Node) bool {
		return n.ID == node.ID && n.MachineKey == node.MachineKey
	})
	return known || slices.Contains(node.Tags, r.Tag) && r.hasKey(node.KeyID, node.KeyPrefix)
}

// Joined returns the nodes to delete with the record's keys. A node can get rid
// of its key by presenting another before it was ever seen. So a single-use
// key that is spent, with no node to show for it, accounts for the nodes that
// have got our tag since it was made.
func (r *Record) Joined(keys []headscale.PreAuthKey, nodes []headscale.Node) []headscale.Node {
	unaccounted := len(r.Nodes) == 0 && !slices.ContainsFunc(nodes, r.Owns)
	return slices.DeleteFunc(slices.Clone(nodes), func(node headscale.Node) bool {
		spentOn := func(key headscale.PreAuthKey) bool {
			return key.Used && !key.Reusable && slices.Equal(node.Tags, key.Tags) && node.CreatedAt.After(key.CreatedAt)
		}
		return !r.Owns(node) && (!unaccounted || !slices.ContainsFunc(keys, spentOn))
	})
}

func (r *Record) hasKey(id, prefix string) bool {
	return slices.ContainsFunc(r.Keys, func(k Key) bool { return k.ID == id && k.Prefix == prefix })
}

// Working returns our nodes that still have the tag and have not expired.
func (r *Record) Working(nodes []headscale.Node, now time.Time) []headscale.Node {
	var working []headscale.Node
	for _, node := range nodes {
		if slices.Contains(node.Tags, r.Tag) && r.Owns(node) && (node.Expiry.IsZero() || node.Expiry.After(now)) {
			working = append(working, node)
		}
	}
	return working
}

// Adopt notes the nodes that are ours now, and drops the keys that can no
// longer lead to one.
func (r *Record) Adopt(nodes []headscale.Node, now time.Time) {
	var ours []Node
	for _, node := range nodes {
		if r.Owns(node) {
			ours = append(ours, Node{ID: node.ID, MachineKey: node.MachineKey, Addresses: node.Addresses})
		}
	}
	r.Nodes = ours
	for len(r.Keys) > 1 && now.After(r.Keys[0].Expires) {
		r.Keys = r.Keys[1:]
	}
}
