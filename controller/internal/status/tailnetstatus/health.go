package tailnetstatus

import (
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
)

// Health is how well a Tailnet's Headscale can be used.
type Health struct {
	APIURL string
	// Problem is why it can't be used at all just now.
	Problem plan.Problem
	// KeyExpires is zero without a working key. RenewalFailure is why one was not renewed.
	KeyExpires     time.Time
	RenewalFailure error
	// FileMode means that the server keeps its policy in a file, and CanCheck that it has policy/check.
	FileMode, CanCheck bool
	// ProbeFailure is set if the server did not say whether it has.
	ProbeFailure plan.Problem
}

// Unwritable says why Headscale takes no policy just now.
func (h Health) Unwritable() plan.Problem {
	switch problem := h.Problem; {
	case problem.Reason == v1alpha1.ReasonNoAPIKey:
		return problem
	case problem.Exists():
		return condition.Because(v1alpha1.ReasonApplyFailed, problem.Message)
	case h.FileMode:
		return condition.Because(v1alpha1.ReasonPolicyModeFile, InFileMode)
	case h.ProbeFailure.Exists():
		return condition.Because(v1alpha1.ReasonApplyFailed, h.ProbeFailure.Message)
	case !h.CanCheck:
		return condition.Because(v1alpha1.ReasonApplyFailed, lacksCheck)
	}
	return plan.Problem{}
}

func (h Health) reportAccess(c *condition.List, deleting bool) {
	problem := h.Problem
	if problem.Exists() && problem.Reason != v1alpha1.ReasonNoAPIKey {
		if deleting {
			problem.Message = fmt.Sprintf(
				"deletion waits until the working API key can be expired; to give that up, remove the finalizer %s. %s",
				v1alpha1.Finalizer, problem.Message)
		}
		c.Set(v1alpha1.ConditionAPIReachable, metav1.ConditionFalse, problem)
		c.Set(v1alpha1.ConditionAPIKeyValid, metav1.ConditionUnknown,
			condition.Because(v1alpha1.ReasonProbeFailed, "Headscale could not be asked"))
		return
	}
	c.Set(v1alpha1.ConditionAPIReachable, metav1.ConditionTrue,
		condition.Because(v1alpha1.ReasonReachable, "Headscale answers at "+h.APIURL))
	c.SetFromProblem(v1alpha1.ConditionAPIKeyValid, problem, v1alpha1.ReasonKeyValid,
		"Headscale accepts the working API key")
	if !problem.Exists() && h.RenewalFailure != nil {
		c.Set(v1alpha1.ConditionAPIKeyValid, metav1.ConditionTrue, condition.Because(v1alpha1.ReasonRenewalFailed,
			"Headscale accepts the working API key, but its renewal has not finished, and is tried again: "+
				h.RenewalFailure.Error()))
	}
}

func (h Health) reportPreflight(c *condition.List) {
	if h.Problem.Exists() {
		failed := condition.Because(v1alpha1.ReasonProbeFailed, h.Problem.Message)
		c.Set(v1alpha1.ConditionHeadscaleCompatible, metav1.ConditionUnknown, failed)
		c.Set(v1alpha1.ConditionPolicyMode, metav1.ConditionUnknown, failed)
		return
	}
	var fileMode plan.Problem
	if h.FileMode {
		fileMode = condition.Because(v1alpha1.ReasonFile, InFileMode)
	}
	c.SetFromProblem(v1alpha1.ConditionPolicyMode, fileMode, v1alpha1.ReasonDatabase,
		"Headscale keeps its policy in its database")
	switch {
	case h.FileMode:
		c.Set(v1alpha1.ConditionHeadscaleCompatible, metav1.ConditionFalse,
			condition.Because(v1alpha1.ReasonIncompatible, InFileMode))
	case h.ProbeFailure.Exists():
		c.Set(v1alpha1.ConditionHeadscaleCompatible, metav1.ConditionUnknown, h.ProbeFailure)
	case !h.CanCheck:
		c.Set(v1alpha1.ConditionHeadscaleCompatible, metav1.ConditionFalse,
			condition.Because(v1alpha1.ReasonIncompatible, lacksCheck))
	default:
		c.Set(v1alpha1.ConditionHeadscaleCompatible, metav1.ConditionTrue,
			condition.Because(v1alpha1.ReasonCompatible, "Headscale can check and store a policy"))
	}
}

const (
	// InFileMode is the message for a Headscale that keeps its policy in a file.
	InFileMode = "Headscale keeps its policy in a file, so it can't be written; " +
		"set policy.mode to database in Headscale's configuration. Agents work all the same"
	lacksCheck = "this Headscale has no policy/check, so the policy is not written; " +
		"upgrade it to 0.29 or later. Agents work all the same"
)
