package router

import (
	"context"
	"errors"

	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/router/receipt"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/router/routerstate"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/router/routerupdate"
	"github.com/tailmoor/tailmoor/controller/internal/status/routerstatus"
)

// update brings what is intact of a created replica in line with the plan. No
// part waits for another's success, but the template for its envelope.
func (c *reconciliation) update(ctx context.Context, r *routerstate.Replica) (routerstatus.Outcome, error) {
	var sharedErr error
	if r.IsFirst() {
		sharedErr = errors.Join(
			c.updateDNS(ctx, r),
			c.write(ctx, r, receipt.KindService, routerupdate.PoolLabels(r)),
			c.write(ctx, r, receipt.KindBudget, routerupdate.Budget(r)),
			c.write(ctx, r, receipt.KindService, routerupdate.CloseNodePorts(r)),
			c.applyNetworkPolicy(ctx, r),
		)
	}
	workloadErr := c.updateWorkload(ctx, r)
	keyProblem, keyErr := c.updateKey(ctx, r)
	nudgeErr := c.nudge(ctx, r)
	outcome := routerstatus.Outcome{Blocker: r.Damage, KeyProblem: keyProblem}
	return outcome, errors.Join(sharedErr, workloadErr, keyErr, nudgeErr)
}

func (c *reconciliation) updateWorkload(ctx context.Context, r *routerstate.Replica) error {
	config, err := routerupdate.Config(r)
	if err != nil {
		return err
	}
	if err := c.write(ctx, r, receipt.KindConfigMap, config); err != nil {
		return err
	}
	return c.write(ctx, r, receipt.KindStatefulSet, routerupdate.StatefulSet(r))
}

// applyNetworkPolicy creates or repairs the policy, which only the first replica has.
func (c *reconciliation) applyNetworkPolicy(ctx context.Context, r *routerstate.Replica) error {
	planned := r.Planned().NetworkPolicy
	if planned == nil {
		return nil
	}
	_, err := kube.Apply(ctx, c.Cluster, planned)
	return err
}

// nudge has the kubelet bring the Pod's files up to date.
func (c *reconciliation) nudge(ctx context.Context, r *routerstate.Replica) error {
	if r.Pod == nil {
		return nil
	}
	content, lagging := routerupdate.Files(r)
	again, err := c.Cluster.Nudge(ctx, r.Pod, content, lagging)
	c.requeueWithin(again)
	return err
}
