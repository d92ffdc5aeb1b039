package agents

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/source/poller"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
	"github.com/tailmoor/tailmoor/controller/internal/texts"
	"github.com/tailmoor/tailmoor/envelope"
)

// commonStatus points at the fields that both kinds' statuses have.
type commonStatus struct {
	observedGeneration             *int64
	conditions                     *[]metav1.Condition
	tailnet, tag, hostname, nodeID *string
	names, addresses               *[]string
	replicas                       *[]v1alpha1.ReplicaStatus
	readyReplicas                  *string
}

func (p *pass) writeStatus(ctx context.Context, before client.Object) error {
	status := p.role.status()
	// Just after the controller's start, less is known than the status says.
	firstPoll := slices.ContainsFunc(p.replicas, func(r *replica) bool {
		return r.pod != nil && !condition.PodProblem(r.pod).Exists() && r.report == (poller.Report{})
	})
	stopped := slices.ContainsFunc(p.replicas, func(r *replica) bool { return r.transition.Exists() }) &&
		meta.IsStatusConditionTrue(*status.conditions, v1alpha1.ConditionReady)
	if (p.entry.Pending() || firstPoll) && !stopped && *status.observedGeneration == before.GetGeneration() {
		return nil
	}
	p.conditions = slices.Clone(p.agent.Conditions)
	var blocker plan.Problem
	switch {
	case p.entry.Tailnet == nil && p.agent.Withdrawn:
		// The nodes go with their Tailnet. The claims stay, for when it returns.
		blocker = p.setConditions(status)
	case p.entry.Tailnet == nil:
		// All is frozen, the claims and what was last seen included.
		p.conditions = *status.conditions
		blocker = p.agent.Problem
	default:
		*status.tailnet = p.entry.Tailnet.Name
		*status.tag = p.agent.Tag
		*status.hostname = p.agent.Hostname
		*status.names = p.agent.Names
		blocker = p.setConditions(status)
	}
	p.conditions.SetFromProblem(v1alpha1.ConditionReady, blocker, v1alpha1.ReasonReady,
		"a running agent reports this configuration")
	queued := slices.ContainsFunc(p.replicas, func(r *replica) bool { return r.enrolled.Queued })
	p.requeueWithin(resyncReady)
	if blocker.Exists() && !queued {
		p.requeueWithin(resyncUnready)
	}
	return p.flush(ctx, before)
}

// setConditions sets the conditions but Ready, and returns the first thing that blocks
// that. The conditions are those of the first replica that is not ready.
func (p *pass) setConditions(status commonStatus) plan.Problem {
	seen := *status.replicas
	if len(seen) == 0 {
		seen = []v1alpha1.ReplicaStatus{{NodeID: *status.nodeID, TailnetIPs: *status.addresses}}
	}
	*status.nodeID = ""
	*status.addresses = nil
	*status.replicas = nil
	*status.readyReplicas = ""
	if p.agent.Withdrawn {
		p.role.report(p, nil)
		return p.agent.Problem
	}
	all := make([]v1alpha1.ReplicaStatus, len(p.replicas))
	copy(all, seen)
	ready := 0
	firstUnready := 0
	for i, r := range slices.Backward(p.replicas) {
		if r.setConditions(&all[i]).Exists() {
			firstUnready = i
		} else {
			ready++
		}
	}
	blocker := p.replicas[firstUnready].setConditions(&all[firstUnready])
	p.setControlConnected()
	*status.nodeID = all[0].NodeID
	*status.addresses = all[0].TailnetIPs
	if len(all) > 1 {
		*status.replicas = all
		*status.readyReplicas = fmt.Sprintf("%d/%d", ready, len(all))
	}
	return cmp.Or(blocker, p.leftover)
}

