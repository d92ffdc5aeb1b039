package agentstatus

import (
	"cmp"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
	"github.com/tailmoor/tailmoor/envelope"
)

type egress struct {
	report
	*v1alpha1.TailnetEgress
	part     *plan.Egress
	conflict string
	reading  *plan.Headscale
}

// FillEgress updates the status of an egress. conflict tells of the first target whose Service is
// someone else's, and reading is the last one of Headscale, or nil.
func FillEgress(object *v1alpha1.TailnetEgress, facts Facts, conflict string, reading *plan.Headscale) {
	s := &object.Status
	eg := &egress{TailnetEgress: object, part: facts.Entry.Egress, conflict: conflict, reading: reading}
	eg.report = report{Facts: facts, agent: &eg.part.Agent, role: eg.reportTargets}
	eg.status = common{
		observedGeneration: &s.ObservedGeneration,
		servedGeneration:   &s.ServedGeneration,
		conditions:         &s.Conditions,
		tailnet:            &s.Tailnet,
		tag:                &s.Tag,
		hostname:           &s.Hostname,
		nodeID:             &s.NodeID,
		names:              &s.Aliases,
		addresses:          &s.TailnetIPs,
		replicas:           &s.Replicas,
		readyReplicas:      &s.ReadyReplicas,
	}
	eg.fill()
}

func (eg *egress) reportTargets(agent *envelope.Status) plan.Problem {
	eg.Status.Targets = nil
	if eg.part.Withdrawn {
		return plan.Problem{}
	}
	var all probes
	var ungranted plan.Problem
	reading := eg.reading
	for i, target := range eg.part.Targets {
		probe := probeOf(agent, target.Name)
		spec := eg.Spec.Targets[i]
		status := v1alpha1.TargetStatus{Name: target.Name, ListenPort: target.ListenPort}
		if route := cmp.Or(probe.Route, target.Route); route.IsValid() {
			status.Route = route.String()
		}
		if agent != nil && (probe.Probe != envelope.ProbePending || probe.Route.IsValid()) {
			status.Present = new(probe.Route.IsValid())
		}
		// What Headscale has against a target explains more than a failed probe does.
		cause := target.Problem
		if !cause.Exists() && probe.Resolved.IsValid() && reading != nil {
			cause = reading.DiagnoseTarget(eg.part.Tag, spec, probe.Resolved)
		}
		if probe.Probe == envelope.ProbeReachable {
			cause = plan.Problem{} // The last reading is behind.
		}
		failure := cmp.Or(cause, probeFailure(probe))
		failure.Message = fmt.Sprintf("the target %s (%s, port %d): %s",
			target.Name, spec.Address, spec.Port, failure.Message)
		status.Reachable = all.add(probe.Probe, failure)
		if cause.Exists() || status.Reachable != nil && !*status.Reachable {
			status.Reason = failure.Reason
		}
		if cause.Exists() {
			ungranted = cmp.Or(ungranted, failure)
		}
		eg.Status.Targets = append(eg.Status.Targets, status)
	}
	if reading == nil || reading.Policy == nil {
		why := cmp.Or(eg.Entry.Headscale.Message, "Headscale's policy could not be read")
		eg.conditions.Set(v1alpha1.ConditionRoutesGranted, metav1.ConditionUnknown,
			condition.Because(v1alpha1.ReasonNotObserved, why))
	} else {
		eg.conditions.SetFromProblem(v1alpha1.ConditionRoutesGranted, ungranted, v1alpha1.ReasonGranted,
			"every known target has a route and a grant")
	}
	return cmp.Or(eg.reportConflict(), ungranted, all.setCondition(&eg.conditions, v1alpha1.ConditionTargetsReachable))
}

func probeFailure(probe envelope.TargetStatus) plan.Problem {
	if probe.Probe == envelope.ProbeNameUnresolved {
		return condition.Because(v1alpha1.ReasonNameUnresolved, probe.Message)
	}
	return condition.Because(v1alpha1.ReasonUnreachable, probe.Message)
}

func (eg *egress) reportConflict() plan.Problem {
	if eg.conflict == "" {
		eg.conditions.Set(v1alpha1.ConditionServiceConflict, metav1.ConditionFalse,
			condition.Because(v1alpha1.ReasonNoOverlap, "no target's name is another Service's"))
		return plan.Problem{}
	}
	conflict := condition.Because(v1alpha1.ReasonServiceConflict, eg.conflict)
	eg.conditions.Set(v1alpha1.ConditionServiceConflict, metav1.ConditionTrue, conflict)
	return conflict
}
