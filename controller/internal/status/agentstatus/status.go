package agentstatus

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
	"github.com/tailmoor/tailmoor/controller/internal/store"
	"github.com/tailmoor/tailmoor/envelope"
)

// Facts are what the status of either kind is made from.
type Facts struct {
	Entry store.Entry
	// Replicas has an entry for each planned one.
	Replicas []Replica
	// Missing is what the agents lack besides a key.
	Missing plan.Problem
	// Leftover is why a key or node that is no longer wanted has not gone.
	Leftover plan.Problem
}

// common points at the fields that both kinds' statuses have.
type common struct {
	observedGeneration, servedGeneration *int64
	conditions                           *[]metav1.Condition
	tailnet, tag, hostname, nodeID       *string
	names, addresses                     *[]string
	replicas                             *[]v1alpha1.ReplicaStatus
	readyReplicas                        *string
}

// A report is one status in the making.
type report struct {
	Facts
	agent      *plan.Agent
	status     common
	conditions condition.List
	// role fills in the kind's own fields and conditions, and returns what they have against being
	// ready. The agent's status is nil unless it runs the planned configuration. A later call replaces
	// what an earlier one set.
	role func(*envelope.Status) plan.Problem
}

// fill leaves the status alone just after the controller's start, when less is known than that says.
func (r *report) fill() {
	status := r.status
	unsure := r.Entry.Pending() || slices.ContainsFunc(r.Replicas, func(seen Replica) bool { return seen.unpolled() })
	stopped := slices.ContainsFunc(r.Replicas, func(seen Replica) bool { return seen.Transition.Exists() }) &&
		meta.IsStatusConditionTrue(*status.conditions, v1alpha1.ConditionReady)
	if unsure && !stopped && *status.observedGeneration == r.agent.Generation {
		return
	}
	r.conditions = slices.Clone(r.agent.Conditions)
	var blocker plan.Problem
	switch {
	case r.Entry.Tailnet == nil && r.agent.Withdrawn:
		// The nodes go with their Tailnet. The claims stay, for when it returns.
		blocker = r.reportReplicas()
	case r.Entry.Tailnet == nil:
		// All is frozen, the claims and what was last seen included.
		r.conditions = *status.conditions
		blocker = r.agent.Problem
	default:
		*status.tailnet = r.Entry.Tailnet.Name
		*status.tag = r.agent.Tag
		*status.hostname = r.agent.Hostname
		*status.names = r.agent.Names
		blocker = r.reportReplicas()
	}
	r.conditions.SetFromProblem(v1alpha1.ConditionReady, blocker, v1alpha1.ReasonReady,
		"a running agent reports this configuration")
	if r.agent.Source.Kind != "" {
		for i := range r.conditions {
			r.conditions[i].Message = plan.InSourceTerms(r.conditions[i].Message)
		}
	}
	*status.observedGeneration = r.agent.Generation
	*status.conditions = r.conditions.Replacing(*status.conditions, r.agent.Generation)
}

// reportReplicas sets the conditions but Ready, and returns the first thing that blocks
// that. The conditions are those of the first replica that is not ready.
func (r *report) reportReplicas() plan.Problem {
	status := r.status
	last := *status.replicas
	if len(last) == 0 {
		last = []v1alpha1.ReplicaStatus{{NodeID: *status.nodeID, TailnetIPs: *status.addresses}}
	}
	*status.nodeID = ""
	*status.addresses = nil
	*status.replicas = nil
	*status.readyReplicas = ""
	if r.agent.Withdrawn {
		r.role(nil)
		return r.agent.Problem
	}
	all := make([]v1alpha1.ReplicaStatus, len(r.Replicas))
	copy(all, last)
	ready := 0
	firstUnready := 0
	for i := range slices.Backward(r.Replicas) {
		if r.reportReplica(&r.Replicas[i], &all[i]).Exists() {
			firstUnready = i
		} else {
			ready++
		}
	}
	blocker := r.reportReplica(&r.Replicas[firstUnready], &all[firstUnready])
	r.reportControl()
	if r.allServe() {
		*status.servedGeneration = r.agent.Generation
	}
	*status.nodeID = all[0].NodeID
	*status.addresses = all[0].TailnetIPs
	if len(all) > 1 {
		*status.replicas = all
		*status.readyReplicas = fmt.Sprintf("%d/%d", ready, len(all))
	}
	return cmp.Or(blocker, r.Leftover)
}

func (r *report) allServe() bool {
	return !r.agent.Upgrading && !slices.ContainsFunc(r.Replicas, func(seen Replica) bool {
		agent, _ := seen.serving()
		return agent == nil || !agent.Ready
	})
}

// reportReplica updates what was last seen of the replica, sets the conditions as if it
// were the only one, and returns what keeps it from being ready.
func (r *report) reportReplica(seen *Replica, status *v1alpha1.ReplicaStatus) plan.Problem {
	named := func(problem plan.Problem) plan.Problem { return Named(r.agent, seen.Planned, problem) }
	agent, notServing := seen.serving()
	own := r.role(agent)
	notJoined := seen.register(status)
	r.conditions.SetFromProblem(v1alpha1.ConditionRegistered, named(notJoined), v1alpha1.ConditionRegistered,
		"Headscale has the node "+status.NodeID)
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
	blocker := cmp.Or(r.agent.Problem, policy, named(cmp.Or(seen.Transition, seen.NoKey)), r.Missing,
		named(cmp.Or(notServing, notJoined, own, unready)))
	status.Hostname = seen.Planned.Hostname
	status.Ready = !blocker.Exists()
	status.Reason = blocker.Reason
	return blocker
}

// reportControl sets ControlConnected as the replica that is worst off has it.
func (r *report) reportControl() {
	for i, seen := range r.Replicas {
		status, why := condition.ControlConnection(seen.Agent)
		if i == 0 || status != metav1.ConditionTrue {
			r.conditions.Set(v1alpha1.ConditionControlConnected, status, Named(r.agent, seen.Planned, why))
		}
		if status == metav1.ConditionFalse {
			return
		}
	}
}
