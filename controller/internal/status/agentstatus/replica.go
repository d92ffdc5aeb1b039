package agentstatus

import (
	"cmp"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/noderecord"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
	"github.com/tailmoor/tailmoor/controller/internal/texts"
	"github.com/tailmoor/tailmoor/envelope"
)

// Replica is what was seen of one replica.
type Replica struct {
	Planned *plan.Replica
	// Deployment has no UID if there is none.
	Deployment *appsv1.Deployment
	// Pod is the one that should be serving, if it exists.
	Pod *corev1.Pod
	// Agent is what its agent says. If that is nil, Silence says why, or is empty before the first poll.
	Agent   *envelope.Status
	Silence string
	// Current means that the planned envelope and template are in place, or that the template is queued.
	Current bool
	// Transition is why the Deployment is not at its replicas, or not updated.
	Transition plan.Problem
	// NoKey is why it has neither a key nor a node, and NoNode why it has no node.
	NoKey, NoNode plan.Problem
	// Node is nil if there is none, or if NodeKnown is false.
	Node      *noderecord.Node
	NodeKnown bool
}

// unpolled reports whether its agent has yet to be asked.
func (r *Replica) unpolled() bool {
	return r.Pod != nil && !condition.PodProblem(r.Pod).Exists() && r.Agent == nil && r.Silence == ""
}

// serving returns the agent's status if it runs the planned configuration, and
// else why it does not.
func (r *Replica) serving() (*envelope.Status, plan.Problem) {
	starting := func(format string, args ...any) (*envelope.Status, plan.Problem) {
		return nil, condition.Becausef(v1alpha1.ReasonStarting, format, args...)
	}
	if !r.Current {
		return starting("the planned configuration is not installed yet")
	}
	if r.Pod == nil {
		for _, c := range r.Deployment.Status.Conditions {
			if c.Type == appsv1.DeploymentReplicaFailure && c.Status == corev1.ConditionTrue {
				return nil, condition.Because(v1alpha1.ReasonWorkloadBlocked,
					"the agent's Pod can't be created: "+c.Message)
			}
		}
		return starting("the Deployment %s has no Pod yet", r.Deployment.Name)
	}
	wanted := r.Planned.Workload.Deployment.Spec.Template.Annotations
	if r.Pod.Annotations[plan.AnnotationAgentTemplate] != wanted[plan.AnnotationAgentTemplate] {
		if r.Planned.Queued {
			return starting("the Pod %s is to be replaced, once all other replicas serve", r.Pod.Name)
		}
		return starting("the Pod %s is being replaced", r.Pod.Name)
	}
	if problem := condition.PodProblem(r.Pod); problem.Exists() {
		return nil, problem
	}
	switch status := r.Agent; {
	case status == nil:
		return starting("the Pod %s does not answer the controller on port %d: %s",
			r.Pod.Name, envelope.StatusPort, r.Silence)
	case status.Envelope.Digest == r.Planned.Workload.EnvelopeDigest():
		return status, plan.Problem{}
	case status.Envelope.RejectedDigest == r.Planned.Workload.EnvelopeDigest():
		return nil, condition.EnvelopeRejected(r.Pod, status.Envelope.Error)
	}
	return starting("the Pod %s has not loaded the new envelope yet", r.Pod.Name)
}

// register updates the replica's node in its status, and returns why it has none.
func (r *Replica) register(status *v1alpha1.ReplicaStatus) plan.Problem {
	switch {
	case r.Node != nil:
		status.NodeID = r.Node.ID
		status.TailnetIPs = texts.Of(r.Node.Addresses)
	case r.NodeKnown:
		status.NodeID = ""
		status.TailnetIPs = nil
	}
	if status.NodeID != "" {
		return plan.Problem{}
	}
	return cmp.Or(r.NoNode, condition.Because(v1alpha1.ReasonJoining, "no node has joined with this object's key yet"))
}

// Named says which replica has the problem, if the agent has several.
func Named(agent *plan.Agent, replica *plan.Replica, problem plan.Problem) plan.Problem {
	if problem.Exists() && len(agent.Replicas) > 1 {
		problem.Message = "the replica " + replica.Hostname + ": " + problem.Message
	}
	return problem
}
