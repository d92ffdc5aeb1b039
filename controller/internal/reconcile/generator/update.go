package generator

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
	"github.com/tailmoor/tailmoor/controller/internal/translator"
)

// strictWriter is refused by an older CRD, which would otherwise drop the fields that it does not know. One of them
// may be a restriction.
func strictWriter(cluster *kube.Cluster) client.Writer {
	strict := client.WithFieldValidation(cluster.Client, metav1.FieldValidationStrict)
	return client.WithFieldOwner(strict, kube.FieldOwner)
}

// update makes a generated ingress what is wanted, and returns what is stored, after an error too. A
// spec that can't be changed may say more than its source still allows, so it is suspended through the
// status, which is a resource of its own.
func update(
	ctx context.Context, cluster *kube.Cluster, live, wanted *v1alpha1.TailnetIngress,
) (*v1alpha1.TailnetIngress, error) {
	generated := live.DeepCopy()
	generated.Spec = wanted.Spec
	generated.OwnerReferences = wanted.OwnerReferences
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
		return live, err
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
	return generated, errors.Join(err, cluster.WriteStatus(ctx, generated, after))
}

// suspend is for a generated ingress that follows no source. It says why in an event of that ingress.
func suspend(ctx context.Context, cluster *kube.Cluster, generated *v1alpha1.TailnetIngress, why string) error {
	if generated.Spec.Suspend || generated.DeletionTimestamp != nil {
		return nil
	}
	_, err := update(ctx, cluster, generated, translator.Suspended(generated))
	if !kube.Raced(err) && !generated.Suspended() {
		cluster.Event(ctx, generated, corev1.EventTypeWarning, condition.Becausef(v1alpha1.ReasonNotClaimed,
			"it refuses everyone, since %s; it keeps its node until you delete it", why))
	}
	return client.IgnoreNotFound(err)
}
