package router

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/router/routerstate"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
	"github.com/tailmoor/tailmoor/controller/internal/status/routerstatus"
)

// HoldsUp reports whether a router has something in Headscale that must go before
// a Tailnet does: a key that has not expired or, with the policy Delete, anything.
func HoldsUp(router *v1alpha1.TailnetGateway, tailnet string) bool {
	if router.Status.Tailnet != tailnet || kube.Finalized(router) {
		return false
	}
	return router.Spec.DeletionPolicy == v1alpha1.DeletionPolicyDelete ||
		routerstate.HasUnexpiredKey(router, time.Now())
}

// leaveTailnet carries out the deletion policy if the router's Tailnet is being
// deleted, since nothing could afterwards. It reports whether that ends the reconciliation.
func (c *reconciliation) leaveTailnet(ctx context.Context) (bool, error) {
	if c.router.Identity == nil {
		return false, nil
	}
	tailnet := &v1alpha1.Tailnet{}
	err := c.Cluster.Live.Get(ctx, client.ObjectKey{Name: c.router.Identity.Tailnet}, tailnet)
	if err != nil || tailnet.DeletionTimestamp == nil {
		return false, client.IgnoreNotFound(err)
	}
	c.requeueWithin(resyncUnready)
	// The names lead to addresses that are about to be given up, and that others may get.
	if !c.router.Object.Spec.Suspended() {
		if err := c.emptyDNS(ctx); err != nil {
			return true, err
		}
	}
	// While its node can't be removed, a router stays whole.
	snapshot := c.Headscale.Get(tailnet.Name)
	if snapshot.Problem.Exists() {
		return false, nil
	}
	if c.router.Deletes() {
		return true, c.withdraw(ctx)
	}
	for _, r := range c.router.Replicas {
		if err := endKey(ctx, snapshot.Client, r); err != nil {
			return true, err
		}
	}
	return false, c.storeRecords(ctx)
}

// withdraw removes all that was made for the router, and leaves its status as
// that of a new one. So it is created afresh if its Tailnet returns.
func (c *reconciliation) withdraw(ctx context.Context) error {
	removal, err := c.removeReplicas(ctx)
	for _, r := range c.router.Replicas {
		// A Pod that still runs would write its state into its successor's Secret.
		err = errors.Join(err, c.findPod(ctx, r))
		if r.PodRuns(time.Now()) && !removal.Waiting.Exists() {
			removal.Waiting = condition.Because(v1alpha1.ReasonDeleting, "its Pod is stopping")
			c.requeueWithin(time.Second)
		}
	}
	if err != nil || removal.Waiting.Exists() {
		return c.reportWaiting(ctx, removal.Waiting, err)
	}
	removed := condition.Becausef(v1alpha1.ReasonNoTailnet,
		"the Tailnet %q is being deleted, and the router was removed as its deletionPolicy says",
		c.router.Identity.Tailnet)
	if err := c.writeStatus(ctx, v1alpha1.TailnetGatewayStatus{}, routerstatus.NotReady(removed)); err != nil {
		return err
	}
	c.forget(c.router.Object.Name)
	c.reportLeft(ctx, corev1.EventTypeWarning, "the Tailnet's deletion has left", removal.Left)
	return nil
}
