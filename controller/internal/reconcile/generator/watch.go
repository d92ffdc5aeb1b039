package generator

import (
	"context"
	"errors"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/translator"
)

// The indexes of the caches.
const (
	// bySource finds generated ingresses by Kind/namespace/name.
	bySource = "source"
	// byGeneratedName finds the sources that want a name, and byBackend the Ingresses that lead to a Service.
	byGeneratedName = "generatedName"
	byBackend       = "backend"
)

// Reconcilers reconcile the kinds that are switched on. They ask the API server for no other, and
// suspend the ingresses generated from it.
type Reconcilers struct {
	Cluster             *kube.Cluster
	Ingresses, Services bool
}

// Register has the manager run them.
func (r *Reconcilers) Register(mgr manager.Manager) error {
	if !r.Ingresses || !r.Services {
		managed := predicate.NewPredicateFuncs(func(o client.Object) bool {
			return o.GetLabels()[plan.LabelManagedBy] == plan.ManagedBy
		})
		err := builder.ControllerManagedBy(mgr).Named("standard-off").WithOptions(kube.Workers(1)).
			For(&v1alpha1.TailnetIngress{}, builder.WithPredicates(managed)).
			Complete(reconcile.AsReconciler(r.Cluster.Client, switchedOff{r}))
		if err != nil || !r.Ingresses && !r.Services {
			return err
		}
	}
	// The manager's cache has only the Services of the controller's namespace, and the plan follows each.
	sources, err := cache.New(mgr.GetConfig(), cache.Options{
		HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(), DefaultTransform: trim,
	})
	if err != nil {
		return err
	}
	sourceOf := func(o client.Object) []string {
		if source, isGenerated := translator.SourceOf(o); isGenerated {
			return []string{source.String()}
		}
		return nil
	}
	err = errors.Join(
		mgr.Add(sources),
		mgr.GetFieldIndexer().IndexField(context.Background(), &v1alpha1.TailnetIngress{}, bySource, sourceOf),
	)
	if r.Ingresses {
		err = errors.Join(err, (&reconciler{cluster: r.Cluster, sources: sources, kind: ingressKind}).register(mgr))
	}
	if r.Services {
		err = errors.Join(err, (&reconciler{cluster: r.Cluster, sources: sources, kind: serviceKind}).register(mgr))
	}
	return err
}

// switchedOff suspends the generated ingresses of a kind that is not reconciled, since their sources
// may be narrowed unseen.
type switchedOff struct{ *Reconcilers }

// Reconcile implements reconcile.ObjectReconciler.
func (r switchedOff) Reconcile(ctx context.Context, generated *v1alpha1.TailnetIngress) (reconcile.Result, error) {
	source, isGenerated := translator.SourceOf(generated)
	followed := map[string]bool{translator.KindIngress: r.Ingresses, translator.KindService: r.Services}
	if !isGenerated || followed[source.Kind] {
		return reconcile.Result{}, nil
	}
	why := "the controller runs with the kind " + source.Kind + " switched off"
	return kube.Finish(0, suspend(ctx, r.Cluster, generated, why))
}

// trim keeps little of the Services of a whole cluster.
func trim(item any) (any, error) {
	if service, ok := item.(*corev1.Service); ok && !translator.Concerns(service) {
		maps.DeleteFunc(service.Annotations, func(key, _ string) bool { return !translator.ReadOnBackend(key) })
		service.ObjectMeta = metav1.ObjectMeta{
			Namespace:       service.Namespace,
			Name:            service.Name,
			UID:             service.UID,
			ResourceVersion: service.ResourceVersion,
			Annotations:     service.Annotations,
		}
		service.Spec = corev1.ServiceSpec{Ports: service.Spec.Ports, ClusterIP: service.Spec.ClusterIP}
	}
	if object, ok := item.(client.Object); ok {
		object.SetManagedFields(nil)
		delete(object.GetAnnotations(), corev1.LastAppliedConfigAnnotation)
	}
	return item, nil
}

func (r *reconciler) register(mgr manager.Manager) error {
	all := handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, _ client.Object) []reconcile.Request {
		return r.find(ctx)
	})
	b := builder.ControllerManagedBy(mgr).Named("standard-"+r.kind.name).WithOptions(kube.Workers(2)).
		WatchesRawSource(source.Kind(r.sources, r.kind.object(), &handler.EnqueueRequestForObject{})).
		Watches(&v1alpha1.Tailnet{}, all, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Watches(&v1alpha1.TailnetIngress{}, handler.EnqueueRequestsFromMapFunc(r.concernedWith))
	err := r.sources.IndexField(context.Background(), r.kind.object(), byGeneratedName, func(o client.Object) []string {
		return []string{translator.GeneratedName(o)}
	})
	if r.kind.name == translator.KindIngress {
		usersOf := func(ctx context.Context, service client.Object) []reconcile.Request {
			return r.find(ctx, client.InNamespace(service.GetNamespace()),
				client.MatchingFields{byBackend: service.GetName()})
		}
		users := handler.EnqueueRequestsFromMapFunc(usersOf)
		b = b.WatchesRawSource(source.Kind[client.Object](r.sources, &networkingv1.IngressClass{}, all)).
			WatchesRawSource(source.Kind[client.Object](r.sources, &corev1.Service{}, users))
		backendsOf := func(o client.Object) []string { return translator.BackendServices(o.(*networkingv1.Ingress)) }
		err = errors.Join(err, r.sources.IndexField(context.Background(), r.kind.object(), byBackend, backendsOf))
	}
	return errors.Join(err, b.Complete(r))
}

// concernedWith leads from a TailnetIngress to its source, and to those that wait for its name.
func (r *reconciler) concernedWith(ctx context.Context, ingress client.Object) []reconcile.Request {
	requests := r.find(ctx, client.InNamespace(ingress.GetNamespace()),
		client.MatchingFields{byGeneratedName: ingress.GetName()})
	if source, isGenerated := translator.SourceOf(ingress); isGenerated && source.Kind == r.kind.name {
		requests = append(requests,
			reconcile.Request{NamespacedName: client.ObjectKey{Namespace: source.Namespace, Name: source.Name}})
	}
	return requests
}

func (r *reconciler) find(ctx context.Context, options ...client.ListOption) []reconcile.Request {
	// A list fails only while the cache is not in sync, and each source's own event is then still to come.
	found, _ := kube.Items(ctx, r.sources, r.kind.list(), append(slices.Clip(options), client.UnsafeDisableDeepCopy)...)
	requests := make([]reconcile.Request, len(found))
	for i, object := range found {
		requests[i].NamespacedName = client.ObjectKeyFromObject(object)
	}
	return requests
}
