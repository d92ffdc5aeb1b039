package agents

import (
	"context"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/noderecord"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/enroll"
	"github.com/tailmoor/tailmoor/controller/internal/source/headscalecache"
	"github.com/tailmoor/tailmoor/controller/internal/source/poller"
	"github.com/tailmoor/tailmoor/controller/internal/store"
)

// An object is looked at again this often, for what no watch tells of.
const (
	resyncReady   = 10 * time.Minute
	resyncUnready = 10 * time.Second
)

// Services are what the reconcilers of both kinds use.
type Services struct {
	Cluster    *kube.Cluster
	Headscale  *headscalecache.Cache
	Store      *store.Store
	Enroller   *enroll.Enroller
	Poller     *poller.Poller
	References *kube.References

	deadlines deadlines
}

// Register has the manager reconcile ingresses and egresses.
func (s *Services) Register(mgr manager.Manager) error {
	ingresses := &reconciler{Services: s, kind: v1alpha1.KindTailnetIngress, newRole: func() role { return &ingress{} }}
	if err := ingresses.register(mgr, &rbacv1.Role{}, &rbacv1.RoleBinding{}); err != nil {
		return err
	}
	egresses := &reconciler{Services: s, kind: v1alpha1.KindTailnetEgress, newRole: func() role { return &egress{} }}
	return egresses.register(mgr, &corev1.Service{})
}

type reconciler struct {
	*Services
	kind    string
	newRole func() role
}

func (r *reconciler) register(mgr manager.Manager, ownChildren ...client.Object) error {
	b := builder.ControllerManagedBy(mgr).For(r.newRole().object()).WithOptions(kube.Workers(8)).
		WatchesRawSource(r.Store.Trigger(r.kind))
	toOwner := handler.EnqueueRequestsFromMapFunc(r.ownerOf)
	commonChildren := []client.Object{
		&appsv1.Deployment{}, &corev1.Pod{}, &corev1.ConfigMap{}, &corev1.ServiceAccount{},
		&networkingv1.NetworkPolicy{}, &policyv1.PodDisruptionBudget{},
	}
	for _, child := range append(ownChildren, commonChildren...) {
		b = b.Watches(child, toOwner)
	}
	if r.kind == v1alpha1.KindTailnetIngress {
		b = b.Watches(&corev1.Secret{}, handler.EnqueueRequestsFromMapFunc(r.usersOfRoot))
	}
	// An agent renews its lease in its state Secret, of which the cache has no data.
	notState := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		return len(e.ObjectOld.(*corev1.Secret).Data)+len(e.ObjectNew.(*corev1.Secret).Data) > 0
	}}
	return b.Watches(&corev1.Secret{}, toOwner, builder.WithPredicates(notState)).Complete(r)
}

// ownerOf leads from a child, or a node record, to its object.
func (r *reconciler) ownerOf(_ context.Context, child client.Object) []reconcile.Request {
	owner, _ := plan.OwnerOf(child)
	if stored, ok := child.(*corev1.ConfigMap); ok && stored.Namespace == r.Cluster.Namespace {
		if record, _ := noderecord.Parse(stored); record != nil {
			owner = record.Owner
		}
	}
	if owner.Kind != r.kind {
		return nil
	}
	return []reconcile.Request{{NamespacedName: types.NamespacedName{Namespace: owner.Namespace, Name: owner.Name}}}
}

// Reconcile implements reconcile.Reconciler.
func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	rc := &reconciliation{
		Services: r.Services,
		role:     r.newRole(),
		ref:      plan.Ref{Kind: r.kind, Namespace: request.Namespace, Name: request.Name},
	}
	object := rc.role.object()
	err := r.Cluster.Get(ctx, request.NamespacedName, object)
	switch {
	case apierrors.IsNotFound(err):
		err = rc.sweep(ctx)
	case err != nil:
	case object.GetDeletionTimestamp() != nil:
		err = rc.finalize(ctx)
	default:
		entry, planned := r.Store.Entry(rc.role.tailnet(), r.kind, object)
		if !planned {
			// An ingress whose spec names no existing Tailnet is planned in that of its node.
			entry, planned = r.Store.Entry(rc.role.claims().tailnet, r.kind, object)
		}
		if planned {
			rc.entry = entry
			err = rc.reconcile(ctx)
		}
	}
	return kube.Finish(rc.again, err)
}
