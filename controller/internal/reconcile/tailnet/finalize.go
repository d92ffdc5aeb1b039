package tailnet

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/noderecord"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/enroll"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/router"
	"github.com/tailmoor/tailmoor/controller/internal/source/session"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
	"github.com/tailmoor/tailmoor/controller/internal/status/tailnetstatus"
	"github.com/tailmoor/tailmoor/controller/internal/store"
)

// removalInterval is how often a deletion looks whether the nodes have gone.
const removalInterval = time.Second

// finalize lets a deleted Tailnet go once Headscale has nothing of its objects,
// which nothing could remove later. The plan withdraws them, and their own
// reconcilers remove their keys and nodes. The working key is expired last.
func (w *worker) finalize(ctx context.Context, tailnet *v1alpha1.Tailnet, planned store.Plan) (time.Duration, error) {
	before := tailnet.DeepCopy()
	key, err := w.session.StoredKey(ctx)
	if err != nil {
		return 0, err
	}
	holders, err := w.holders(ctx, tailnet.Name)
	if err != nil {
		return 0, err
	}
	if err := w.emptyHosts(ctx, tailnet.Name); err != nil {
		return 0, err
	}
	var policyFailure plan.Problem
	wait := func(again time.Duration) (time.Duration, error) {
		facts := tailnetstatus.Facts{Deletion: tailnetstatus.Deletion(holders, policyFailure)}
		return again, w.writeStatus(ctx, before, tailnet, facts)
	}
	if w.session.HasKey() && !w.session.Snapshot().Problem.Exists() {
		policyFailure, err = w.policy.WithdrawAll(ctx, tailnet, planned)
		switch {
		case err != nil:
			return 0, err
		case policyFailure.Exists():
			return wait(session.RetryGap)
		case len(holders) > 0:
			return wait(removalInterval)
		}
		w.session.ExpireKeys(ctx, key)
	}
	problem := w.session.Snapshot().Problem
	if problem.Exists() && (w.session.HasKey() || key.MayExist() || len(holders) > 0) {
		if problem.Reason == v1alpha1.ReasonAPIUnreachable {
			return wait(w.untilPoll())
		}
		w.reportLeftovers(ctx, tailnet, problem, key, holders)
	}
	if problem.Exists() && before.Status.Policy.AppliedHash != "" {
		w.Cluster.Event(ctx, tailnet, corev1.EventTypeWarning, condition.Becausef(v1alpha1.ReasonApplyFailed,
			"there is no way to Headscale, so what objects added to the live policy stays; remove it by hand: %s",
			problem.Message))
	}
	if err := errors.Join(key.Remove(ctx, w.Cluster), w.policy.Forget(ctx, tailnet)); err != nil {
		return 0, err
	}
	return 0, w.Cluster.SetFinalizer(ctx, tailnet, false)
}

// holders returns the objects, deleted ones too, that still have a key or a node to remove. It trusts
// no cache, and ends the wait for a restore.
func (r *Reconciler) holders(ctx context.Context, tailnet string) ([]string, error) {
	var records corev1.ConfigMapList
	err := r.Cluster.Live.List(ctx, &records,
		client.InNamespace(r.Cluster.Namespace), client.MatchingLabels{plan.LabelRole: noderecord.Role})
	var holders []string
	for _, stored := range records.Items {
		// One that is damaged is reported by its own object.
		if record, _ := noderecord.Parse(&stored); record != nil && record.Tailnet == tailnet {
			err = errors.Join(err, enroll.Abandon(ctx, r.Cluster, record))
			holders = append(holders, record.Owner.Object().String())
		}
	}
	var routers v1alpha1.TailnetGatewayList
	if r.Store.Trigger(v1alpha1.KindTailnetGateway) != nil {
		err = errors.Join(err, r.Cluster.Live.List(ctx, &routers))
	}
	for _, item := range routers.Items {
		if router.HoldsUp(&item, tailnet) {
			holders = append(holders, plan.Ref{Kind: v1alpha1.KindTailnetGateway, Name: item.Name}.String())
		}
	}
	return holders, err
}

// emptyHosts takes the names out of the hosts file, since others may get their
// addresses. The ConfigMap stays for the DNS server that has it mounted.
func (r *Reconciler) emptyHosts(ctx context.Context, tailnet string) error {
	labels := plan.TailnetRef(tailnet).Labels()
	labels[plan.LabelRole] = plan.RoleHosts
	var all corev1.ConfigMapList
	err := r.Cluster.Live.List(ctx, &all, client.InNamespace(r.Cluster.Namespace), client.MatchingLabels(labels))
	for _, hosts := range all.Items {
		if hosts.Data[plan.KeyHosts] != "" || hosts.Data[plan.KeyLocalHosts] != "" {
			hosts.Data[plan.KeyHosts] = ""
			hosts.Data[plan.KeyLocalHosts] = ""
			err = errors.Join(err, r.Cluster.Update(ctx, &hosts, client.FieldOwner(kube.FieldOwner)))
		}
	}
	return err
}

// reportLeftovers says what stays when the Tailnet will never reach Headscale again.
func (r *Reconciler) reportLeftovers(
	ctx context.Context, tailnet *v1alpha1.Tailnet, problem plan.Problem, key session.StoredKey, holders []string,
) {
	if problem.Reason != v1alpha1.ReasonNoAPIKey {
		r.Cluster.Event(ctx, tailnet, corev1.EventTypeWarning, condition.Becausef(v1alpha1.ReasonKeyLeftBehind,
			"expire the working API key, whose prefix is %s, by hand: %s", key.Prefix(), problem.Message))
	}
	if len(holders) > 0 {
		r.Cluster.Event(ctx, tailnet, corev1.EventTypeWarning, condition.Becausef(v1alpha1.ReasonNodeLeftBehind,
			"the keys and nodes of %s stay in Headscale; to remove them, create a working Tailnet of this name "+
				"and delete it again: %s", condition.Some(holders), problem.Message))
	}
}
