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
	"github.com/tailmoor/tailmoor/controller/internal/translator"
	"github.com/tailmoor/tailmoor/controller/manifest"
	"github.com/tailmoor/tailmoor/controller/plan"
)

// reconciler is that of one kind.
type reconciler struct {
	cluster *kube.Cluster
	// sources has the Ingresses, IngressClasses and Services.
	sources cache.Cache
	kind    kind
	told    told
}

// Reconcile implements reconcile.Reconciler.
func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	ref := plan.Ref{Kind: r.kind.name, Namespace: request.Namespace, Name: request.Name}
	var twins v1alpha1.TailnetIngressList
	if err := r.cluster.List(ctx, &twins, client.MatchingFields{bySource: ref.String()}); err != nil {
		return reconcile.Result{}, err
	}
	source := r.kind.object()
	if err := r.sources.Get(ctx, request.NamespacedName, source); apierrors.IsNotFound(err) {
		r.told.forget(request.NamespacedName)
		return kube.Finish(0, r.withoutSource(ctx, ref, twins.Items))
	} else if err != nil {
		return reconcile.Result{}, err
	}
	objects, err := r.surroundings(ctx, source, twins.Items)
	if err != nil {
		return reconcile.Result{}, err
	}
	t := translator.TranslateOne(source, objects)
	var twin *v1alpha1.TailnetIngress
	if t.Released {
		err = r.remove(ctx, ref, source.GetResourceVersion(), twins.Items)
	} else {
		twin, err = r.write(ctx, t.Generated, twins.Items)
	}
	if kube.Raced(err) {
		return kube.Finish(0, err)
	} else if err != nil {
		t.Problems = append(t.Problems, kube.Because(v1alpha1.ReasonWriteFailed, err.Error()))
	}
	again := r.tell(ctx, source, t, twin)
	return kube.Finish(again, errors.Join(err, r.writeStatus(ctx, source, t.Claimed, twin, twins.Items)))
}

// withoutSource deletes the twins whose source was deleted, which still name it as their owner. A twin that was
// restored from a backup has no owner, and waits for its source.
func (r *reconciler) withoutSource(ctx context.Context, source plan.Ref, twins []v1alpha1.TailnetIngress) error {
	var owned []v1alpha1.TailnetIngress
	var err error
	for _, twin := range twins {
		if owner := metav1.GetControllerOf(&twin); owner != nil && owner.Kind == source.Kind && owner.Name == source.Name {
			owned = append(owned, twin)
		} else {
			err = errors.Join(err, suspend(ctx, r.cluster, &twin, "there is no "+source.Kind+" "+source.Name))
		}
	}
	return errors.Join(err, r.remove(ctx, source, "", owned))
}

// remove deletes twins, once a live read has shown that their source is still at that version, or gone.
func (r *reconciler) remove(
	ctx context.Context, source plan.Ref, version string, twins []v1alpha1.TailnetIngress,
) error {
	if len(twins) == 0 {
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
	for _, twin := range twins {
		err = errors.Join(err, r.cluster.Remove(ctx, &twin))
	}
	return err
}

// surroundings returns the objects that a source's translation can depend on.
func (r *reconciler) surroundings(ctx context.Context, source client.Object, twins []v1alpha1.TailnetIngress) ([]manifest.Object, error) {
	found, err := kube.Items(ctx, r.cluster, &v1alpha1.TailnetList{}, client.UnsafeDisableDeepCopy)
	get := func(from client.Reader, name string, into client.Object) {
		if failure := from.Get(ctx, client.ObjectKey{Namespace: source.GetNamespace(), Name: name}, into); failure == nil {
			found = append(found, into)
		} else {
			err = errors.Join(err, client.IgnoreNotFound(failure))
		}
	}
	get(r.cluster, translator.GeneratedName(source), &v1alpha1.TailnetIngress{})
	if ingress, ok := source.(*networkingv1.Ingress); ok {
		classes, failure := kube.Items(ctx, r.sources, &networkingv1.IngressClassList{}, client.UnsafeDisableDeepCopy)
		found, err = append(found, classes...), errors.Join(err, failure)
		for _, name := range translator.BackendServices(ingress) {
			get(r.sources, name, &corev1.Service{})
		}
	}
	var objects []manifest.Object
	for _, object := range found {
		objects = append(objects, object)
	}
	for i := range twins {
		objects = append(objects, &twins[i])
	}
	return objects, err
}

// write makes the twin what is wanted, if one is, and returns it. It returns nil while its predecessor is going.
func (r *reconciler) write(
	ctx context.Context, wanted *v1alpha1.TailnetIngress, twins []v1alpha1.TailnetIngress,
) (*v1alpha1.TailnetIngress, error) {
	if wanted == nil {
		return nil, nil
	}
	var live *v1alpha1.TailnetIngress
	var surplus error
	for _, twin := range twins {
		if twin.Name == wanted.Name {
			live = &twin
		} else {
			surplus = errors.Join(surplus, suspend(ctx, r.cluster, &twin, "its source is served by "+wanted.Name))
		}
	}
	switch {
	case live == nil:
		twin := wanted.DeepCopy()
		if err := strictWriter(r.cluster).Create(ctx, twin); err != nil {
			return nil, errors.Join(surplus, fmt.Errorf("creating the TailnetIngress %s: %w", wanted.Name, err))
		}
		return twin, surplus
	case live.DeletionTimestamp != nil:
		return nil, surplus
	}
	twin, err := update(ctx, r.cluster, live, wanted)
	return twin, errors.Join(surplus, err)
}
