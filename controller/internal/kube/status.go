package kube

import (
	"context"
	"fmt"
	"hash/crc32"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
)

const maxEventMessage = 1000

// routineReasons are those of conditions that are not True, and no cause for alarm.
var routineReasons = []string{
	v1alpha1.ReasonStarting, v1alpha1.ReasonJoining, v1alpha1.ReasonRetiring, v1alpha1.ReasonPolicyPending,
	v1alpha1.ReasonDryRun, v1alpha1.ReasonSuspended, v1alpha1.ReasonProvisioning,
	v1alpha1.ReasonTLSCertificatePending,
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
		c.announce(ctx, object, before, after, conditionType, routineReasons)
	}
}

// AnnounceReady is Announce for an agent's Ready. Where we write the policy, waiting for that is routine.
func (c *Cluster) AnnounceReady(
	ctx context.Context, object client.Object, before, after []metav1.Condition, writesPolicy bool,
) {
	routine := append(slices.Clip(routineReasons), v1alpha1.ReasonNotObserved)
	if writesPolicy {
		routine = append(routine, v1alpha1.ReasonTagUnknown)
	}
	c.announce(ctx, object, before, after, v1alpha1.ConditionReady, routine)
}

func (c *Cluster) announce(
	ctx context.Context, object client.Object, before, after []metav1.Condition, conditionType string, routine []string,
) {
	was := meta.FindStatusCondition(before, conditionType)
	is := meta.FindStatusCondition(after, conditionType)
	if is == nil || was != nil && was.Status == is.Status && was.Reason == is.Reason {
		return
	}
	severity := corev1.EventTypeWarning
	if is.Status == metav1.ConditionTrue || slices.Contains(routine, is.Reason) {
		severity = corev1.EventTypeNormal
	}
	c.Event(ctx, object, severity, condition.Because(is.Reason, is.Message))
}

// Event emits an event and logs it.
func (c *Cluster) Event(ctx context.Context, object client.Object, severity string, what plan.Problem) {
	message := condition.Clip(what.Message, maxEventMessage)
	log.FromContext(ctx).Info(what.Reason, "message", message)
	// The recorder takes an event for a repeat, whatever its message, unless the action differs.
	action := fmt.Sprintf("Reconcile-%08x", crc32.ChecksumIEEE([]byte(message)))
	c.Events.Eventf(object, nil, severity, what.Reason, action, "%s", message)
}
