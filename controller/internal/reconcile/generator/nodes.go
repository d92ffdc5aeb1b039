package generator

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
)

// reconcileNode makes a generated ingress what its translation says.
func (r *Reconcilers) reconcileNode(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	node, translated := r.Store.Node(request.NamespacedName)
	live := &v1alpha1.TailnetIngress{}
	if err := r.Cluster.Get(ctx, request.NamespacedName, live); client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, err
	}
	var err error
	switch {
	case !translated, live.DeletionTimestamp != nil:
	case live.UID != node.UID || live.Generation != node.Generation:
		// The next translation has seen it as it is.
		return reconcile.Result{}, nil
	case node.Wanted == nil:
		err = r.remove(ctx, live, node.Departed)
	case live.UID == "":
		err = create(ctx, r.Cluster, node.Wanted)
	default:
		err = update(ctx, r.Cluster, live, node.Wanted)
		if err == nil && node.Orphaned != "" && !live.Suspended() {
			r.Cluster.Event(ctx, live, corev1.EventTypeWarning, condition.Becausef(v1alpha1.ReasonNotClaimed,
				"it refuses everyone, since %s; it keeps its node until you delete it", node.Orphaned))
		}
	}
	if !kube.Raced(err) {
		r.noteFailure(request.NamespacedName, node.Sources, err)
	}
	return kube.Finish(0, err)
}

// remove deletes a generated ingress, once live reads have shown that each source that it had is gone, or
// still at the version that has left it.
func (r *Reconcilers) remove(ctx context.Context, live *v1alpha1.TailnetIngress, departed map[plan.Ref]string) error {
	for source, version := range departed {
		// The controller may list sources, but not get them.
		found, err := kube.Items(ctx, r.Cluster.Live, kinds[source.Kind].list(),
			client.InNamespace(source.Namespace), client.MatchingFields{metav1.ObjectNameField: source.Name})
		if err != nil {
			return err
		}
		if len(found) > 0 && found[0].GetResourceVersion() != version {
			return kube.ErrStale
		}
	}
	return r.Cluster.Remove(ctx, live)
}

// strictWriter is refused by an older CRD, which would otherwise drop the fields that it does not know. One of them
// may be a restriction.
func strictWriter(cluster *kube.Cluster) client.Writer {
	strict := client.WithFieldValidation(cluster.Client, metav1.FieldValidationStrict)
	return client.WithFieldOwner(strict, kube.FieldOwner)
}

func create(ctx context.Context, cluster *kube.Cluster, wanted *v1alpha1.TailnetIngress) error {
	if err := strictWriter(cluster).Create(ctx, wanted.DeepCopy()); err != nil {
		return fmt.Errorf("creating the TailnetIngress %s: %w", wanted.Name, err)
	}
	return nil
}

// update makes a generated ingress what is wanted. A
// spec that can't be changed may say more than its source still allows, so it is suspended through the
// status, which is a resource of its own.
func update(ctx context.Context, cluster *kube.Cluster, live, wanted *v1alpha1.TailnetIngress) error {
	generated := live.DeepCopy()
	generated.Spec = *wanted.Spec.DeepCopy()
	generated.OwnerReferences = slices.Clone(wanted.OwnerReferences)
	generated.Labels = labels.Merge(live.Labels, wanted.Labels)
	generated.Annotations = labels.Merge(live.Annotations, wanted.Annotations)
	var err error
	if !equality.Semantic.DeepEqual(generated, live) {
		err = strictWriter(cluster).Patch(ctx, generated, kube.IfUnchanged(live))
	}
	var suspended int64
	switch {
	case err == nil:
	case kube.Raced(err):
		return err
	case equality.Semantic.DeepEqual(live.Spec, wanted.Spec):
		generated = live
		err = fmt.Errorf("changing the TailnetIngress %s: %w", live.Name, err)
	default:
		generated = live
		suspended = live.Generation
		err = fmt.Errorf("the TailnetIngress %s refuses everyone, and keeps its node, until it can be changed: %w",
			live.Name, err)
	}
	after := generated.DeepCopy()
	after.Status.SuspendedGeneration = suspended
	return errors.Join(err, cluster.WriteStatus(ctx, generated, after))
}
