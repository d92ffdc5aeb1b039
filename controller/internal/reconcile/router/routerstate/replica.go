package routerstate

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/router/receipt"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
	"github.com/tailmoor/tailmoor/envelope"
)

// A Replica is what is known of one node of a router.
type Replica struct {
	Router *Router
	Number int32
	Names  plan.RouterNames
	// Record is what the status is to say of its key and its node.
	Record v1alpha1.GatewayReplicaStatus

	// Receipt is nil if there is none, or if ReceiptProblem says what is wrong with it.
	Receipt        *receipt.Receipt
	ReceiptProblem plan.Problem
	// Children were made for this replica: they have the receipt's UIDs or,
	// without one, its labels. The receipt is among them.
	Children map[receipt.Child]plan.Object
	// Foreign names the objects that have taken the place of the receipt or of an object in it.
	Foreign []string
	// Damage tells of the receipt's objects that are gone or replaced.
	Damage plan.Problem

	Pod    *corev1.Pod
	Report Report
}

// A Report is the outcome of polling the agent. It is empty before the first poll.
type Report struct {
	// Status is nil if the agent does not answer, and Error then says why.
	Status *envelope.Status
	Error  string
	// Since is when the node's part of Status last changed.
	Since time.Time
}

// Ref names the replica.
func (r *Replica) Ref() plan.Ref {
	return plan.Ref{Kind: v1alpha1.KindTailnetGateway, Name: r.Router.Object.Name}.Nth(int(r.Number))
}

// IsFirst reports whether the replica holds the shared objects.
func (r *Replica) IsFirst() bool { return r.Number == 1 }

// Surplus reports whether the spec asks for fewer replicas.
func (r *Replica) Surplus() bool { return r.Number > max(r.Router.Object.Spec.Replicas, 1) }

// Begun reports whether anything was ever made for the replica.
func (r *Replica) Begun() bool {
	return len(r.Children) > 0 || r.Record.MintedKey != nil || r.Record.NodeID != ""
}

// StoredRecord is what the stored status says of the replica.
func (r *Replica) StoredRecord() v1alpha1.GatewayReplicaStatus {
	return r.Router.Stored.Status.Replica(r.Number)
}

// Hostname is the name of the replica's node.
func (r *Replica) Hostname() string {
	if r.IsFirst() {
		return cmp.Or(r.Router.Pinned().Hostname, r.Router.Object.Spec.Hostname)
	}
	return r.Record.Hostname
}

// Planned is nil if the plan has nothing for the replica.
func (r *Replica) Planned() *plan.RouterWorkload {
	return r.Router.Entry.Router.Workload.Replica(r.Number)
}

// Comparable reports whether the replica's creation is complete, and it can be compared with its plan.
func (r *Replica) Comparable() bool {
	return r.Receipt != nil && !r.Record.Leaving && !r.Router.changed().Exists() && r.Planned() != nil
}

// PodRuns reports whether the Pod may still run. One on a machine that has died stays past its grace period.
func (r *Replica) PodRuns(now time.Time) bool {
	return r.Pod != nil && (r.Pod.DeletionTimestamp == nil || now.Before(r.Pod.DeletionTimestamp.Time))
}

// PodProblem says why there is no agent to ask.
func (r *Replica) PodProblem() plan.Problem {
	switch {
	case r.Pod == nil:
		return condition.Becausef(v1alpha1.ReasonProvisioning,
			"the StatefulSet %s has no Pod; if that lasts, see its events", r.Names.Workload)
	case r.Pod.DeletionTimestamp != nil:
		return condition.Becausef(v1alpha1.ReasonProvisioning, "the Pod %s is stopping", r.Pod.Name)
	}
	problem := condition.PodProblem(r.Pod)
	if problem.Reason == v1alpha1.ReasonStarting {
		problem.Reason = v1alpha1.ReasonProvisioning
	}
	return problem
}

// Agent returns what the agent says, or why it says nothing.
func (r *Replica) Agent() (*envelope.Status, plan.Problem) {
	if problem := r.PodProblem(); problem.Exists() {
		return nil, problem
	}
	if r.Report.Status == nil {
		return nil, condition.Becausef(v1alpha1.ReasonProvisioning,
			"the Pod %s does not answer the controller on port %d: %s", r.Pod.Name, envelope.StatusPort, r.Report.Error)
	}
	return r.Report.Status, plan.Problem{}
}

// Reported is what the agent says of its node. It is empty if the agent does not answer.
func (r *Replica) Reported() envelope.NodeStatus {
	if r.Report.Status == nil {
		return envelope.NodeStatus{}
	}
	return r.Report.Status.Node
}
