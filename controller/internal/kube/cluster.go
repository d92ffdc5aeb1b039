package kube

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Cluster is the API server, as the controller sees it.
type Cluster struct {
	// Client reads from the cache. That has our own kinds, what carries our
	// label, all ConfigMaps of Namespace, and Services, those of other namespaces in part.
	client.Client
	// Live reads from the API server.
	Live   client.Reader
	Events events.EventRecorder
	// Namespace is the controller's own.
	Namespace string
}

// Items lists objects of one kind.
func Items(
	ctx context.Context, reader client.Reader, list client.ObjectList, options ...client.ListOption,
) ([]client.Object, error) {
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

// IfUnchanged returns a patch of the changes that are made to the object from
// now on. It conflicts if the stored object has changed.
func IfUnchanged(object client.Object) client.Patch {
	return client.MergeFromWithOptions(object.DeepCopyObject().(client.Object), client.MergeFromWithOptimisticLock{})
}

// Own names an object in the controller's namespace.
func (c *Cluster) Own(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: c.Namespace, Name: name}
}
