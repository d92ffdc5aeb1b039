package planner

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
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
	"github.com/tailmoor/tailmoor/controller/internal/manifest"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/translator"
	"github.com/tailmoor/tailmoor/controller/internal/translator/gatewayapi"
)

// everything is the one request of the translation, which spans all Tailnets and namespaces.
var everything = reconcile.Request{NamespacedName: types.NamespacedName{Name: "all"}}

// translate turns all Ingresses, Services and Gateways into routes by node, and has the Tailnets planned whose
// routes have changed.
func (p *Planner) translate(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	started := time.Now()
	sources, err := p.Objects.ReadSources(ctx, p.Ingresses, p.GatewayKinds)
	if err != nil {
		return reconcile.Result{}, err
	}
	result, err := p.translateWithFiles(ctx, sources)
	if err != nil {
		return reconcile.Result{}, err
	}
	for _, tailnet := range p.Store.PublishTranslation(result) {
		p.routed.Fire("", tailnet)
	}
	pause(ctx, plan.Throttle(len(result.Sources)+len(result.Statuses), time.Since(started)))
	return reconcile.Result{}, nil
}

// translateWithFiles starts over for as long as a translation has looked for a file that was not read.
func (p *Planner) translateWithFiles(ctx context.Context, sources []manifest.Object) (translator.Result, error) {
	options := translator.Options{
		ClusterDomain: p.Objects.Settings.ClusterDomain,
		WholeCluster:  true,
		Off: map[string]bool{
			plan.KindIngress: !p.Ingresses,
			plan.KindService: !p.LoadBalancers,
			plan.KindGateway: len(p.GatewayKinds) == 0,
		},
	}
	read := map[plan.Ref]bool{}
	maps.Copy(read, p.files)
	for {
		var wanted []kube.Reference
		for ref := range read {
			isSecret := ref.Kind == gatewayapi.KindSecret
			wanted = append(wanted, kube.Reference{Secret: isSecret, Namespace: ref.Namespace, Name: ref.Name})
		}
		files, err := p.Files.Read(ctx, everything.NamespacedName, wanted)
		if err != nil {
			return translator.Result{}, err
		}
		objects := slices.Clip(sources)
		for _, file := range files {
			objects = append(objects, file)
		}
		result := translator.Translate(objects, options)
		p.files = result.Files
		maps.Copy(read, result.Files)
		if len(read) == len(wanted) {
			return result, nil
		}
	}
}

func (p *Planner) registerTranslation(mgr manager.Manager) error {
	changed := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request {
		return []reconcile.Request{everything}
	})
	// The first translation is needed even in an empty cluster, since no plan is made without one.
	p.Files.Changed.Fire("", everything.Name)
	ingressChanged := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		return translator.Notices(e.ObjectOld.(*v1alpha1.TailnetIngress), e.ObjectNew.(*v1alpha1.TailnetIngress))
	}}
	b := builder.ControllerManagedBy(mgr).Named("translate").WithOptions(kube.Workers(1)).
		WatchesRawSource(p.Files.Changed).
		Watches(&v1alpha1.Tailnet{}, changed, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Watches(&v1alpha1.TailnetIngress{}, changed, builder.WithPredicates(ingressChanged)).
		Watches(&corev1.Service{}, changed, builder.WithPredicates(serviceChanged))
	if p.Ingresses {
		b = b.Watches(&networkingv1.Ingress{}, changed).Watches(&networkingv1.IngressClass{}, changed)
	}
	edited := predicate.Or[client.Object](
		predicate.GenerationChangedPredicate{}, predicate.AnnotationChangedPredicate{})
	for _, kind := range p.GatewayKinds {
		b = b.Watches(gatewayapi.Kinds[kind].Object(), changed, builder.WithPredicates(edited))
	}
	if len(p.GatewayKinds) > 0 {
		b = b.Watches(&corev1.Namespace{}, changed, builder.WithPredicates(predicate.LabelChangedPredicate{}))
	}
	return b.Complete(reconcile.Func(p.translate))
}

// serviceChanged passes over a change in what the cache does not keep of a Service.
var serviceChanged = predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
	after := *e.ObjectNew.(*corev1.Service)
	after.ResourceVersion = e.ObjectOld.GetResourceVersion()
	return !reflect.DeepEqual(e.ObjectOld, &after)
}}
