package tailnetstatus

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
)

const maxListedRejections = 32

// Policy is what came of writing the policy.
type Policy struct {
	// Rendered is nil without a base. Partial means that it may lack entries, for want of a reading.
	Rendered *plan.Policy
	Partial  bool
	// Obstacle is why the live policy is not the whole render.
	Obstacle plan.Problem
	Rejected map[plan.Ref]string
	LiveHash string
	// Applied is the render that was last live, as far as this process has seen.
	Applied Applied
}

// Applied is a render that has been live.
type Applied struct {
	Hash string
	// At is when this process wrote it, and zero if it was found to be live.
	At time.Time
}

// report does not let a partial render replace what is known of a whole one.
func (p *Policy) report(c *condition.List, was v1alpha1.TailnetStatus) v1alpha1.PolicyStatus {
	if p.Rendered == nil {
		if p.Obstacle.Exists() {
			c.Set(v1alpha1.ConditionPolicyApplied, metav1.ConditionFalse, p.Obstacle)
		}
		return v1alpha1.PolicyStatus{LiveHash: p.LiveHash}
	}
	status := was.Policy
	document := p.Rendered.Document
	if !p.Partial || status.RenderedHash == "" {
		status.RenderedHash = ""
		status.Generated = p.Rendered.Generated
		if document != nil {
			status.RenderedHash = document.Hash()
		}
	}
	status.LiveHash = p.LiveHash
	status.Rejected = rejectedObjects(p.Rejected)
	status.AppliedHash = cmp.Or(p.Applied.Hash, status.AppliedHash)

	problem := p.Rendered.BaseProblem
	if document != nil {
		problem.Message += "; the last accepted base is used meanwhile"
	}
	c.SetFromProblem(v1alpha1.ConditionPolicyRendered, problem, v1alpha1.ReasonRendered,
		strings.TrimSuffix("the policy is rendered; "+p.Rendered.Warning, "; "))

	reason := v1alpha1.ReasonInSync
	last := meta.FindStatusCondition(was.Conditions, v1alpha1.ConditionPolicyApplied)
	if !p.Applied.At.IsZero() {
		status.AppliedAt = statusTime(p.Applied.At)
		reason = v1alpha1.ReasonApplied
	} else if p.Applied.Hash == "" && last != nil && last.Reason == v1alpha1.ReasonApplied {
		reason = last.Reason // The controller has restarted since it wrote this policy.
	}
	c.SetFromProblem(v1alpha1.ConditionPolicyApplied, p.Obstacle, reason, "the live policy is the render")
	return status
}

func rejectedObjects(messages map[plan.Ref]string) []v1alpha1.RejectedObject {
	var all []v1alpha1.RejectedObject
	for ref, message := range messages {
		all = append(all, v1alpha1.RejectedObject{
			Kind:      ref.Kind,
			Namespace: ref.Namespace,
			Name:      ref.Name,
			Message:   message,
		})
	}
	slices.SortFunc(all, func(a, b v1alpha1.RejectedObject) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return all[:min(len(all), maxListedRejections)]
}
