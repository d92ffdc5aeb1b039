package agents

import (
	"cmp"
	"context"
	"errors"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/noderecord"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/enroll"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
)

// withdraw takes away all that the object has. Neither half waits for the other.
func (rc *reconciliation) withdraw(ctx context.Context, reader client.Reader) error {
	children, err := rc.children(ctx, reader)
	if err == nil {
		err = rc.role.withdraw(ctx, rc, len(children) > 0)
	}
	if err == nil {
		err = rc.removeAll(ctx, children)
	}
	err = errors.Join(err, rc.dismiss(ctx, func(*corev1.Pod) bool { return true }))
	for i := range v1alpha1.MaxReplicas {
		err = errors.Join(err, rc.releaseUnplanned(ctx, reader, rc.ref.Nth(i+1), noderecord.Holding{}))
	}
	return err
}

// releaseUnplanned takes away the key and node of a replica that is not planned, but for what it may keep.
func (rc *reconciliation) releaseUnplanned(
	ctx context.Context, reader client.Reader, replica plan.Ref, keep noderecord.Holding,
) error {
	rc.Poller.Forget(replica)
	rc.deadlines.forget(replica)
	outcome, err := rc.Enroller.Release(ctx, reader, replica, keep)
	rc.leftover = cmp.Or(rc.leftover, outcome.Problem)
	rc.requeueWithin(outcome.Again)
	return err
}

// children returns those of all replicas, in the order in which they are removed.
func (rc *reconciliation) children(ctx context.Context, reader client.Reader) ([]client.Object, error) {
	var children []client.Object
	for _, list := range []client.ObjectList{
		&appsv1.DeploymentList{}, &rbacv1.RoleBindingList{}, &rbacv1.RoleList{}, &corev1.ConfigMapList{},
		&corev1.ServiceAccountList{}, &networkingv1.NetworkPolicyList{}, &policyv1.PodDisruptionBudgetList{},
		&corev1.SecretList{},
	} {
		items, err := kube.Items(ctx, reader, list, append(rc.ours(), client.UnsafeDisableDeepCopy)...)
		if err != nil {
			return nil, err
		}
		children = append(children, items...)
	}
	return children, nil
}

// removeAll deletes children, but for a state Secret that a restore may yet need.
func (rc *reconciliation) removeAll(ctx context.Context, children []client.Object) (err error) {
	for _, child := range children {
		if !rc.isRestoredState(ctx, child) {
			err = errors.Join(err, rc.Cluster.Remove(ctx, child))
		}
	}
	return err
}

// permanentReasons are the reasons for an unusable Headscale that waiting does not cure. What the Tailnet
// needs is often deleted together with its objects, and may go first.
var permanentReasons = []string{
	v1alpha1.ReasonNoTailnet,
	v1alpha1.ReasonNoAPIKey,
	v1alpha1.ReasonServerCAMissing,
	v1alpha1.ReasonInvalidSpec,
}

// finalize lets a deleted object go, once its keys and nodes have.
func (rc *reconciliation) finalize(ctx context.Context) error {
	object := rc.role.object()
	before := object.DeepCopyObject().(client.Object)
	waitFor := func(what, cause string) error {
		was := *rc.role.conditions()
		conditions := condition.List(was)
		conditions.Set(v1alpha1.ConditionReady, metav1.ConditionFalse, condition.Becausef(v1alpha1.ReasonDeleting,
			"deletion waits to remove %s; to have that done later, remove the finalizer %s. %s",
			what, v1alpha1.Finalizer, cause))
		*rc.role.conditions() = conditions.Replacing(was, object.GetGeneration())
		rc.role.setObserved()
		return rc.flush(ctx, before, was)
	}
	for _, record := range rc.Enroller.Records(ctx, rc.ref) {
		if err := enroll.Abandon(ctx, rc.Cluster, record); err != nil {
			return err
		}
	}
	// This is the last look, so it is not one at the cache.
	err := rc.withdraw(ctx, rc.Cluster.Live)
	switch problem := rc.leftover; {
	case kube.Raced(err):
		return err
	case err != nil:
		return errors.Join(err, waitFor("what the object has", err.Error()))
	case slices.Contains(permanentReasons, problem.Reason):
		rc.Cluster.Event(ctx, object, corev1.EventTypeWarning, condition.Because(v1alpha1.ReasonNodeLeftBehind,
			"the key and the node stay in Headscale until the Tailnet can be used again: "+problem.Message))
	case problem.Exists():
		return waitFor("the key and the node", problem.Message)
	case rc.again > 0:
		return nil
	}
	return rc.Cluster.SetFinalizer(ctx, object, false)
}

// sweep cleans up after an object that has gone without its finalizer. Only a record
// can show that it was ever here. Without one the children may be ahead of it in a
// restore, and if they are not, their owner reference has them collected.
func (rc *reconciliation) sweep(ctx context.Context) error {
	if err := rc.Cluster.Live.Get(ctx, rc.key(), rc.role.object()); !apierrors.IsNotFound(err) {
		return err
	}
	if slices.ContainsFunc(rc.Enroller.Records(ctx, rc.ref),
		func(r *noderecord.Record) bool { return !r.AwaitsOwner }) {
		return rc.withdraw(ctx, rc.Cluster)
	}
	if rc.ref.Kind == v1alpha1.KindTailnetIngress {
		rc.References.Forget(rc.key())
	}
	for i := range v1alpha1.MaxReplicas {
		rc.Poller.Forget(rc.ref.Nth(i + 1))
	}
	return nil
}

// stopWithoutTailnet scales the agents to zero while their Tailnet is missing,
// since no edit could reach them. Their nodes, state and claims stay.
func (rc *reconciliation) stopWithoutTailnet(ctx context.Context) error {
	if rc.entry.Tailnet != nil {
		return nil
	}
	var deployments appsv1.DeploymentList
	if err := rc.Cluster.List(ctx, &deployments, rc.ours()...); err != nil {
		return err
	}
	for _, d := range deployments.Items {
		if d.Spec.Replicas != nil && *d.Spec.Replicas == 0 {
			continue
		}
		err := rc.Cluster.Live.Get(ctx, client.ObjectKey{Name: rc.role.tailnet()}, &v1alpha1.Tailnet{})
		if !apierrors.IsNotFound(err) {
			return cmp.Or(err, kube.ErrStale)
		}
		patch := kube.IfUnchanged(&d)
		d.Spec.Replicas = new(int32(0))
		if err := rc.Cluster.Patch(ctx, &d, patch); err != nil {
			return err
		}
	}
	return rc.dismiss(ctx, func(*corev1.Pod) bool { return true })
}
