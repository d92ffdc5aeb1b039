package kube

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// Trigger is a source through which one part of the controller has another
// reconcile an object. The zero value is ready for use.
type Trigger struct {
	mu    sync.Mutex
	queue queue
	// early has what was asked for before Start.
	early []reconcile.Request
}

// Start implements source.Source.
func (t *Trigger) Start(_ context.Context, q queue) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.queue = q
	for _, request := range t.early {
		q.Add(request)
	}
	t.early = nil
	return nil
}

// Fire asks for a reconcile.
func (t *Trigger) Fire(namespace, name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	request := reconcile.Request{NamespacedName: types.NamespacedName{Namespace: namespace, Name: name}}
	if t.queue == nil {
		t.early = append(t.early, request)
	} else {
		t.queue.Add(request)
	}
}
