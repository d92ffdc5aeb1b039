package generator

import (
	"context"
	"errors"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/store"
)

// Reconcilers reconcile the generated ingresses, and the kinds of source that are switched on.
type Reconcilers struct {
	Cluster             *kube.Cluster
	Store               *store.Store
	Ingresses, Services bool
	// GatewayKinds are those of Gateway API that are published.
	GatewayKinds []string

	// failures has, by the name of a generated ingress, the text of the error of its last write.
	mu       sync.Mutex
	failures map[types.NamespacedName]string
}

// Register has the manager run them.
func (r *Reconcilers) Register(mgr manager.Manager) error {
	r.failures = map[types.NamespacedName]string{}
	err := builder.ControllerManagedBy(mgr).Named("generated").WithOptions(kube.Workers(2)).
		WatchesRawSource(&r.Store.ForNodes).
		Complete(reconcile.Func(r.reconcileNode))
	err = errors.Join(err, r.registerKubernetesAPI(mgr))
	if r.Ingresses {
		err = errors.Join(err, r.registerSources(mgr, ingressKind))
	}
	if r.Services {
		err = errors.Join(err, r.registerSources(mgr, serviceKind))
	}
	if len(r.GatewayKinds) > 0 {
		err = errors.Join(err, r.registerSources(mgr, gatewayKind), r.registerStatuses(mgr))
	}
	return err
}

func (r *Reconcilers) registerSources(mgr manager.Manager, k kind) error {
	sourcesOf := func(_ context.Context, generated client.Object) (requests []reconcile.Request) {
		node, _ := r.Store.Node(client.ObjectKeyFromObject(generated))
		for _, source := range node.Sources {
			if source.Kind == k.name {
				name := types.NamespacedName{Namespace: source.Namespace, Name: source.Name}
				requests = append(requests, reconcile.Request{NamespacedName: name})
			}
		}
		return requests
	}
	return builder.ControllerManagedBy(mgr).Named("standard-"+k.name).WithOptions(kube.Workers(2)).
		WatchesRawSource(r.Store.ForSources[k.name]).
		Watches(&v1alpha1.TailnetIngress{}, handler.EnqueueRequestsFromMapFunc(sourcesOf)).
		Complete(&sourceReconciler{Reconcilers: r, kind: k})
}

func (r *Reconcilers) failure(name types.NamespacedName) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.failures[name]
}

// noteFailure has the node's sources tell of an error, or of its end.
func (r *Reconcilers) noteFailure(name types.NamespacedName, sources []plan.Ref, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	was := r.failures[name]
	delete(r.failures, name)
	if err != nil {
		r.failures[name] = err.Error()
	}
	for _, source := range sources {
		if r.failures[name] != was {
			r.Store.WakeSource(source)
		}
	}
}
