package kube

import (
	"context"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

// The longest messages that we write. Some quote an agent or Headscale.
const (
	maxConditionMessage = 8000
	maxEventMessage     = 1000
)

// routineReasons are those of conditions that are not True, and no cause for alarm.
var routineReasons = []string{
	v1alpha1.ReasonStarting, v1alpha1.ReasonJoining, v1alpha1.ReasonRetiring, v1alpha1.ReasonPolicyPending,
	v1alpha1.ReasonDryRun, v1alpha1.ReasonSuspended, v1alpha1.ReasonProvisioning,
}

// Conditions are all those of one pass. What a pass does not set is removed.
type Conditions []metav1.Condition

// Set adds or replaces a condition.
func (c *Conditions) Set(conditionType string, status metav1.ConditionStatus, why plan.Problem) {
	*c = slices.DeleteFunc(slices.Clone(*c), func(other metav1.Condition) bool { return other.Type == conditionType })
	*c = append(*c, metav1.Condition{Type: conditionType, Status: status, Reason: why.Reason, Message: why.Message})
}

// SetFromProblem sets a condition that is False with a problem, and else True.
func (c *Conditions) SetFromProblem(conditionType string, problem plan.Problem, reason, message string) {
	if problem.Exists() {
		c.Set(conditionType, metav1.ConditionFalse, problem)
	} else {
		c.Set(conditionType, metav1.ConditionTrue, Because(reason, message))
	}
}

// Failure returns the reason and message of a condition that is False.
func (c Conditions) Failure(conditionType string) plan.Problem {
	if found := meta.FindStatusCondition(c, conditionType); found != nil && found.Status == metav1.ConditionFalse {
		return Because(found.Reason, found.Message)
	}
	return plan.Problem{}
}

// Replacing returns the conditions for a status, with the times of the old
// ones where nothing has flipped.
func (c Conditions) Replacing(old []metav1.Condition, generation int64) []metav1.Condition {
	merged := slices.DeleteFunc(slices.Clone(old), func(o metav1.Condition) bool {
		return meta.FindStatusCondition(c, o.Type) == nil
	})
	for _, condition := range c {
		condition.ObservedGeneration = generation
		condition.Message = clip(condition.Message, maxConditionMessage)
		meta.SetStatusCondition(&merged, condition)
	}
	return merged
}

var headscaleKey = regexp.MustCompile(`hskey-(api|auth)-[\w-]+`)

// clip makes a message fit to be shown. What it quotes may be anything.
func clip(text string, limit int) string {
	text = headscaleKey.ReplaceAllLiteralString(text, "[key]")
	if len(text) > limit {
		text = text[:limit] + "..."
	}
	return strings.ToValidUTF8(text, "?")
}

// WriteStatus writes the status of after, if it differs from that of before.
func (c *Cluster) WriteStatus(ctx context.Context, before, after client.Object) error {
	if equality.Semantic.DeepEqual(before, after) {
		return nil
	}
	return client.IgnoreNotFound(c.Status().Patch(ctx, after, IfUnchanged(before)))
}

// Announce emits an event for each of the named conditions whose status or
// reason has changed. Call it once the status is written.
func (c *Cluster) Announce(
	ctx context.Context, object client.Object, before, after []metav1.Condition, conditionTypes ...string,
) {
	for _, conditionType := range conditionTypes {
		was := meta.FindStatusCondition(before, conditionType)
		is := meta.FindStatusCondition(after, conditionType)
		if is == nil || was != nil && was.Status == is.Status && was.Reason == is.Reason {
			continue
		}
		severity := corev1.EventTypeWarning
		if is.Status == metav1.ConditionTrue || slices.Contains(routineReasons, is.Reason) {
			severity = corev1.EventTypeNormal
		}
		c.Event(ctx, object, severity, Because(is.Reason, is.Message))
	}
}

// Event emits an event and logs it.
func (c *Cluster) Event(ctx context.Context, object client.Object, severity string, what plan.Problem) {
	message := clip(what.Message, maxEventMessage)
	log.FromContext(ctx).Info(what.Reason, "message", message)
	c.Events.Eventf(object, nil, severity, what.Reason, "Reconcile", "%s", message)
}
