package kube

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

// dropFormerOwner removes a child's reference to an earlier object of its owner's name,
// as a restore may leave it. An apply would add a second controller, which is refused.
func dropFormerOwner(ctx context.Context, c *Cluster, desired, live plan.Object) error {
	owner := metav1.GetControllerOfNoCopy(desired)
	former := func(ref metav1.OwnerReference) bool {
		return owner != nil && ref.Kind == owner.Kind && ref.Name == owner.Name && ref.UID != owner.UID
	}
	if !slices.ContainsFunc(live.GetOwnerReferences(), former) {
		return nil
	}
	patch := IfUnchanged(live)
	live.SetOwnerReferences(slices.DeleteFunc(live.GetOwnerReferences(), former))
	return c.Patch(ctx, live, patch)
}
