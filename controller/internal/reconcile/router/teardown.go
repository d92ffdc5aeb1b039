package router

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/router/routernode"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/router/routerstate"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
	"github.com/tailmoor/tailmoor/controller/internal/status/routerstatus"
)

// finalize lets a deleted router go, once its deletion policy is carried out.
func (c *reconciliation) finalize(ctx context.Context) error {
	if !controllerutil.ContainsFinalizer(c.router.Object, v1alpha1.Finalizer) {
		return nil
	}
	if err := c.discover(ctx); err != nil {
		return err
	}
	if !c.router.Deletes() {
		return c.release(ctx, corev1.EventTypeNormal, "deletionPolicy is Retain, so these stay", c.retain(ctx))
	}
	removal, err := c.removeReplicas(ctx)
	if err != nil || removal.Waiting.Exists() {
		return c.reportWaiting(ctx, removal.Waiting, err)
	}
	if ref := c.router.Object.Spec.AuthKeySecretRef; ref != nil {
		removal.Left = append(removal.Left, "Secret "+ref.Name+" (your own key)")
	}
	return c.release(ctx, corev1.EventTypeWarning, "the deletion has left", removal.Left)
}

// retain returns what stays of the router. A key that has led to no node is expired,
// since nobody would keep track of it. Retain waits for nothing, so that may fail.
func (c *reconciliation) retain(ctx context.Context) []string {
	var kept []string
	snapshot := c.Headscale.Get(c.router.Pinned().Tailnet)
	for _, r := range c.router.Replicas {
		kept = append(kept, r.Retained()...)
		key := r.Record.MintedKey
		if r.Record.NodeID != "" || !routernode.Unexpired(key, time.Now()) {
			continue
		}
		if snapshot.Problem.Exists() || endKey(ctx, snapshot.Client, r) != nil {
			kept = append(kept, "its pre-auth key, until "+key.ExpiresAt.UTC().Format(time.RFC3339))
		}
	}
	return kept
}

func (c *reconciliation) release(ctx context.Context, severity, preamble string, left []string) error {
	if err := c.Cluster.SetFinalizer(ctx, c.router.Stored, false); err != nil {
		return err
	}
	c.reportLeft(ctx, severity, preamble, left)
	return nil
}

func (c *reconciliation) reportLeft(ctx context.Context, severity, preamble string, left []string) {
	if len(left) > 0 {
		c.Cluster.Event(ctx, c.router.Object, severity,
			condition.Because(v1alpha1.ReasonLeftBehind, preamble+": "+strings.Join(left, ", ")))
	}
}

// reportWaiting says in the status why a removal has failed or must wait. It returns the failure, if any.
func (c *reconciliation) reportWaiting(ctx context.Context, waiting plan.Problem, failure error) error {
	if kube.Raced(failure) {
		return failure
	}
	why := waiting.Message
	if failure != nil {
		why = failure.Error()
	}
	c.requeueWithin(resyncUnready)
	conditions := routerstatus.NotReady(condition.Becausef(v1alpha1.ReasonDeleting,
		"deletion waits; to leave what remains as it is, set deletionPolicy: Retain. %s", why))
	return errors.Join(c.writeStatus(ctx, c.router.Status(), conditions), failure)
}

func (c *reconciliation) removeReplicas(ctx context.Context) (routerstate.Removal, error) {
	var all routerstate.Removal
	if err := c.storeRecords(ctx); err != nil {
		return all, err
	}
	var failures error
	for _, r := range slices.Backward(c.router.Replicas) {
		removal, err := c.remove(ctx, r)
		all = all.And(removal)
		failures = errors.Join(failures, err)
	}
	return all, failures
}
