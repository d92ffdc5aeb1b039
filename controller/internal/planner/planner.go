package planner

import (
	"context"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/source/objects"
	"github.com/tailmoor/tailmoor/controller/internal/store"
)

// Planner is the loop between the sources and the store.
type Planner struct {
	Objects *objects.Reader
	Store   *store.Store
}

// Reconcile plans the Tailnet that the request names, whether or not it exists.
func (p *Planner) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	started := time.Now()
	input, err := p.Objects.Read(ctx, request.Name)
	if err != nil {
		return reconcile.Result{}, err
	}
	result := plan.Plan(input.Objects, input.Observed, time.Now())
	p.Store.Publish(input, result)
	// The queue runs no other plan of this Tailnet meanwhile.
	select {
	case <-ctx.Done():
	case <-time.After(time.Until(result.ThrottleUntil(started, time.Now()))):
	}
	if result.NextChange.IsZero() {
		return reconcile.Result{}, nil
	}
	return reconcile.Result{RequeueAfter: max(time.Until(result.NextChange), time.Millisecond)}, nil
}
