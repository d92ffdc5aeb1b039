package plan

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
)

var notObserved = Problem{
	Reason:  v1alpha1.ReasonNotObserved,
	Message: "Headscale could not be asked; see the Tailnet's conditions",
}

var policyPending = Problem{
	Reason:  v1alpha1.ReasonPolicyPending,
	Message: "the rendered policy is not live yet; see the Tailnet's condition PolicyApplied",
}

// set adds a condition.
func (p *Part) set(conditionType string, status metav1.ConditionStatus, why Problem) {
	p.Conditions = append(p.Conditions, metav1.Condition{
		Type:    conditionType,
		Status:  status,
		Reason:  why.Reason,
		Message: why.Message,
	})
}

// setFrom adds a condition that is False if there is a problem, and otherwise True with its type as the reason.
func (p *Part) setFrom(conditionType string, problem Problem, otherwise string) {
	if problem.Exists() {
		p.set(conditionType, metav1.ConditionFalse, problem)
	} else {
		p.set(conditionType, metav1.ConditionTrue, Problem{Reason: conditionType, Message: otherwise})
	}
}
