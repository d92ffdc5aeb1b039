package planner

import (
	"context"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/source/objects"
	"github.com/tailmoor/tailmoor/controller/internal/store"
)

// Planner is the loop between the sources and the store.
type Planner struct {
	Objects *objects.Reader
	Store   *store.Store
	// Ingresses and LoadBalancers say which of those kinds are published.
	Ingresses, LoadBalancers bool
	// GatewayKinds are those of Gateway API that are published.
	GatewayKinds []string
	// Files watches the Secrets and ConfigMaps that those refer to. Its Changed starts a translation.
	Files *kube.References

	// files are those that the last translation looked for.
	files map[plan.Ref]bool
	// routed is fired for a Tailnet whose routings have changed.
	routed kube.Trigger
}

// Reconcile plans the Tailnet that the request names, whether or not it exists.
func (p *Planner) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	if p.Store.Routings() == nil {
		// A plan would take away every route of every Ingress.
		return reconcile.Result{RequeueAfter: coalesce}, nil
	}
	started := time.Now()
	input, err := p.Objects.Read(ctx, request.Name)
	if err != nil {
		return reconcile.Result{}, err
	}
	result := plan.Plan(input.Objects, input.Observed, time.Now())
	p.Store.Publish(input, result)
	pause(ctx, time.Until(result.ThrottleUntil(started, time.Now())))
	if result.NextChange.IsZero() {
		return reconcile.Result{}, nil
	}
	return reconcile.Result{RequeueAfter: max(time.Until(result.NextChange), time.Millisecond)}, nil
}

// pause keeps the queue from running the same request again meanwhile.
func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
