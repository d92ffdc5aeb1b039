package router

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
)

// HoldsUp reports whether a router has something in Headscale that must go before
// a Tailnet does: a key that has not expired or, with the policy Delete, anything.
func HoldsUp(router *v1alpha1.TailnetGateway, tailnet string) bool {
	if router.Status.Tailnet != tailnet || kube.Finalized(router) {
		return false
	}
	return router.Spec.DeletionPolicy == v1alpha1.DeletionPolicyDelete ||
		slices.ContainsFunc(replicaNumbers(router), func(number int32) bool {
			return unexpired(router.Status.Replica(number))
		})
}

func unexpired(record v1alpha1.GatewayReplicaStatus) bool {
	return record.MintedKey != nil && time.Now().Before(record.MintedKey.ExpiresAt.Time)
}

// leaveTailnet carries out the deletion policy if the router's Tailnet is being
// deleted, since nothing could afterwards. It reports whether that ends the pass.
func (p *pass) leaveTailnet(ctx context.Context) (bool, error) {
	if p.identity == nil {
		return false, nil
	}
	tailnet := &v1alpha1.Tailnet{}
	err := p.Cluster.Live.Get(ctx, client.ObjectKey{Name: p.identity.Tailnet}, tailnet)
	if err != nil || tailnet.DeletionTimestamp == nil {
		return false, client.IgnoreNotFound(err)
	}
	p.requeueWithin(resyncUnready)
	// The names lead to addresses that are about to be given up, and that others may get.
	if !p.router.Spec.Suspended() {
		if err := p.emptyDNS(ctx); err != nil {
			return true, err
		}
	}
	// While its node can't be removed, a router stays whole.
	snapshot := p.Headscale.Get(tailnet.Name)
	if snapshot.Problem.Exists() {
		return false, nil
	}
	if p.router.Spec.DeletionPolicy == v1alpha1.DeletionPolicyDelete {
		return true, p.withdraw(ctx)
	}
	for _, r := range p.replicas {
		if err := r.endKey(ctx, snapshot.Client); err != nil {
			return true, err
		}
	}
	return false, p.storeClaims(ctx)
}

// endKey expires the replica's minted key, and has its record say so.
func (r *replica) endKey(ctx context.Context, api *headscale.Client) error {
	if !unexpired(r.record) {
		return nil
	}
	if _, err := r.expireKey(ctx, api); err != nil {
		return err
	}
	r.record.MintedKey = r.record.MintedKey.DeepCopy()
	r.record.MintedKey.ExpiresAt = metav1.NewMicroTime(time.Now().Truncate(time.Second))
	return nil
}

// withdraw removes all that was made for the router, and leaves its status as
// that of a new one. So it is created afresh if its Tailnet returns.
func (p *pass) withdraw(ctx context.Context) error {
	left, waiting, err := p.removeReplicas(ctx)
	for _, r := range p.replicas {
		// A Pod that still runs would write its state into its successor's Secret.
		err = errors.Join(err, r.findPod(ctx))
		if r.podRuns() && !waiting.Exists() {
			waiting.Reason = v1alpha1.ReasonDeleting
			waiting.Message = "its Pod is stopping"
			p.requeueWithin(time.Second)
		}
	}
	switch {
	case kube.Raced(err):
		return err
	case err != nil:
		return errors.Join(p.reportWaiting(ctx, err.Error()), err)
	case waiting.Exists():
		return p.reportWaiting(ctx, waiting.Message)
	}
	var conditions condition.List
	conditions.Set(v1alpha1.ConditionReady, metav1.ConditionFalse, condition.Becausef(v1alpha1.ReasonNoTailnet,
		"the Tailnet %q is being deleted, and the router was removed as its deletionPolicy says", p.identity.Tailnet))
	p.status = &v1alpha1.TailnetGatewayStatus{}
	if err := p.flush(ctx, conditions); err != nil {
		return err
	}
	p.forget(p.ref)
	if len(left) > 0 {
		p.Cluster.Event(ctx, p.router, corev1.EventTypeWarning,
			condition.Because(v1alpha1.ReasonLeftBehind, "the Tailnet's deletion has left: "+strings.Join(left, ", ")))
	}
	return nil
}
