package tailnet

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/enroll"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/router"
)

// removalInterval is how often a deletion looks whether the nodes have gone.
const removalInterval = time.Second

// finalize lets a deleted Tailnet go once Headscale has nothing of its objects,
// which nothing could remove later. The plan withdraws them, and their own
// reconcilers remove their keys and nodes. The working key is expired last.
func (p *pass) finalize(ctx context.Context, before *v1alpha1.Tailnet) (time.Duration, error) {
	stored, err := p.loadKey(ctx)
	if errors.Is(err, errNoKey) {
		stored = &workingKey{stored: &corev1.Secret{}}
	} else if err != nil {
		return 0, err
	}
	holders, err := p.awaitHolders(ctx)
	if err != nil {
		return 0, err
	}
	if err := p.emptyHosts(ctx); err != nil {
		return 0, err
	}
	if p.key != nil && !p.view.Problem.Exists() {
		emptied, err := p.emptyPolicy(ctx)
		switch {
		case err != nil:
			return 0, err
		case !emptied:
			return maxRetryGap, p.writeStatus(ctx, before)
		case len(holders) > 0:
			return removalInterval, p.writeStatus(ctx, before)
		}
		if err := p.expireAll(ctx, stored); err != nil {
			p.fail(p.explain(err))
		}
	}
	neverUsed := p.key == nil && stored.secret == "" && !stored.hasLeftovers() && len(holders) == 0
	if problem := p.view.Problem; problem.Exists() && !neverUsed {
		if problem.Reason == v1alpha1.ReasonAPIUnreachable {
			return max(p.untilPoll(), time.Millisecond), p.writeStatus(ctx, before)
		}
		p.reportLeftovers(ctx, stored, holders)
	}
	if p.view.Problem.Exists() && before.Status.Policy.AppliedHash != "" {
		p.Cluster.Event(ctx, p.object, corev1.EventTypeWarning, kube.Becausef(v1alpha1.ReasonApplyFailed,
			"there is no way to Headscale, so what objects added to the live policy stays; remove it by hand: %s",
			p.view.Problem.Message))
	}
	if stored.stored.UID != "" {
		if err := p.Cluster.Remove(ctx, stored.stored); err != nil {
			return 0, err
		}
	}
	if err := p.forgetPolicy(ctx); err != nil {
		return 0, err
	}
	return 0, p.Cluster.SetFinalizer(ctx, p.object, false)
}

// awaitHolders returns and reports the objects, deleted ones too, that still have
// a key or a node to remove. It trusts no cache, and ends the wait for a restore.
func (p *pass) awaitHolders(ctx context.Context) ([]string, error) {
	records, err := enroll.List(ctx, p.Cluster.Live, p.Cluster.Namespace, p.object.Name)
	if err != nil {
		return nil, err
	}
	var holders []string
	for _, record := range records {
		if err := record.Abandon(ctx, p.Cluster); err != nil {
			return nil, err
		}
		holders = append(holders, record.Owner.Object().String())
	}
	var routers v1alpha1.TailnetGatewayList
	if p.Planner.Trigger(v1alpha1.KindTailnetGateway) != nil {
		if err := p.Cluster.Live.List(ctx, &routers); err != nil {
			return nil, err
		}
	}
	for _, item := range routers.Items {
		if router.HoldsUp(&item, p.object.Name) {
			holders = append(holders, plan.Ref{Kind: v1alpha1.KindTailnetGateway, Name: item.Name}.String())
		}
	}
	if len(holders) > 0 {
		p.conditions.Set(v1alpha1.ConditionNodesRemoved, metav1.ConditionFalse, kube.Becausef(v1alpha1.ReasonDeleting,
			"deletion waits for the keys and nodes of %s; to leave them in Headscale, remove the finalizer %s",
			someOf(holders), kube.Finalizer))
	}
	return holders, nil
}

// emptyHosts takes the names out of the hosts file, since others may get their
// addresses. The ConfigMap stays for the DNS server that has it mounted.
func (p *pass) emptyHosts(ctx context.Context) error {
	labels := p.ref().Labels()
	labels[plan.LabelRole] = plan.RoleHosts
	var all corev1.ConfigMapList
	err := p.Cluster.Live.List(ctx, &all, client.InNamespace(p.Cluster.Namespace), client.MatchingLabels(labels))
	for _, hosts := range all.Items {
		if hosts.Data[plan.KeyHosts] != "" {
			hosts.Data[plan.KeyHosts] = ""
			err = errors.Join(err, p.Cluster.Update(ctx, &hosts, client.FieldOwner(kube.FieldOwner)))
		}
	}
	return err
}

// emptyPolicy takes what objects added out of the live policy. It reports false while that is to be tried again.
func (p *pass) emptyPolicy(ctx context.Context) (bool, error) {
	err := p.withdrawAll(ctx)
	switch {
	case err == nil || kube.Raced(err):
		return err == nil, err
	case errors.Is(err, headscale.ErrFileMode):
		// The policy that we wrote is no longer the one in force.
		return true, nil
	}
	failure := failureOf(err)
	p.conditions.Set(v1alpha1.ConditionPolicyApplied, metav1.ConditionFalse, kube.Becausef(failure.Reason,
		"deletion waits until the TailnetGrants have left the policy, and all else that objects added; "+
			"to give that up, remove the finalizer %s. %s", kube.Finalizer, failure.Message))
	return false, nil
}

// reportLeftovers says what stays when the Tailnet will never reach Headscale again.
func (p *pass) reportLeftovers(ctx context.Context, stored *workingKey, holders []string) {
	problem := p.view.Problem
	if problem.Reason != v1alpha1.ReasonNoAPIKey {
		prefix, _ := headscale.APIKeyPrefix(stored.secret)
		p.Cluster.Event(ctx, p.object, corev1.EventTypeWarning, kube.Becausef(v1alpha1.ReasonKeyLeftBehind,
			"expire the working API key, whose prefix is %s, by hand: %s", prefix, problem.Message))
	}
	if len(holders) > 0 {
		p.Cluster.Event(ctx, p.object, corev1.EventTypeWarning, kube.Becausef(v1alpha1.ReasonNodeLeftBehind,
			"the keys and nodes of %s stay in Headscale; to remove them, create a working Tailnet of this name "+
				"and delete it again: %s", someOf(holders), problem.Message))
	}
}

// expireAll expires what a renewal may have left, and last the key in use.
func (p *pass) expireAll(ctx context.Context, stored *workingKey) error {
	if stored.hasLeftovers() {
		others := *stored
		if own, _ := headscale.APIKeyPrefix(p.key.secret); others.retiring == own {
			others.retiring, _ = headscale.APIKeyPrefix(stored.secret)
		}
		if err := expireOthers(ctx, p.api(), &others); err != nil {
			return err
		}
	}
	prefix, err := headscale.APIKeyPrefix(p.key.secret)
	if err == nil {
		err = p.api().ExpireAPIKey(ctx, prefix)
	}
	// A key that is refused has been expired, perhaps by a call whose answer was lost.
	if err != nil && !errors.Is(err, headscale.ErrUnauthorized) {
		return err
	}
	p.key = nil
	return nil
}
