package tailnetstatus

import (
	"cmp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
)

// CA is the state of the built-in CA. The zero value means that there is no root, and none is wanted.
type CA struct {
	Status  *v1alpha1.CAStatus
	Problem plan.Problem
}

// report keeps the last description while there is no root, since that shows that there has been one.
func (a CA) report(c *condition.List, last *v1alpha1.CAStatus) *v1alpha1.CAStatus {
	switch {
	case a.Problem.Exists():
		c.Set(v1alpha1.ConditionCAReady, metav1.ConditionFalse, a.Problem)
	case a.Status != nil:
		c.Set(v1alpha1.ConditionCAReady, metav1.ConditionTrue, condition.Becausef(v1alpha1.ReasonReady,
			"the root of generation %d vouches for %s; `kubectl tailmoor ca` prints it",
			a.Status.Generation, condition.Some(a.Status.Domains)))
	}
	return cmp.Or(a.Status, last)
}
