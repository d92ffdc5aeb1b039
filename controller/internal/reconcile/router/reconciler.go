package router

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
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
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/router/routerstate"
	"github.com/tailmoor/tailmoor/controller/internal/source/headscalecache"
	"github.com/tailmoor/tailmoor/controller/internal/source/objects"
	"github.com/tailmoor/tailmoor/controller/internal/source/poller"
	"github.com/tailmoor/tailmoor/controller/internal/store"
)

// A router is looked at again this often, for what no watch tells of: its
// StatefulSet, its PodDisruptionBudget, and the objects of others.
const (
	resyncReady   = time.Minute
	resyncUnready = 5 * time.Second
)

// Reconciler reconciles TailnetGateways.
type Reconciler struct {
	Cluster   *kube.Cluster
	Headscale *headscalecache.Cache
	Store     *store.Store
	Poller    *poller.Poller
	// Objects is the planner's reader.
	Objects *objects.Reader

	mu       sync.Mutex
	memories map[string]*memory
}

// memory saves reads between the reconciliations of one router. Losing it is harmless.
type memory struct {
	uid types.UID
	// dnsVersion is that of the DNS data as this process last wrote it from its own plan.
	dnsVersion string
	replicas   map[int32]*replicaMemory
}

// replicaMemory is the memory of one replica.
type replicaMemory struct {
	// keySpent means that Headscale has shown the minted key as used.
	keySpent bool
	// reported is what the agent last said of its node and routes, first heard at reportedSince.
	reported      string
	reportedSince time.Time
}

// Register has the manager run the Reconciler.
func (r *Reconciler) Register(mgr manager.Manager) error {
	edited := predicate.Or[client.Object](predicate.GenerationChangedPredicate{},
		predicate.AnnotationChangedPredicate{})
	b := builder.ControllerManagedBy(mgr).For(&v1alpha1.TailnetGateway{}, builder.WithPredicates(edited)).
		WithOptions(kube.Workers(4)).
		WatchesRawSource(r.Store.Trigger(v1alpha1.KindTailnetGateway))
	toOwner := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, child client.Object) []reconcile.Request {
		if owner, ours := plan.OwnerOf(child); ours && owner.Kind == v1alpha1.KindTailnetGateway {
			return []reconcile.Request{{NamespacedName: types.NamespacedName{Name: owner.Name}}}
		}
		return nil
	})
	children := []client.Object{
		&corev1.Pod{}, &corev1.ConfigMap{}, &corev1.Service{}, &corev1.ServiceAccount{},
		&rbacv1.Role{}, &rbacv1.RoleBinding{},
	}
	for _, child := range children {
		b = b.Watches(child, toOwner)
	}
	b = b.Watches(&networkingv1.NetworkPolicy{}, toOwner)
	// The agent keeps renewing its lease in its state Secret.
	cameOrWent := predicate.Funcs{UpdateFunc: func(event.UpdateEvent) bool { return false }}
	return b.Watches(&corev1.Secret{}, toOwner, builder.WithPredicates(cameOrWent)).Complete(r)
}

// Reconcile implements reconcile.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	router := &v1alpha1.TailnetGateway{}
	err := r.Cluster.Live.Get(ctx, request.NamespacedName, router)
	if apierrors.IsNotFound(err) {
		r.forget(request.Name)
		return reconcile.Result{}, nil
	} else if err != nil {
		return reconcile.Result{}, err
	}
	c := &reconciliation{Reconciler: r, router: routerstate.New(router), memory: r.memoryOf(router)}
	if router.DeletionTimestamp != nil {
		err = c.finalize(ctx)
	} else {
		err = c.reconcile(ctx)
	}
	return kube.Finish(c.again, err)
}

func (r *Reconciler) memoryOf(router *v1alpha1.TailnetGateway) *memory {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.memories == nil {
		r.memories = map[string]*memory{}
	}
	if m := r.memories[router.Name]; m == nil || m.uid != router.UID {
		r.memories[router.Name] = &memory{uid: router.UID, replicas: map[int32]*replicaMemory{}}
	}
	return r.memories[router.Name]
}

func (r *Reconciler) forget(name string) {
	ref := plan.Ref{Kind: v1alpha1.KindTailnetGateway, Name: name}
	r.mu.Lock()
	defer r.mu.Unlock()
	if m := r.memories[name]; m != nil {
		for number := range m.replicas {
			r.Poller.Forget(ref.Nth(int(number)))
		}
	}
	delete(r.memories, name)
}
