package kube

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
)

// Remove deletes this very object, and not a later one of its name.
func (c *Cluster) Remove(ctx context.Context, object client.Object) error {
	if object.GetDeletionTimestamp() != nil {
		return nil
	}
	err := c.Delete(ctx, object, client.Preconditions{UID: new(object.GetUID())},
		client.PropagationPolicy(metav1.DeletePropagationBackground))
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("deleting %s: %w", client.ObjectKeyFromObject(object), err)
	}
	return nil
}

// SetFinalizer adds or removes our finalizer, if that changes anything.
func (c *Cluster) SetFinalizer(ctx context.Context, object client.Object, present bool) error {
	if controllerutil.ContainsFinalizer(object, v1alpha1.Finalizer) == present {
		return nil
	}
	patch := IfUnchanged(object)
	if present {
		controllerutil.AddFinalizer(object, v1alpha1.Finalizer)
		return c.Patch(ctx, object, patch)
	}
	controllerutil.RemoveFinalizer(object, v1alpha1.Finalizer)
	return client.IgnoreNotFound(c.Patch(ctx, object, patch))
}

// Finalized reports whether an object is being deleted, and only others' finalizers still hold it.
func Finalized(object client.Object) bool {
	return object.GetDeletionTimestamp() != nil && !controllerutil.ContainsFinalizer(object, v1alpha1.Finalizer)
}
