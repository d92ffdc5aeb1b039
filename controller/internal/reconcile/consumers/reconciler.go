package consumers

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
)

// retryBlocked is for what no watch tells of, such as the end of someone else's Role.
const retryBlocked = 10 * time.Second

// Reconciler keeps a Role and a RoleBinding in each consumer namespace.
type Reconciler struct {
	Cluster *kube.Cluster
}

// Register has the manager run the reconciler.
func (r *Reconciler) Register(mgr manager.Manager) error {
	return builder.ControllerManagedBy(mgr).Named("egressconsumers").WithOptions(kube.Workers(2)).
		For(&v1alpha1.TailnetEgress{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Watches(&corev1.ServiceAccount{}, r.toOwner(v1alpha1.KindTailnetEgress)).
		Watches(&rbacv1.Role{}, r.toOwner(plan.KindEgressConsumer)).
		Watches(&rbacv1.RoleBinding{}, r.toOwner(plan.KindEgressConsumer)).
		Watches(&corev1.Namespace{}, handler.EnqueueRequestsFromMapFunc(r.egressesOf)).
		Complete(r)
}

func (r *Reconciler) toOwner(kind string) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(_ context.Context, child client.Object) []reconcile.Request {
		owner, ours := plan.OwnerOf(child)
		if !ours || owner.Kind != kind {
			return nil
		}
		return []reconcile.Request{{NamespacedName: client.ObjectKey{Namespace: r.Cluster.Namespace, Name: owner.Name}}}
	})
}

func (r *Reconciler) egressesOf(ctx context.Context, namespace client.Object) (requests []reconcile.Request) {
	var egresses v1alpha1.TailnetEgressList
	// The cache fails only while the controller stops.
	_ = r.Cluster.List(ctx, &egresses, client.InNamespace(r.Cluster.Namespace), client.UnsafeDisableDeepCopy)
	for _, egress := range egresses.Items {
		if slices.Contains(egress.Spec.ConsumerNamespaces, namespace.GetName()) {
			requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(&egress)})
		}
	}
	return requests
}

// Reconcile implements reconcile.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	if request.Namespace != r.Cluster.Namespace {
		return reconcile.Result{}, nil
	}
	ref := plan.Ref{Kind: v1alpha1.KindTailnetEgress, Namespace: request.Namespace, Name: request.Name}
	egress := &v1alpha1.TailnetEgress{}
	if err := r.Cluster.Get(ctx, request.NamespacedName, egress); client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, err
	}
	accounts, err := r.accounts(ctx, ref)
	if err != nil {
		return reconcile.Result{}, err
	}
	var namespaces []string
	if egress.DeletionTimestamp == nil && len(accounts) > 0 {
		namespaces = plan.ConsumerNamespaces(egress.Spec)
	}
	err = r.revoke(ctx, ref, namespaces)
	var blocked error
	for _, namespace := range namespaces {
		if failed := r.grant(ctx, ref, accounts, namespace); kube.Raced(failed) {
			err = errors.Join(err, failed)
		} else {
			blocked = errors.Join(blocked, failed)
		}
	}
	if blocked == nil {
		return kube.Finish(0, err)
	}
	r.Cluster.Event(ctx, egress, corev1.EventTypeWarning, condition.Becausef(v1alpha1.ReasonWorkloadBlocked,
		"the agents refuse a consumer namespace whose Pods they may not watch: %v", blocked))
	return kube.Finish(retryBlocked, err)
}

// accounts returns the ServiceAccounts that the egress has. Going by those, and not
// by their names, gives no right to someone else's account.
func (r *Reconciler) accounts(ctx context.Context, egress plan.Ref) ([]string, error) {
	accounts, err := kube.Items(ctx, r.Cluster, &corev1.ServiceAccountList{},
		client.InNamespace(egress.Namespace), client.MatchingLabels(egress.Labels()))
	var names []string
	for _, account := range accounts {
		names = append(names, account.GetName())
	}
	return names, err
}

// grant skips a namespace that is missing or being deleted.
func (r *Reconciler) grant(ctx context.Context, egress plan.Ref, accounts []string, name string) error {
	var namespace corev1.Namespace
	err := r.Cluster.Get(ctx, client.ObjectKey{Name: name}, &namespace)
	if err != nil || namespace.DeletionTimestamp != nil {
		return client.IgnoreNotFound(err)
	}
	role, binding := plan.ConsumerAccess(egress, accounts, name)
	if _, err := kube.Apply(ctx, r.Cluster, role); err != nil {
		return err
	}
	_, err = kube.Apply(ctx, r.Cluster, binding)
	return err
}

// revoke removes the egress's rights in all namespaces but those to keep.
func (r *Reconciler) revoke(ctx context.Context, egress plan.Ref, keep []string) error {
	ours := client.MatchingLabels(plan.Ref{Kind: plan.KindEgressConsumer, Name: egress.Name}.Labels())
	var errs []error
	for _, list := range []client.ObjectList{&rbacv1.RoleBindingList{}, &rbacv1.RoleList{}} {
		objects, err := kube.Items(ctx, r.Cluster, list, ours)
		errs = append(errs, err)
		for _, object := range objects {
			if !slices.Contains(keep, object.GetNamespace()) {
				errs = append(errs, r.Cluster.Remove(ctx, object))
			}
		}
	}
	return errors.Join(errs...)
}