// setConditions updates what was last seen of the replica, sets the conditions as if it
// were the only one, and returns what keeps it from being ready.
func (r *replica) setConditions(status *v1alpha1.ReplicaStatus) plan.Problem {
	agent, notServing := r.serving()
	own := r.role.report(r.pass, agent)
	notJoined := r.setRegistered(status)
	var noKey plan.Problem
	if r.prepared && r.enrolled.Registration == "" {
		noKey = cmp.Or(r.entry.Headscale, r.enrolled.Problem)
	}
	if agent != nil && agent.Node.State != envelope.NodeRunning {
		notJoined = condition.Because(v1alpha1.ReasonJoining,
			"the agent's node is in the state "+string(agent.Node.State)+": "+agent.Node.Message)
	}
	// A denied source blocks in every mode, and a missing grant only where we write it.
	var policy plan.Problem
	if r.agent.PolicyEnforced || r.agent.PolicyProblem.Reason == v1alpha1.ReasonPolicyDenied {
		policy = r.agent.PolicyProblem
	}
	var unready plan.Problem
	if agent != nil && !agent.Ready {
		unready = condition.Because(v1alpha1.ReasonStarting, "the agent is not ready: "+agent.NotReady)
	}
	blocker := cmp.Or(r.agent.Problem, policy, r.own(cmp.Or(r.transition, noKey)), r.needs.missing,
		r.own(cmp.Or(notServing, notJoined, own, unready)))
	status.Hostname = r.planned.Hostname
	status.Ready = !blocker.Exists()
	status.Reason = blocker.Reason
	return blocker
}

// setControlConnected sets ControlConnected as the replica that is worst off has it.
func (p *pass) setControlConnected() {
	for i, r := range p.replicas {
		status, why := condition.ControlConnection(r.report.Status)
		if i == 0 || status != metav1.ConditionTrue {
			p.conditions.Set(v1alpha1.ConditionControlConnected, status, r.own(why))
		}
		if status == metav1.ConditionFalse {
			return
		}
	}
}

func (r *replica) setRegistered(status *v1alpha1.ReplicaStatus) (unregistered plan.Problem) {
	switch node := r.enrolled.Node; {
	case node != nil:
		status.NodeID = node.ID
		status.TailnetIPs = texts.Of(node.Addresses)
	case r.ensured:
		status.NodeID = ""
		status.TailnetIPs = nil
	}
	if status.NodeID == "" {
		unregistered = cmp.Or(r.enrolled.Problem,
			condition.Because(v1alpha1.ReasonJoining, "no node has joined with this object's key yet"))
	}
	r.conditions.SetFromProblem(v1alpha1.ConditionRegistered, r.own(unregistered), v1alpha1.ConditionRegistered,
		"Headscale has the node "+status.NodeID)
	return unregistered
}

// flush writes the pass's conditions, and tells of a change in Ready.
func (p *pass) flush(ctx context.Context, before client.Object) error {
	object := p.role.object()
	status := p.role.status()
	old := *status.conditions
	*status.observedGeneration = object.GetGeneration()
	*status.conditions = p.conditions.Replacing(old, object.GetGeneration())
	if err := p.Cluster.WriteStatus(ctx, before, object); err != nil {
		return err
	}
	p.Cluster.Announce(ctx, object, old, *status.conditions, v1alpha1.ConditionReady)
	return nil
}

// probeOf returns what the agent says of one target. It is pending if the agent says nothing.
func probeOf(agent *envelope.Status, name string) envelope.TargetStatus {
	if agent != nil {
		for _, target := range agent.Targets {
			if target.Name == name {
				return target
			}
		}
	}
	return envelope.TargetStatus{Probe: envelope.ProbePending}
}

// probes sums up the probes of an agent's targets in one condition.
type probes struct {
	failed                     plan.Problem
	pending, disabled, reached bool
}

// add takes in one probe, and returns whether the target is reachable, if that is known.
func (s *probes) add(probe envelope.Probe, failure plan.Problem) *bool {
	switch probe {
	case envelope.ProbePending:
		s.pending = true
		return nil
	case envelope.ProbeDisabled:
		s.disabled = true
		return nil
	case envelope.ProbeReachable:
		s.reached = true
		return new(true)
	}
	s.failed = cmp.Or(s.failed, failure)
	return new(false)
}

// setCondition sets the condition, and returns what it has against being ready.
func (s *probes) setCondition(c *condition.List, conditionType string) plan.Problem {
	switch {
	case s.failed.Exists() || !s.pending && (s.reached || !s.disabled):
		c.SetFromProblem(conditionType, s.failed, v1alpha1.ReasonReachable, "the agent reaches all that it can probe")
		return s.failed
	case s.pending:
		waiting := condition.Because(v1alpha1.ReasonStarting, "the agent has not finished its first probes")
		c.Set(conditionType, metav1.ConditionUnknown, waiting)
		return waiting
	}
	c.Set(conditionType, metav1.ConditionUnknown, condition.Because(v1alpha1.ReasonNotProbed,
		"nothing is probed: all is UDP, or the Tailnet's proxy.probeInterval is 0s"))
	return plan.Problem{}
}
