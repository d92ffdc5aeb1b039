package routerstatus

import (
	"cmp"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/router/routernode"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/router/routerstate"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/router/routerupdate"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
	"github.com/tailmoor/tailmoor/controller/internal/texts"
	"github.com/tailmoor/tailmoor/envelope"
)

// A replica builds the conditions and the record of one replica, and its fields of the router's status.
type replica struct {
	*routerstate.Replica
	conditions condition.List
	record     v1alpha1.GatewayReplicaStatus
	status     *v1alpha1.TailnetGatewayStatus
}

// setConditions sets the conditions from what was observed. The outcome's blocker comes before all that.
func (r *replica) setConditions(outcome Outcome, now time.Time) {
	blocker := outcome.Blocker
	var unregistered plan.Problem
	if r.Router.Identity != nil && r.Begun() {
		unregistered = r.setRegistered(outcome.KeyProblem, now)
		status, why := condition.ControlConnection(r.Report.Status)
		r.conditions.Set(v1alpha1.ConditionControlConnected, status, why)
	}
	if r.Comparable() {
		blocker = cmp.Or(blocker, r.setRuntimeConditions(unregistered))
	}
	r.conditions.SetFromProblem(v1alpha1.ConditionReady, blocker, v1alpha1.ReasonFreshRuntimeReady,
		"the agent routes and answers as planned")
	r.record.Ready = !blocker.Exists()
	r.record.Reason = blocker.Reason
}

func (r *replica) setUnknown(conditionType string, why plan.Problem) {
	r.conditions.Set(conditionType, metav1.ConditionUnknown, condition.Because(v1alpha1.ReasonNotObserved, why.Message))
}

// setRegistered sets Registered and the node's fields, and returns what they have against being ready.
func (r *replica) setRegistered(keyProblem plan.Problem, now time.Time) plan.Problem {
	record := &r.record
	if r.Router.Snapshot.Reading == nil {
		// The router does not depend on the controller reaching Headscale.
		r.setUnknown(v1alpha1.ConditionRegistered, r.Router.Snapshot.Problem)
		if record.NodeID != "" && record.NodeID == r.Reported().ID {
			return plan.Problem{}
		}
		return r.Router.Snapshot.Problem
	}
	node := r.Node()
	seen := cmp.Or(node, &headscale.Node{})
	record.IPv4 = ""
	record.Primary = len(seen.SubnetRoutes) > 0
	if len(seen.Addresses) > 0 && seen.Addresses[0].Is4() {
		record.IPv4 = seen.Addresses[0].String()
	}
	if r.IsFirst() {
		r.status.RoutesAdvertised = texts.Of(seen.AvailableRoutes)
		unapproved := routernode.Lacking(seen.AvailableRoutes, seen.ApprovedRoutes)
		r.status.RoutesApproved = texts.Of(routernode.Lacking(seen.AvailableRoutes, unapproved))
	}
	problem := cmp.Or(keyProblem, routernode.Registration(*record, r.Router.Identity.Tags, node, r.Reported(), now))
	r.conditions.SetFromProblem(v1alpha1.ConditionRegistered, problem, v1alpha1.ConditionRegistered,
		"Headscale has the node "+record.NodeID)
	return problem
}

// setRuntimeConditions sets the conditions that compare a created replica with its
// plan, and returns the first thing that keeps it from being ready.
func (r *replica) setRuntimeConditions(unregistered plan.Problem) plan.Problem {
	if r.Router.Snapshot.Reading != nil {
		r.status.DNSAddresses = texts.Of(r.Router.Entry.Router.DNSAddresses)
	}
	agent, notServing := serving(r.Replica)
	routes := r.setRoutesInSync(agent, notServing)
	dns := r.setDNSReady(agent, notServing)
	var service plan.Problem
	if r.IsFirst() {
		service = r.setServiceReady()
	}
	r.setSplitDNSObserved(agent, notServing)
	r.setWorkloadCurrent()

	var policy, unready plan.Problem
	if r.Router.Entry.Tailnet.Spec.Policy.Mode == v1alpha1.PolicyModeApply {
		policy = r.Router.Entry.Router.PolicyProblem
	}
	if unregistered.Reason == v1alpha1.ReasonJoining {
		// The Pod explains more, and on a first start this is all routine.
		_, silent := r.Agent()
		unregistered = cmp.Or(silent, condition.Because(v1alpha1.ReasonProvisioning, unregistered.Message))
	}
	if agent != nil && !agent.Ready {
		unready = condition.Becausef(v1alpha1.ReasonProvisioning, "the agent is not ready: %s", agent.NotReady)
	}
	return cmp.Or(unregistered, notServing, policy, dns, routes, service, unready)
}

// serving returns the agent's status if it runs its Pod's envelope as that is
// planned now, and else why it does not.
func serving(r *routerstate.Replica) (*envelope.Status, plan.Problem) {
	agent, silent := r.Agent()
	if silent.Exists() {
		return nil, silent
	}
	if r.Config() == nil {
		return nil, r.Damage
	}
	data, err := routerupdate.ConfigData(r)
	if err != nil {
		return nil, condition.Because(v1alpha1.ReasonWorkloadBlocked, err.Error())
	}
	switch planned := routerupdate.Digest(data[routerupdate.EnvelopeKey(r.Pod.Annotations)]); {
	case agent.Envelope.RejectedDigest == planned:
		return nil, condition.EnvelopeRejected(r.Pod, agent.Envelope.Error)
	case agent.Envelope.Digest != planned:
		return nil, condition.Becausef(v1alpha1.ReasonProvisioning,
			"the Pod %s has not loaded the planned envelope", r.Pod.Name)
	case agent.Node.State != envelope.NodeRunning || agent.Gateway == nil:
		return nil, condition.Becausef(v1alpha1.ReasonProvisioning,
			"the agent's node is in the state %s: %s", agent.Node.State, agent.Node.Message)
	}
	return agent, plan.Problem{}
}

// setWorkloadCurrent blocks nothing: a Pod of an earlier template serves as well as it did.
func (r *replica) setWorkloadCurrent() {
	if r.Pod == nil {
		r.setUnknown(v1alpha1.ConditionWorkloadCurrent, r.PodProblem())
		return
	}
	var stale plan.Problem
	planned := r.Planned().StatefulSet.Spec.Template.Annotations
	if r.Pod.Annotations[plan.AnnotationAgentTemplate] != planned[plan.AnnotationAgentTemplate] {
		when := "when a short outage suits you"
		if len(r.Router.Replicas) > 1 {
			when = "while another replica is ready"
		}
		stale = condition.Becausef(v1alpha1.ReasonPodTemplateStale,
			"the Pod has an earlier image or settings; %s, run: kubectl -n %s delete pod %s",
			when, r.Pod.Namespace, r.Pod.Name)
	}
	r.conditions.SetFromProblem(v1alpha1.ConditionWorkloadCurrent, stale, v1alpha1.ReasonPodTemplateCurrent,
		"the Pod has the present template")
}
