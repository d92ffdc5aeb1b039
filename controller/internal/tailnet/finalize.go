package tailnet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
)

// A Tailnet is often deleted together with its objects, which need its key to
// remove their nodes. It waits at least minLinger for them to be marked, and at
// most maxLinger for them to go.
const minLinger, maxLinger = 3 * time.Second, time.Minute

// finalize takes the Tailnet's grants out of the policy, since nothing would
// end them later, expires the working key, and lets the Tailnet go. Its agents
// and the rest of the policy stay as they are.
func (p *pass) finalize(ctx context.Context, before *v1alpha1.Tailnet) (time.Duration, error) {
	stored, err := p.loadKey(ctx)
	if errors.Is(err, errNoKey) {
		stored = &workingKey{stored: &corev1.Secret{}}
	} else if err != nil {
		return 0, err
	}
	if p.key != nil && !p.view.Problem.Exists() {
		if err := p.withdrawAll(ctx); err != nil && !errors.Is(err, headscale.ErrFileMode) {
			failure := failureOf(err)
			failure.Message = fmt.Sprintf("deletion waits until the TailnetGrants have left the policy; to give that up, remove the finalizer %s. %s",
				kube.Finalizer, failure.Message)
			p.conditions.Set(v1alpha1.ConditionPolicyApplied, metav1.ConditionFalse, failure)
			return max(p.untilPoll(), time.Millisecond), p.writeStatus(ctx, before)
		}
		if needed, err := p.stillNeeded(ctx); needed || err != nil {
			return minPollGap, err
		}
		if err := p.expireAll(ctx, stored); err != nil {
			p.fail(p.explain(err))
		}
	}
	switch problem := p.view.Problem; {
	case !problem.Exists(), p.key == nil && stored.secret == "" && !stored.hasLeftovers():
	case problem.Reason == v1alpha1.ReasonAPIUnreachable:
		p.conditions = before.Status.Conditions
		return max(p.untilPoll(), time.Millisecond), p.writeStatus(ctx, before)
	case problem.Reason != v1alpha1.ReasonNoAPIKey:
		prefix, _ := headscale.APIKeyPrefix(stored.secret)
		p.Cluster.Event(ctx, p.object, corev1.EventTypeWarning, kube.Becausef(v1alpha1.ReasonKeyLeftBehind,
			"expire the working API key, whose prefix is %s, by hand: %s", prefix, problem.Message))
	}
	if p.view.Problem.Exists() && before.Status.Policy.AppliedHash != "" {
		p.Cluster.Event(ctx, p.object, corev1.EventTypeWarning, kube.Because(v1alpha1.ReasonApplyFailed,
			"there is no way to Headscale, so any TailnetGrant in the live policy stays there; remove it by hand: "+p.view.Problem.Message))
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

// stillNeeded reports whether objects of this Tailnet may be about to use its key.
func (p *pass) stillNeeded(ctx context.Context) (bool, error) {
	age := time.Since(p.object.DeletionTimestamp.Time)
	input, err := p.Planner.Read(ctx, p.object.Name)
	if err != nil || age > maxLinger {
		return false, err
	}
	needs := func(object client.Object, tailnet v1alpha1.NameRef) bool {
		return tailnet.Name == p.object.Name && (age < minLinger || object.GetDeletionTimestamp() != nil)
	}
	all := input.Objects
	return slices.ContainsFunc(all.Ingresses, func(o *v1alpha1.TailnetIngress) bool { return needs(o, o.Spec.TailnetRef) }) ||
		slices.ContainsFunc(all.Egresses, func(o *v1alpha1.TailnetEgress) bool { return needs(o, o.Spec.TailnetRef) }) ||
		slices.ContainsFunc(all.Gateways, func(o *v1alpha1.TailnetGateway) bool { return needs(o, o.Spec.TailnetRef) }), nil
}
