package gateway

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/headscale"
	"github.com/tailmoor/tailmoor/controller/plan"
	"github.com/tailmoor/tailmoor/envelope"
)

// catchUp is how long after an agent's news Headscale is read ahead of its poll.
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
func owns(status *v1alpha1.TailnetGatewayStatus, node headscale.Node) bool {
	if status.MachineKey != "" {
		return node.ID == status.NodeID && node.MachineKey == status.MachineKey
	}
	key := status.MintedKey
	return key != nil && key.Fingerprint == fingerprint(node.KeyID, node.KeyPrefix) && len(lacking(status.Tags, node.Tags)) == 0
}

// bearsOut reports whether a node is the one that an agent says it has joined
// as. With the admin's key, which may have let in others, that is all the proof there is.
func bearsOut(node headscale.Node, hostname string, says envelope.NodeStatus) bool {
	return says.State == envelope.NodeRunning && node.ID == says.ID && hasName(node, hostname) &&
		len(says.Addresses) > 0 && len(lacking(says.Addresses, node.Addresses)) == 0
}

func (p *pass) says() envelope.NodeStatus {
	if p.report.Status == nil {
		return envelope.NodeStatus{}
	}
	return p.report.Status.Node
}

// observeNode records the gateway's node when it is first seen. It is never exchanged for another.
func (p *pass) observeNode() {
	if p.identity == nil || p.status.MachineKey != "" {
		return
	}
	for _, node := range p.view.Nodes() {
		if owns(p.status, node) || p.identity.AuthKeySecret != "" && bearsOut(node, p.identity.Hostname, p.says()) {
			p.status.NodeID, p.status.MachineKey = node.ID, node.MachineKey
			return
		}
	}
	// A node may be deleted before any reading has it. It then counts as lost,
	// and without a machine key its id makes no node ours.
	says, reading := p.says(), p.view.Reading
	if p.status.NodeID == "" && says.State == envelope.NodeRunning && reading != nil && p.view.ReadAt.After(p.report.Since) &&
		!slices.ContainsFunc(reading.Nodes, func(node headscale.Node) bool { return node.ID == says.ID }) {
		p.status.NodeID = says.ID
	}
}

// node returns the gateway's node in the last reading, or nil.
func (p *pass) node() *headscale.Node {
	nodes := p.view.Nodes()
	if i := slices.IndexFunc(nodes, func(node headscale.Node) bool { return owns(p.status, node) }); i >= 0 {
		return &nodes[i]
	}
	return nil
}

// hurry has Headscale read early, for a short while, when the agent is ahead of the last reading.
func (p *pass) hurry(behind bool) {
	agent := p.report.Status
	if agent == nil || agent.Gateway == nil {
		return
	}
	if word := fmt.Sprint(agent.Node.ID, agent.Gateway.Routes); word != p.memory.word {
		p.memory.word, p.memory.wordSince = word, time.Now()
	}
	if behind && time.Since(p.memory.wordSince) < catchUp {
		p.Views.Refresh(p.identity.Tailnet)
		p.within(time.Second)
	}
}

// registration says what is against a gateway being registered. node is nil if
// Headscale does not have it, and says is empty if the agent does not answer.
func registration(status *v1alpha1.TailnetGatewayStatus, node *headscale.Node, says envelope.NodeStatus, now time.Time) plan.Problem {
	lost := func(how string) plan.Problem {
		return because(v1alpha1.ReasonNodeLost, "the node %s %s. A gateway is not registered anew: %s", status.NodeID, how, startOver)
	}
	switch {
	case status.NodeID == "" && says.State == envelope.NodeRunning:
		return because(v1alpha1.ReasonJoining, "the agent runs as the node %s, which Headscale does not show as this gateway's", says.ID)
	case status.NodeID == "":
		return because(v1alpha1.ReasonJoining, "no node has joined yet: %s", cmp.Or(says.Message, "the agent is starting"))
	case node == nil:
		return lost("was deleted from Headscale")
	case !node.Expiry.IsZero() && node.Expiry.Before(now):
		return lost("has expired")
	case says.State == envelope.NodeNeedsKey && !node.Online:
		return lost("is in Headscale, but the agent has lost its state")
	case says.State == envelope.NodeRunning && says.ID != node.ID:
		return lost("is not the one that the agent runs as")
	}
	if missing := lacking(status.Tags, node.Tags); len(missing) > 0 {
		return because(v1alpha1.ReasonNodeTagsMissing, "the node %s lacks %s; give it the gateway's tags in Headscale", node.ID, strings.Join(missing, ", "))
	}
	return plan.Problem{}
}
