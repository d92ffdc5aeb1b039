package twins

import (
	"context"
	"errors"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/standard"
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
		return kube.Finish(0, r.prune(ctx, nil, twins.Items))
	} else if err != nil {
		return reconcile.Result{}, err
	}
	objects, err := r.surroundings(ctx, source, twins.Items)
	if err != nil {
		return reconcile.Result{}, err
	}
	t := standard.TranslateOne(source, objects)
	err = r.prune(ctx, t.Twin, twins.Items)
	var twin *v1alpha1.TailnetIngress
	if err == nil && t.Twin != nil {
		twin, err = r.write(ctx, t.Twin, twins.Items)
	}
	if kube.Raced(err) {
		return kube.Finish(0, err)
	} else if err != nil {
		t.Problems = append(t.Problems, kube.Because(v1alpha1.ReasonWriteFailed, err.Error()))
	}
	again := r.tell(ctx, source, t, twin)
	return kube.Finish(again, errors.Join(err, r.writeStatus(ctx, source, t.Claimed, twin, twins.Items)))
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
	get(r.cluster, standard.TwinName(source), &v1alpha1.TailnetIngress{})
	if ingress, ok := source.(*networkingv1.Ingress); ok {
		classes, failure := kube.Items(ctx, r.sources, &networkingv1.IngressClassList{}, client.UnsafeDisableDeepCopy)
		found, err = append(found, classes...), errors.Join(err, failure)
		for _, name := range standard.BackendServices(ingress) {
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

// prune deletes a source's twins but the one that is wanted, which may be nil.
func (r *reconciler) prune(ctx context.Context, wanted *v1alpha1.TailnetIngress, twins []v1alpha1.TailnetIngress) (err error) {
	for _, twin := range twins {
		if wanted == nil || wanted.Name != twin.Name {
			err = errors.Join(err, r.cluster.Remove(ctx, &twin))
		}
	}
	return err
}

// write makes the twin what is wanted, and returns it. It returns nil while its predecessor is going.
func (r *reconciler) write(ctx context.Context, wanted *v1alpha1.TailnetIngress, twins []v1alpha1.TailnetIngress) (*v1alpha1.TailnetIngress, error) {
	// An older CRD would drop the fields that it does not know, and one of them may be a restriction.
	writer := client.WithFieldOwner(client.WithFieldValidation(r.cluster.Client, metav1.FieldValidationStrict), kube.FieldOwner)
	for _, live := range twins {
		if live.Name != wanted.Name {
			continue
		}
		if live.DeletionTimestamp != nil {
			return nil, nil
		}
		twin := live.DeepCopy()
		twin.Spec, twin.OwnerReferences, twin.Labels = wanted.Spec, wanted.OwnerReferences, labels.Merge(live.Labels, wanted.Labels)
		maps.Copy(twin.Annotations, wanted.Annotations)
		if equality.Semantic.DeepEqual(twin, &live) {
			return twin, nil
		}
		err := writer.Patch(ctx, twin, kube.IfUnchanged(&live))
		if apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err) {
			// What it says now may be more than its source still allows.
			return nil, errors.Join(fmt.Errorf("the TailnetIngress %s is deleted, since it can't be changed: %w", live.Name, err), r.cluster.Remove(ctx, &live))
		} else if err != nil {
			return &live, fmt.Errorf("changing the TailnetIngress %s: %w", live.Name, err)
		}
		return twin, nil
	}
	twin := wanted.DeepCopy()
	if err := writer.Create(ctx, twin); err != nil {
		return nil, fmt.Errorf("creating the TailnetIngress %s: %w", wanted.Name, err)
	}
	return twin, nil
}
