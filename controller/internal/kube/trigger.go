package kube

import (
	"context"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// Trigger is a source through which one part of the controller has another
// reconcile an object. The zero value is ready for use.
type Trigger struct {
	queue atomic.Pointer[queue]
}

// Start implements source.Source.
func (t *Trigger) Start(_ context.Context, q queue) error {
	t.queue.Store(&q)
	return nil
}

// Fire asks for a pass. Before Start it does nothing, since every object gets
// one then.
func (t *Trigger) Fire(namespace, name string) {
	if q := t.queue.Load(); q != nil {
		(*q).Add(reconcile.Request{NamespacedName: types.NamespacedName{Namespace: namespace, Name: name}})
	}
}
