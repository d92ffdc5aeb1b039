package agentstatus

import (
	"cmp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
	"github.com/tailmoor/tailmoor/envelope"
)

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
