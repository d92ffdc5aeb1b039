package enroll

import (
	"slices"
	"strings"
	"time"

	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/envelope"
)

// facts are what a record is compared with.
type facts struct {
	nodes []headscale.Node
	// secret is the content of the agent's key Secret.
	secret string
	// agent is what the agent reports of its node, and empty if it reports nothing.
	agent envelope.NodeStatus
	now   time.Time
}

// An action says what a record that has the right tag and server needs.
type action int

const (
	keep action = iota
	// mint means a new key, and replace the end of the node's current registration.
	mint
	replace
	// replaceIfKeySpent is for an agent without a node. With a key that still
	// works, it just has not got there yet.
	replaceIfKeySpent
)

// settleTime is longer than the time between two polls of an agent.
const settleTime = 10 * time.Second

func (r *Record) assess(ephemeral bool, f facts) action {
	if r.Registration == "" || len(r.Keys) == 0 {
		if len(r.Keys)+len(r.Nodes) > 0 || !r.Pending.IsZero() {
			return replace
		}
		return mint
	}
	var reported envelope.NodeState
	if f.agent.Registration == r.Registration {
		reported = f.agent.State
	}
	key := r.Keys[len(r.Keys)-1]
	working := r.working(f.nodes, f.now)
	delivered := strings.Contains(f.secret, key.Prefix)
	isAgentsNode := func(n headscale.Node) bool { return n.ID == f.agent.ID }
	switch {
	case ephemeral && reported == envelope.NodeRunning && !slices.ContainsFunc(working, isAgentsNode):
		return replace
	case ephemeral && (!delivered || f.now.After(key.Renew)):
		return mint
	case ephemeral && reported == envelope.NodeNeedsKey:
		return replaceIfKeySpent
	case ephemeral:
		return keep
	case len(working) > 0:
		// The agent has lost its state. Headscale has to confirm that, and
		// the agent's report may be older than a node that has only just joined.
		node := working[0]
		if reported == envelope.NodeNeedsKey && !node.Online && f.now.Sub(node.CreatedAt) > settleTime {
			return replace
		}
		return keep
	case len(r.Nodes) > 0 || !delivered || f.now.After(key.Expires):
		return replace
	case reported == envelope.NodeNeedsKey || reported == envelope.NodeRunning:
		return replaceIfKeySpent
	}
	return keep
}

// owns reports whether a node joined with one of the record's keys. The key
// that Headscale shows is only the last one presented. So a node that was seen
// once stays ours, and one that presented our key without getting its tag, as
// any existing node can, is not.
func (r *Record) owns(node headscale.Node) bool {
	known := slices.ContainsFunc(r.Nodes, func(n Node) bool {
		return n.ID == node.ID && n.MachineKey == node.MachineKey
	})
	return known || slices.Contains(node.Tags, r.Tag) && r.hasKey(node.KeyID, node.KeyPrefix)
}

// joined returns the nodes to delete with the record's keys. A node can get rid
// of its key by presenting another before it was ever seen. So a single-use
// key that is spent, with no node to show for it, accounts for the nodes that
// have got our tag since it was made.
func (r *Record) joined(keys []headscale.PreAuthKey, nodes []headscale.Node) []headscale.Node {
	unaccounted := len(r.Nodes) == 0 && !slices.ContainsFunc(nodes, r.owns)
	return slices.DeleteFunc(slices.Clone(nodes), func(node headscale.Node) bool {
		spentOn := func(key headscale.PreAuthKey) bool {
			return key.Used && !key.Reusable && slices.Equal(node.Tags, key.Tags) && node.CreatedAt.After(key.CreatedAt)
		}
		return !r.owns(node) && (!unaccounted || !slices.ContainsFunc(keys, spentOn))
	})
}

func (r *Record) hasKey(id, prefix string) bool {
	return slices.ContainsFunc(r.Keys, func(k Key) bool { return k.ID == id && k.Prefix == prefix })
}

// working returns our nodes that still have the tag and have not expired.
func (r *Record) working(nodes []headscale.Node, now time.Time) []headscale.Node {
	var working []headscale.Node
	for _, node := range nodes {
		if slices.Contains(node.Tags, r.Tag) && r.owns(node) && (node.Expiry.IsZero() || node.Expiry.After(now)) {
			working = append(working, node)
		}
	}
	return working
}

// adopt notes the nodes that are ours now, and drops the keys that can no
// longer lead to one.
func (r *Record) adopt(nodes []headscale.Node, now time.Time) {
	var ours []Node
	for _, node := range nodes {
		if r.owns(node) {
			ours = append(ours, Node{ID: node.ID, MachineKey: node.MachineKey, Addresses: node.Addresses})
		}
	}
	r.Nodes = ours
	for len(r.Keys) > 1 && now.After(r.Keys[0].Expires) {
		r.Keys = r.Keys[1:]
	}
}
