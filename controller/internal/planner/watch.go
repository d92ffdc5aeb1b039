package planner

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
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
	"github.com/tailmoor/tailmoor/controller/internal/source/headscalecopy"
	"github.com/tailmoor/tailmoor/controller/internal/texts"
)

// coalesce is how long a change waits for others to join it in one run.
const coalesce = 50 * time.Millisecond

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// notJustConditions passes over the most frequent update. Conditions are for people, and no plan reads them.
var notJustConditions = predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
	before, isIngress := e.ObjectOld.(*v1alpha1.TailnetIngress)
	if !isIngress {
		return true
	}
	after := *e.ObjectNew.(*v1alpha1.TailnetIngress)
	after.ResourceVersion = before.ResourceVersion
	after.Status.Conditions = before.Status.Conditions
	after.Status.ObservedGeneration = before.Status.ObservedGeneration
	return !reflect.DeepEqual(before, &after)
}}

// notOurCopy passes over the updates of a ConfigMap that follows each reading, and that no plan reads.
var notOurCopy = predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
	return e.ObjectNew.GetLabels()[plan.LabelRole] != headscalecopy.Role
}}

// Register has the manager run the Planner.
func (p *Planner) Register(mgr manager.Manager) error {
	changed := handler.Funcs{
		CreateFunc: func(ctx context.Context, e event.CreateEvent, q queue) { p.enqueue(ctx, q, e.Object) },
		DeleteFunc: func(ctx context.Context, e event.DeleteEvent, q queue) { p.enqueue(ctx, q, e.Object) },
		UpdateFunc: func(ctx context.Context, e event.UpdateEvent, q queue) {
			p.enqueue(ctx, q, e.ObjectOld)
			p.enqueue(ctx, q, e.ObjectNew)
		},
	}
	inOwnNamespace := predicate.NewPredicateFuncs(func(o client.Object) bool {
		return o.GetNamespace() == p.Objects.Settings.Namespace
	})
	stateChanged := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		before := plan.DeploymentOf(e.ObjectOld.(*appsv1.Deployment))
		after := plan.DeploymentOf(e.ObjectNew.(*appsv1.Deployment))
		return before != after
	}}
	err := mgr.GetFieldIndexer().IndexField(context.Background(), &v1alpha1.TailnetIngress{}, byBackend, backendsOf)
	if err != nil {
		return err
	}
	b := builder.ControllerManagedBy(mgr).Named("plan").WithOptions(kube.Workers(8)).
		WatchesRawSource(&p.Objects.Headscale.Changed).
		Watches(&v1alpha1.Tailnet{}, changed, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Watches(&corev1.ConfigMap{}, changed, builder.WithPredicates(inOwnNamespace, notOurCopy)).
		WatchesRawSource(&p.routed).
		Watches(&corev1.Service{}, changed, builder.WithPredicates(serviceChanged)).
		Watches(&appsv1.Deployment{}, changed, builder.WithPredicates(stateChanged))
	for _, kind := range p.Objects.Kinds {
		object, err := mgr.GetScheme().New(v1alpha1.GroupVersion.WithKind(kind))
		if err != nil {
			return err
		}
		b = b.Watches(object.(client.Object), changed, builder.WithPredicates(notJustConditions))
	}
	return errors.Join(b.Complete(p), p.registerTranslation(mgr))
}

// byBackend is the index that finds the ingresses whose spec leads to a Service.
const byBackend = "backend"

func backendsOf(ingress client.Object) []string {
	return texts.Of(plan.BackendServices(ingress.(*v1alpha1.TailnetIngress)))
}

func (p *Planner) isBackend(ctx context.Context, service *corev1.Service) bool {
	var users v1alpha1.TailnetIngressList
	err := p.Objects.Client.List(ctx, &users,
		client.MatchingFields{byBackend: client.ObjectKeyFromObject(service).String()}, client.UnsafeDisableDeepCopy)
	return err != nil || len(users.Items) > 0
}

// enqueue asks for a run of each plan that the object may be an input to.
func (p *Planner) enqueue(ctx context.Context, q queue, object client.Object) {
	add := func(tailnet string) {
		q.AddAfter(reconcile.Request{NamespacedName: types.NamespacedName{Name: tailnet}}, coalesce)
	}
	switch o := object.(type) {
	case *v1alpha1.TailnetIngress:
		add(o.Spec.TailnetRef.Name)
		add(cmp.Or(o.Status.Tailnet, o.Spec.TailnetRef.Name))
		return
	case *v1alpha1.TailnetEgress:
		add(o.Spec.TailnetRef.Name)
		return
	case *v1alpha1.TailnetGrant:
		add(o.Spec.TailnetRef.Name)
		return
	case *v1alpha1.TailnetSite:
		add(o.Spec.TailnetRef.Name)
		return
	case *v1alpha1.TailnetGateway:
		add(cmp.Or(o.Status.Tailnet, o.Spec.TailnetRef.Name))
		return
	case *corev1.Service:
		if o.Namespace != p.Objects.Settings.Namespace && !p.isBackend(ctx, o) {
			return
		}
	case *v1alpha1.Tailnet:
		add(o.Name)
	}
	// A list fails only while the cache is not in sync, and every Tailnet's own
	// event is then still to come.
	var tailnets v1alpha1.TailnetList
	_ = p.Objects.Client.List(ctx, &tailnets, client.UnsafeDisableDeepCopy)
	for _, tailnet := range tailnets.Items {
		add(tailnet.Name)
	}
}
