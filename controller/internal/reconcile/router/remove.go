package router

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/router/receipt"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/router/routerstate"
	"github.com/tailmoor/tailmoor/controller/internal/source/headscalecache"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
	"github.com/tailmoor/tailmoor/controller/internal/status/routerstatus"
)

// leave removes a surplus replica, whatever the deletion policy. Its Pod goes
// first, since it needs its node to withdraw its routes.
func (c *reconciliation) leave(ctx context.Context, r *routerstate.Replica) (routerstatus.Outcome, error) {
	// What is half removed must not be taken for half created, if it is wanted again.
	r.Record.Leaving = true
	if !r.StoredRecord().Leaving && r.Begun() {
		c.requeueWithin(afterStatus)
		return leaving("its Pod is about to stop"), nil
	}
	set := r.StatefulSet()
	if set != nil {
		if err := c.Cluster.Remove(ctx, set); err != nil {
			return leaving(err.Error()), err
		}
	}
	if set != nil || r.PodRuns(time.Now()) {
		c.requeueWithin(time.Second)
		return leaving("its Pod is stopping"), nil
	}
	if problem := c.router.Snapshot.Problem; problem.Exists() && r.Begun() {
		return leaving("its node waits for Headscale: " + problem.Message), nil
	}
	removal, err := c.remove(ctx, r)
	if err != nil {
		return leaving(err.Error()), err
	} else if removal.Waiting.Exists() {
		return leaving("its node waits for Headscale: " + removal.Waiting.Message), nil
	}
	c.reportLeft(ctx, corev1.EventTypeWarning, fmt.Sprintf("removing replica %d has left", r.Number), removal.Left)
	c.Poller.Forget(r.Ref())
	delete(c.memory.replicas, r.Number)
	c.requeueWithin(afterStatus)
	outcome := leaving("it has gone")
	outcome.Gone = true
	return outcome, nil
}

func leaving(step string) routerstatus.Outcome {
	return routerstatus.Outcome{Blocker: condition.Because(v1alpha1.ReasonDeleting, "it is being removed: "+step)}
}

// remove deletes all that was made for the replica. No part waits for another's success, but for
// the receipt: it tells a later attempt which objects are ours.
func (c *reconciliation) remove(ctx context.Context, r *routerstate.Replica) (routerstate.Removal, error) {
	var failures error
	for _, object := range r.RemovalOrder() {
		failures = errors.Join(failures, c.Cluster.Remove(ctx, object))
	}
	if r.IsFirst() {
		failures = errors.Join(failures, c.removeNetworkPolicy(ctx, r.Names.NetworkPolicy))
	}
	removal, err := c.revoke(ctx, r)
	failures = errors.Join(failures, err)
	if stored := r.Children[r.ReceiptChild()]; stored != nil && failures == nil && !removal.Waiting.Exists() {
		failures = c.Cluster.Remove(ctx, stored)
	}
	return removal.And(r.ForeignLeft()), failures
}

// removeNetworkPolicy leaves one that was not made for this router.
func (c *reconciliation) removeNetworkPolicy(ctx context.Context, name string) error {
	stored := &networkingv1.NetworkPolicy{}
	err := c.Cluster.Live.Get(ctx, client.ObjectKey{Namespace: c.Cluster.Namespace, Name: name}, stored)
	if err != nil || !receipt.MadeFor(stored, c.router.Object.UID) {
		return client.IgnoreNotFound(err)
	}
	return c.Cluster.Remove(ctx, stored)
}

// revoke removes the key and the node.
func (c *reconciliation) revoke(ctx context.Context, r *routerstate.Replica) (routerstate.Removal, error) {
	if !r.Begun() {
		return routerstate.Removal{}, nil
	}
	tailnet := c.router.TailnetName()
	snapshot := c.Headscale.Get(tailnet)
	live := &v1alpha1.Tailnet{}
	err := c.Cluster.Live.Get(ctx, client.ObjectKey{Name: tailnet}, live)
	if apierrors.IsNotFound(err) || kube.Finalized(live) {
		snapshot.Problem = condition.Becausef(v1alpha1.ReasonNoTailnet, "the Tailnet %s has gone", tailnet)
	} else if err != nil {
		return routerstate.Removal{}, err
	}
	removal, reachable := r.BeforeRevoking(snapshot)
	if !reachable {
		return removal, nil
	}
	others, err := removeFrom(ctx, snapshot.Client, r)
	if err != nil {
		return routerstate.Removal{Waiting: headscalecache.Unreachable(err)}, nil
	}
	c.Headscale.Refresh(tailnet)
	return removal.And(others), nil
}

// removeFrom expires the key and then deletes the node: in that order no node can join unnoticed.
// It leaves the other nodes that have the hostname.
func removeFrom(ctx context.Context, api *headscale.Client, r *routerstate.Replica) (routerstate.Removal, error) {
	if _, err := expireKey(ctx, api, r); err != nil {
		return routerstate.Removal{}, err
	}
	nodes, err := api.Nodes(ctx)
	if err != nil {
		return routerstate.Removal{}, err
	}
	own, others := r.NodesToDelete(nodes)
	return others, api.DeleteNodes(ctx, own)
}
