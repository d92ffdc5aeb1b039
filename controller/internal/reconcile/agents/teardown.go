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
func (p *pass) withdraw(ctx context.Context, reader client.Reader) error {
	children, err := p.children(ctx, reader)
	if err == nil {
		err = p.role.withdraw(ctx, p, len(children) > 0)
	}
	if err == nil {
		err = p.removeAll(ctx, children)
	}
	err = errors.Join(err, p.dismiss(ctx, func(*corev1.Pod) bool { return true }))
	for i := range v1alpha1.MaxReplicas {
		err = errors.Join(err, p.releaseUnplanned(ctx, reader, p.ref.Nth(i+1), noderecord.Holding{}))
	}
	return err
}

// releaseUnplanned takes away the key and node of a replica that is not planned, but for what it may keep.
func (p *pass) releaseUnplanned(
	ctx context.Context, reader client.Reader, replica plan.Ref, keep noderecord.Holding,
) error {
	p.Poller.Forget(replica)
	outcome, err := p.Enroller.Release(ctx, reader, replica, keep)
	p.leftover = cmp.Or(p.leftover, outcome.Problem)
	p.requeueWithin(outcome.Again)
	return err
}

// children returns those of all replicas, in the order in which they are removed.
func (p *pass) children(ctx context.Context, reader client.Reader) ([]client.Object, error) {
	var children []client.Object
	for _, list := range []client.ObjectList{
		&appsv1.DeploymentList{}, &rbacv1.RoleBindingList{}, &rbacv1.RoleList{}, &corev1.ConfigMapList{},
		&corev1.ServiceAccountList{}, &networkingv1.NetworkPolicyList{}, &policyv1.PodDisruptionBudgetList{},
		&corev1.SecretList{},
	} {
		items, err := kube.Items(ctx, reader, list, p.ours()...)
		if err != nil {
			return nil, err
		}
		children = append(children, items...)
	}
	return children, nil
}

// removeAll deletes children, but for a state Secret that a restore may yet need.
func (p *pass) removeAll(ctx context.Context, children []client.Object) (err error) {
	for _, child := range children {
		if !p.isRestoredState(ctx, child) {
			err = errors.Join(err, p.Cluster.Remove(ctx, child))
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
func (p *pass) finalize(ctx context.Context) error {
	object := p.role.object()
	before := object.DeepCopyObject().(client.Object)
	waitFor := func(what, cause string) error {
		p.conditions = *p.role.status().conditions
		p.conditions.Set(v1alpha1.ConditionReady, metav1.ConditionFalse, condition.Becausef(v1alpha1.ReasonDeleting,
			"deletion waits to remove %s; to have that done later, remove the finalizer %s. %s",
			what, v1alpha1.Finalizer, cause))
		return p.flush(ctx, before)
	}
	for _, record := range p.Enroller.Records(ctx, p.ref) {
		if err := enroll.Abandon(ctx, p.Cluster, record); err != nil {
			return err
		}
	}
	// This is the last look, so it is not one at the cache.
	err := p.withdraw(ctx, p.Cluster.Live)
	switch problem := p.leftover; {
	case kube.Raced(err):
		return err
	case err != nil:
		return errors.Join(err, waitFor("what the object has", err.Error()))
	case slices.Contains(permanentReasons, problem.Reason):
		p.Cluster.Event(ctx, object, corev1.EventTypeWarning, condition.Because(v1alpha1.ReasonNodeLeftBehind,
			"the key and the node stay in Headscale until the Tailnet can be used again: "+problem.Message))
	case problem.Exists():
		return waitFor("the key and the node", problem.Message)
	case p.again > 0:
		return nil
	}
	return p.Cluster.SetFinalizer(ctx, object, false)
}

// sweep cleans up after an object that has gone without its finalizer. Only a record
// can show that it was ever here. Without one the children may be ahead of it in a
// restore, and if they are not, their owner reference has them collected.
func (p *pass) sweep(ctx context.Context) error {
	if err := p.Cluster.Live.Get(ctx, p.key(), p.role.object()); !apierrors.IsNotFound(err) {
		return err
	}
	if slices.ContainsFunc(p.Enroller.Records(ctx, p.ref), func(r *noderecord.Record) bool { return !r.AwaitsOwner }) {
		return p.withdraw(ctx, p.Cluster)
	}
	if p.ref.Kind == v1alpha1.KindTailnetIngress {
		p.References.Forget(p.key())
	}
	for i := range v1alpha1.MaxReplicas {
		p.Poller.Forget(p.ref.Nth(i + 1))
	}
	return nil
}

// stopWithoutTailnet scales the agents to zero while their Tailnet is missing,
// since no edit could reach them. Their nodes, state and claims stay.
func (p *pass) stopWithoutTailnet(ctx context.Context) error {
	if p.entry.Tailnet != nil {
		return nil
	}
	var deployments appsv1.DeploymentList
	if err := p.Cluster.List(ctx, &deployments, p.ours()...); err != nil {
		return err
	}
	for _, d := range deployments.Items {
		if d.Spec.Replicas != nil && *d.Spec.Replicas == 0 {
			continue
		}
		err := p.Cluster.Live.Get(ctx, client.ObjectKey{Name: p.role.tailnet()}, &v1alpha1.Tailnet{})
		if !apierrors.IsNotFound(err) {
			return cmp.Or(err, kube.ErrStale)
		}
		patch := kube.IfUnchanged(&d)
		d.Spec.Replicas = new(int32(0))
		if err := p.Cluster.Patch(ctx, &d, patch); err != nil {
			return err
		}
	}
	return p.dismiss(ctx, func(*corev1.Pod) bool { return true })
}
