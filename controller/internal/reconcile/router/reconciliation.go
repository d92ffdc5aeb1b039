package router

import (
	"cmp"
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/router/routerstate"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
	"github.com/tailmoor/tailmoor/controller/internal/status/routerstatus"
)

// afterStatus is the wait for a step that may only follow a status write.
const afterStatus = 100 * time.Millisecond

// A reconciliation is one call of Reconcile.
type reconciliation struct {
	*Reconciler
	router *routerstate.Router
	memory *memory
	again  time.Duration
}

// requeueWithin has the router reconciled again after d at the latest.
func (c *reconciliation) requeueWithin(d time.Duration) {
	if d > 0 && (c.again == 0 || d < c.again) {
		c.again = d
	}
}

func (c *reconciliation) reconcile(ctx context.Context) error {
	if err := c.discover(ctx); err != nil {
		return err
	}
	// Retain needs the finalizer too: the policy may be changed a moment before the deletion.
	if c.router.Begun() || c.router.Deletes() {
		if err := c.Cluster.SetFinalizer(ctx, c.router.Stored, true); err != nil {
			return err
		}
	}
	if done, err := c.leaveTailnet(ctx); done || err != nil {
		return err
	}
	if !c.readPlan() {
		return nil
	}
	frozen := c.router.Frozen()
	var outcomes []routerstatus.Outcome
	var failures error
	for _, r := range c.router.Replicas {
		if err := c.observe(ctx, r); err != nil {
			return err
		}
		outcome, err := c.converge(ctx, r, frozen)
		if kube.Raced(err) {
			return err
		}
		if err != nil {
			outcome.Blocker = cmp.Or(outcome.Blocker, condition.Because(v1alpha1.ReasonWorkloadBlocked, err.Error()))
		}
		c.refreshEarly(r)
		outcomes = append(outcomes, outcome)
		failures = errors.Join(failures, err)
	}
	return errors.Join(c.report(ctx, routerstatus.Of(c.router, outcomes, time.Now())), failures)
}

// readPlan gets the plan's entry and Headscale's snapshot. It returns false if the plan has yet to catch up.
func (c *reconciliation) readPlan() bool {
	tailnet := c.router.TailnetName()
	if tailnet == c.router.Object.Spec.TailnetRef.Name {
		entry, planned := c.Store.Entry(tailnet, v1alpha1.KindTailnetGateway, c.router.Object)
		if !planned {
			return false
		}
		c.router.Entry = entry
	}
	c.router.Snapshot = c.router.Usable(c.Headscale.Get(tailnet))
	return true
}

// converge makes the writes that are due and allowed.
func (c *reconciliation) converge(
	ctx context.Context, r *routerstate.Replica, frozen plan.Problem,
) (routerstatus.Outcome, error) {
	switch {
	case frozen.Exists():
		return routerstatus.Outcome{Blocker: frozen}, nil
	case r.Surplus() || r.Record.Leaving:
		return c.leave(ctx, r)
	case r.ReceiptProblem.Exists():
		return routerstatus.Outcome{Blocker: r.ReceiptProblem}, nil
	case !r.IsFirst() && r.StoredRecord().Hostname == "":
		return c.announce(r), nil
	case r.Receipt == nil:
		return c.create(ctx, r)
	}
	return c.update(ctx, r)
}

func (c *reconciliation) report(ctx context.Context, result routerstatus.Result) error {
	c.requeueWithin(resyncReady)
	if result.Unready {
		c.requeueWithin(resyncUnready)
	}
	if result.Premature {
		return nil
	}
	return c.writeStatus(ctx, result.Status, result.Conditions)
}

func (c *reconciliation) writeStatus(
	ctx context.Context, status v1alpha1.TailnetGatewayStatus, conditions condition.List,
) error {
	was := c.router.Stored.Status
	after := c.router.Stored.DeepCopy()
	after.Status = status
	after.Status.ObservedGeneration = c.router.Object.Generation
	after.Status.Conditions = conditions.Replacing(was.Conditions, c.router.Object.Generation)
	if err := c.Cluster.WriteStatus(ctx, c.router.Stored, after); err != nil {
		return err
	}
	c.Cluster.Announce(ctx, after, was.Conditions, after.Status.Conditions, v1alpha1.ConditionReady)
	if c.router.Object.Spec.DNS.Image != "" && was.ObservedGeneration != c.router.Object.Generation &&
		c.router.Object.DeletionTimestamp == nil {
		c.Cluster.Event(ctx, after, corev1.EventTypeNormal, condition.Because(v1alpha1.ReasonDNSImageIgnored,
			"spec.dns.image is not used: the agent is the DNS server, and there is no second container"))
	}
	return nil
}

// storeRecords stores the identity and the records, which only the objects may have had so far.
func (c *reconciliation) storeRecords(ctx context.Context) error {
	after := c.router.Stored.DeepCopy()
	after.Status = c.router.Status()
	err := c.Cluster.WriteStatus(ctx, c.router.Stored, after)
	c.router.Stored = after
	return err
}
