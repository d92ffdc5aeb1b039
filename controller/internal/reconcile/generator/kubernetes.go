package generator

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/yaml"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
)

// The chart cannot hold the ingress of the Kubernetes API, because a first install has no CRD for it yet. So it
// puts the spec in a ConfigMap.
const (
	keyAPISpec = "spec"
	// labelFromChart marks that ingress. An owner reference would have an uninstall delete it, with no controller
	// left to remove its node.
	labelFromChart = v1alpha1.Group + "/from-chart"
)

func (r *Reconcilers) registerKubernetesAPI(mgr manager.Manager) error {
	ingress := client.ObjectKey{Namespace: r.Cluster.Namespace, Name: plan.KubernetesAPIIngress}
	named := func(name string) handler.EventHandler {
		return handler.EnqueueRequestsFromMapFunc(func(_ context.Context, o client.Object) []reconcile.Request {
			if o.GetNamespace() != ingress.Namespace || o.GetName() != name {
				return nil
			}
			return []reconcile.Request{{NamespacedName: ingress}}
		})
	}
	edited := builder.WithPredicates(predicate.GenerationChangedPredicate{})
	return builder.ControllerManagedBy(mgr).Named("kubernetes-api").WithOptions(kube.Workers(1)).
		Watches(&corev1.ConfigMap{}, named(plan.KubernetesAPIConfigMap)).
		Watches(&v1alpha1.TailnetIngress{}, named(ingress.Name), edited).
		Complete(reconcile.Func(r.reconcileKubernetesAPI))
}

// reconcileKubernetesAPI makes the ingress of the Kubernetes API what the chart says.
func (r *Reconcilers) reconcileKubernetesAPI(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	values := &corev1.ConfigMap{}
	key := client.ObjectKey{Namespace: request.Namespace, Name: plan.KubernetesAPIConfigMap}
	live := &v1alpha1.TailnetIngress{}
	err := errors.Join(
		client.IgnoreNotFound(r.Cluster.Get(ctx, key, values)),
		client.IgnoreNotFound(r.Cluster.Get(ctx, request.NamespacedName, live)))
	switch spec := values.Data[keyAPISpec]; {
	case err != nil, live.DeletionTimestamp != nil:
	case spec != "":
		err = r.publishKubernetesAPI(ctx, live, spec)
		if err != nil && !kube.Raced(err) {
			r.Cluster.Event(ctx, values, corev1.EventTypeWarning,
				condition.Becausef(v1alpha1.ReasonInvalidSpec, "%v", err))
		}
	case live.Labels[labelFromChart] != "":
		err = r.Cluster.Remove(ctx, live)
	}
	return kube.Finish(0, err)
}

func (r *Reconcilers) publishKubernetesAPI(ctx context.Context, live *v1alpha1.TailnetIngress, spec string) error {
	wanted := &v1alpha1.TailnetIngress{ObjectMeta: metav1.ObjectMeta{
		Namespace: r.Cluster.Namespace, Name: plan.KubernetesAPIIngress,
		Labels: map[string]string{labelFromChart: "true"},
	}}
	malformed := yaml.UnmarshalStrict([]byte(spec), &wanted.Spec)
	if malformed != nil {
		malformed = fmt.Errorf("the chart's kubernetesAPI.spec is malformed, so nobody gets in: %w", malformed)
		// The last spec may admit more than the chart still does.
		wanted.Spec = *live.Spec.DeepCopy()
		wanted.Spec.Suspend = true
	}
	switch {
	case live.UID == "" && malformed != nil:
		return malformed
	case live.UID == "":
		return create(ctx, r.Cluster, wanted)
	case live.Labels[labelFromChart] == "":
		return &kube.NotOwnedError{Kind: v1alpha1.KindTailnetIngress, Namespace: live.Namespace, Name: live.Name}
	}
	return errors.Join(malformed, update(ctx, r.Cluster, live, wanted))
}
