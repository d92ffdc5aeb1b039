package kube

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
)

// Remove deletes this very object, and not a later one of its name.
func (c *Cluster) Remove(ctx context.Context, object client.Object) error {
	if object.GetDeletionTimestamp() != nil {
		return nil
	}
	err := c.Delete(ctx, object, client.Preconditions{UID: new(object.GetUID())}, client.PropagationPolicy(metav1.DeletePropagationBackground))
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("deleting %s: %w", client.ObjectKeyFromObject(object), err)
	}
	return nil
}

// Items lists objects of one kind.
func Items(ctx context.Context, reader client.Reader, list client.ObjectList, options ...client.ListOption) ([]client.Object, error) {
	if err := reader.List(ctx, list, options...); err != nil {
		return nil, err
	}
	var items []client.Object
	err := meta.EachListItem(list, func(item runtime.Object) error {
		items = append(items, item.(client.Object))
		return nil
	})
	return items, err
}

// Finalizer holds an object until what it has in Headscale is cleaned up.
const Finalizer = v1alpha1.Group + "/cleanup"

// SetFinalizer adds or removes Finalizer, if that changes anything.
func (c *Cluster) SetFinalizer(ctx context.Context, object client.Object, present bool) error {
	if controllerutil.ContainsFinalizer(object, Finalizer) == present {
		return nil
	}
	patch := IfUnchanged(object)
	if present {
		controllerutil.AddFinalizer(object, Finalizer)
		return c.Patch(ctx, object, patch)
	}
	controllerutil.RemoveFinalizer(object, Finalizer)
	return client.IgnoreNotFound(c.Patch(ctx, object, patch))
}

// IfUnchanged returns a patch of the changes that are made to the object from
// now on. It conflicts if the stored object has changed.
func IfUnchanged(object client.Object) client.Patch {
	return client.MergeFromWithOptions(object.DeepCopyObject().(client.Object), client.MergeFromWithOptimisticLock{})
}
