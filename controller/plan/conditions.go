package plan

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
)

var notObserved = Problem{Reason: v1alpha1.ReasonNotObserved, Message: "Headscale could not be asked; see the Tailnet's conditions"}

var policyPending = Problem{Reason: v1alpha1.ReasonPolicyPending, Message: "the rendered policy is not live yet; see the Tailnet's condition PolicyApplied"}

// set adds a condition.
func (p *Part) set(conditionType string, status metav1.ConditionStatus, why Problem) {
	p.Conditions = append(p.Conditions, metav1.Condition{Type: conditionType, Status: status, Reason: why.Reason, Message: why.Message})
}

// judge adds a condition that is True, under its own name, without a problem.
func (p *Part) judge(conditionType string, problem Problem, otherwise string) {
	if problem.Exists() {
		p.set(conditionType, metav1.ConditionFalse, problem)
	} else {
		p.set(conditionType, metav1.ConditionTrue, Problem{Reason: conditionType, Message: otherwise})
	}
}
