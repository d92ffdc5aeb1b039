package generator

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/manifest"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
	"github.com/tailmoor/tailmoor/controller/internal/translator"
)

// reconciler is that of one kind.
type reconciler struct {
	cluster *kube.Cluster
	// sources has the Ingresses, IngressClasses and Services.
	sources cache.Cache
	kind    kind
	history eventHistory
}

// Reconcile implements reconcile.Reconciler.
func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	ref := plan.Ref{Kind: r.kind.name, Namespace: request.Namespace, Name: request.Name}
	var existing v1alpha1.TailnetIngressList
	if err := r.cluster.List(ctx, &existing, client.MatchingFields{bySource: ref.String()}); err != nil {
		return reconcile.Result{}, err
	}
	source := r.kind.object()
	if err := r.sources.Get(ctx, request.NamespacedName, source); apierrors.IsNotFound(err) {
		r.history.forget(request.NamespacedName)
		return kube.Finish(0, r.withoutSource(ctx, ref, existing.Items))
	} else if err != nil {
		return reconcile.Result{}, err
	}
	objects, err := r.dependencies(ctx, source, existing.Items)
	if err != nil {
		return reconcile.Result{}, err
	}
	t := translator.TranslateOne(source, objects)
	var generated *v1alpha1.TailnetIngress
	if t.Released {
		err = r.remove(ctx, ref, source.GetResourceVersion(), existing.Items)
	} else {
		generated, err = r.write(ctx, t.Generated, existing.Items)
	}
	if kube.Raced(err) {
		return kube.Finish(0, err)
	} else if err != nil {
		t.Problems = append(t.Problems, condition.Because(v1alpha1.ReasonWriteFailed, err.Error()))
	}
	again := r.emitEvents(ctx, source, t, generated)
	return kube.Finish(again, errors.Join(err, r.writeStatus(ctx, source, t.Claimed, generated, existing.Items)))
}

// withoutSource deletes the generated ingresses whose source was deleted, which still name it as their
// owner. One that was restored from a backup has no owner, and waits for its source.
func (r *reconciler) withoutSource(ctx context.Context, source plan.Ref, existing []v1alpha1.TailnetIngress) error {
	var owned []v1alpha1.TailnetIngress
	var err error
	for _, generated := range existing {
		owner := metav1.GetControllerOf(&generated)
		if owner != nil && owner.Kind == source.Kind && owner.Name == source.Name {
			owned = append(owned, generated)
		} else {
			err = errors.Join(err, suspend(ctx, r.cluster, &generated, "there is no "+source.Kind+" "+source.Name))
		}
	}
	return errors.Join(err, r.remove(ctx, source, "", owned))
}

// remove deletes generated ingresses, once a live read has shown that their source is still at that version, or gone.
func (r *reconciler) remove(
	ctx context.Context, source plan.Ref, version string, existing []v1alpha1.TailnetIngress,
) error {
	if len(existing) == 0 {
		return nil
	}
	// The controller may list sources, but not get them.
	found, err := kube.Items(ctx, r.cluster.Live, r.kind.list(),
		client.InNamespace(source.Namespace), client.MatchingFields{metav1.ObjectNameField: source.Name})
	if err != nil {
		return err
	}
	if len(found) > 0 && found[0].GetResourceVersion() != version {
		return kube.ErrStale
	}
	for _, generated := range existing {
		err = errors.Join(err, r.cluster.Remove(ctx, &generated))
	}
	return err
}

// dependencies returns the objects that a source's translation can depend on.
func (r *reconciler) dependencies(
	ctx context.Context, source client.Object, existing []v1alpha1.TailnetIngress,
) ([]manifest.Object, error) {
	found, err := kube.Items(ctx, r.cluster, &v1alpha1.TailnetList{}, client.UnsafeDisableDeepCopy)
	get := func(from client.Reader, name string, into client.Object) {
		key := client.ObjectKey{Namespace: source.GetNamespace(), Name: name}
		if failure := from.Get(ctx, key, into); failure == nil {
			found = append(found, into)
		} else {
			err = errors.Join(err, client.IgnoreNotFound(failure))
		}
	}
	get(r.cluster, translator.GeneratedName(source), &v1alpha1.TailnetIngress{})
	if ingress, ok := source.(*networkingv1.Ingress); ok {
		classes, failure := kube.Items(ctx, r.sources, &networkingv1.IngressClassList{}, client.UnsafeDisableDeepCopy)
		found = append(found, classes...)
		err = errors.Join(err, failure)
		for _, name := range translator.BackendServices(ingress) {
			get(r.sources, name, &corev1.Service{})
		}
	}
	var objects []manifest.Object
	for _, object := range found {
		objects = append(objects, object)
	}
	for i := range existing {
		objects = append(objects, &existing[i])
	}
	return objects, err
}

// write makes the generated ingress what is wanted, if one is, and returns it. It returns nil while
// its predecessor is going.
func (r *reconciler) write(
	ctx context.Context, wanted *v1alpha1.TailnetIngress, existing []v1alpha1.TailnetIngress,
) (*v1alpha1.TailnetIngress, error) {
	if wanted == nil {
		return nil, nil
	}
	var live *v1alpha1.TailnetIngress
	var surplus error
	for _, generated := range existing {
		if generated.Name == wanted.Name {
			live = &generated
		} else {
			surplus = errors.Join(surplus, suspend(ctx, r.cluster, &generated, "its source is served by "+wanted.Name))
		}
	}
	switch {
	case live == nil:
		generated := wanted.DeepCopy()
		if err := strictWriter(r.cluster).Create(ctx, generated); err != nil {
			return nil, errors.Join(surplus, fmt.Errorf("creating the TailnetIngress %s: %w", wanted.Name, err))
		}
		return generated, surplus
	case live.DeletionTimestamp != nil:
		return nil, surplus
	}
	generated, err := update(ctx, r.cluster, live, wanted)
	return generated, errors.Join(surplus, err)
}
