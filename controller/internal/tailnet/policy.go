package tailnet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/planner"
	"github.com/tailmoor/tailmoor/controller/plan"
	"github.com/tailmoor/tailmoor/controller/policy"
)

// syncPolicy brings Headscale's policy and approvals in line with the plan, as
// far as it may, and reports on them.
func (p *pass) syncPolicy(ctx context.Context) error {
	input, err := p.Planner.Read(ctx, p.object.Name)
	if err != nil {
		return err
	}
	input.Objects.Leaving = p.deleting()
	started := time.Now()
	result := p.judged.plan(input)
	p.restUntil = planner.RestAfter(started, result)
	p.nextChange, p.hasGrants = result.NextChange, len(result.Grants) > 0
	if t := result.Tailnet; t == nil || t.UID != p.object.UID || t.Generation != p.object.Generation {
		return kube.ErrStale
	}
	p.reportSplitDNS(result)
	p.reportRollout(result.Rollout)
	if result.Policy == nil {
		p.object.Status.Policy = v1alpha1.PolicyStatus{LiveHash: p.liveHash()}
		p.judged, p.writeFailure, p.appliedHash, p.appliedAt = judgement{}, plan.Problem{}, "", time.Time{}
		p.publishJudgement()
		// Were the policy turned on again long after, this base would be out of date.
		return p.forgetBase(ctx)
	}
	obstacle := p.obstacle(result.Policy)
	switch {
	case !obstacle.Exists():
		if result, err = p.apply(ctx, input, result); err != nil {
			return err
		}
		// Under another policy than the render, a route may be open to anyone.
		if obstacle = p.writeFailure; !obstacle.Exists() {
			p.approve(ctx, result.Approvals)
		}
	case result.Policy.WriteProblem.Exists():
		// Nobody will check this base, so being well-formed is all that it can be.
		p.judged, p.writeFailure = judgement{}, plan.Problem{}
		if err := p.acceptBase(ctx, result.Policy); kube.Raced(err) {
			return err
		}
	default:
		p.writeFailure = plan.Problem{}
	}
	p.unwritten = obstacle
	p.publishJudgement()
	p.reportPolicy(result.Policy, obstacle, input.Partial(result))
	return nil
}

// obstacle says why the render can't be written.
func (p *pass) obstacle(rendered *plan.Policy) plan.Problem {
	switch problem := p.view.Problem; {
	case rendered.WriteProblem.Exists():
		return rendered.WriteProblem
	case problem.Reason == v1alpha1.ReasonNoAPIKey:
		return problem
	case problem.Exists():
		return kube.Because(v1alpha1.ReasonApplyFailed, problem.Message)
	case p.live.FileMode:
		return kube.Because(v1alpha1.ReasonPolicyModeFile, inFileMode)
	case p.probeFailure.Exists():
		return kube.Because(v1alpha1.ReasonApplyFailed, p.probeFailure.Message)
	case !p.canCheck:
		return kube.Because(v1alpha1.ReasonApplyFailed, lacksCheck)
	case rendered.Document == nil && p.judged.base != "":
		return kube.Because(v1alpha1.ReasonPolicyRejected, "Headscale refuses the base policy, and the old policy stays: "+p.judged.base)
	case rendered.Document == nil:
		return kube.Because(v1alpha1.ReasonApplyFailed, "nothing is written without a base policy; see the condition PolicyRendered")
	}
	return plan.Problem{}
}

func (p *pass) inSync(rendered *plan.Policy) bool {
	live := p.view.Reading.Policy
	return live != nil && rendered.Document != nil && live.Hash() == rendered.Document.Hash()
}

// apply writes the render unless it is live, and returns the plan that it came
// to. Any failure but a lost race is left in writeFailure.
func (p *pass) apply(ctx context.Context, input planner.Input, result *plan.Result) (*plan.Result, error) {
	var err error
	switch hash := result.Policy.Document.Hash(); {
	case p.inSync(result.Policy):
		p.noteLive(hash)
		err = p.acceptBase(ctx, result.Policy)
	case p.writeFailure.Exists() && hash == p.writeHash && p.writeTried.After(p.pollStarted):
		return result, nil // It is tried once after each reading.
	default:
		if err = p.confirm(ctx, input); err == nil {
			result, err = p.judged.vet(ctx, p.api(), input, result)
		}
		if err == nil {
			err = p.write(ctx, input, result.Policy)
		}
	}
	if kube.Raced(err) {
		return result, err
	}
	p.writeFailure, p.writeTried = plan.Problem{}, time.Now()
	if result.Policy.Document != nil {
		p.writeHash = result.Policy.Document.Hash()
	}
	switch {
	case errors.Is(err, headscale.ErrPolicyRejected):
		p.writeFailure = kube.Because(v1alpha1.ReasonPolicyRejected, "Headscale refuses the render, and the old policy stays: "+err.Error())
	case errors.Is(err, headscale.ErrFileMode):
		p.writeFailure = kube.Because(v1alpha1.ReasonPolicyModeFile, inFileMode)
	case err != nil:
		p.writeFailure = kube.Because(v1alpha1.ReasonApplyFailed, err.Error())
	}
	return result, nil
}

// confirm fails with ErrStale if the Tailnet or a base has changed since the
// input was read. Other objects are not held to that: each change to one brings
// another write, and a tenant who keeps editing must not hold this one up.
func (p *pass) confirm(ctx context.Context, input planner.Input) error {
	live := &v1alpha1.Tailnet{}
	if err := p.Cluster.Live.Get(ctx, client.ObjectKeyFromObject(p.object), live); client.IgnoreNotFound(err) != nil {
		return err
	}
	if live.UID != p.object.UID || live.Generation != p.object.Generation {
		return kube.ErrStale
	}
	for _, name := range []string{p.object.Spec.Policy.BaseConfigMap, planner.AcceptedBaseName(p.object.Name)} {
		base := &corev1.ConfigMap{}
		if err := p.Cluster.Live.Get(ctx, p.own(name), base); client.IgnoreNotFound(err) != nil {
			return err
		}
		if base.Data[plan.KeyPolicy] != input.Objects.ConfigMaps[name][plan.KeyPolicy] {
			return kube.ErrStale
		}
	}
	return nil
}

// write stores a render that has passed policy/check.
func (p *pass) write(ctx context.Context, input planner.Input, rendered *plan.Policy) error {
	// The last reading may be seconds old, and this text is about to be lost.
	live, err := p.readPolicy(ctx)
	if err != nil {
		return err
	} else if p.live.FileMode {
		return headscale.ErrFileMode
	}
	if err := p.confirm(ctx, input); err != nil {
		return err
	}
	// This comes first, so that the base to fall back on is never older than the live one.
	if err := p.acceptBase(ctx, rendered); err != nil {
		return err
	}
	hash := rendered.Document.Hash()
	if live == nil || live.Hash() != hash {
		if err := p.overwrite(ctx, live, rendered.Document); err != nil {
			return err
		}
		p.appliedHash, p.appliedAt = hash, time.Now()
		// The write has run the auto-approvers.
		p.Views.Refresh(p.object.Name)
	}
	p.noteLive(hash)
	// Agents are waiting for their tags, so the view does not wait for a poll.
	reading := *p.view.Reading
	reading.Policy = rendered.Document
	p.view.Reading, p.view.BaseRejection, p.view.Rejections = &reading, p.judged.base, p.judged.messages()
	p.Views.Publish(p.object.Name, p.view)
	return nil
}

func (p *pass) lastApplied() string { return cmp.Or(p.appliedHash, p.object.Status.Policy.AppliedHash) }

// noteLive records that the render with this hash is the live policy.
func (p *pass) noteLive(hash string) {
	if hash != p.lastApplied() {
		p.appliedHash, p.appliedAt = hash, time.Time{}
	}
	p.sentHash = ""
}

// overwrite replaces the live policy, which is nil if it could not be parsed.
// What someone else wrote is saved first.
func (p *pass) overwrite(ctx context.Context, live, rendered *policy.Document) error {
	first, err := p.keepPrevious(ctx)
	if err != nil {
		return fmt.Errorf("the live policy could not be saved, so it is not overwritten: %w", err)
	}
	if live != nil && live.Hash() == p.sentHash {
		p.noteLive(p.sentHash)
	}
	applied := p.lastApplied()
	byHand := (live == nil || live.Hash() != applied) && (applied != "" || !first)
	var kept string
	if byHand {
		kept = p.keepOverwritten(ctx)
	}
	p.sentHash = rendered.Hash()
	if err := p.api().SetPolicy(ctx, rendered.Text()); err != nil {
		return err
	}
	if byHand {
		p.Cluster.Event(ctx, p.object, corev1.EventTypeWarning, kube.Because(v1alpha1.ReasonPolicyDriftOverwritten,
			"a change made in Headscale by hand was overwritten; make it in the base policy instead; "+kept))
	}
	return nil
}

func (p *pass) publishJudgement() {
	if rejections := p.judged.messages(); p.view.BaseRejection != p.judged.base || !maps.Equal(p.view.Rejections, rejections) {
		p.view.BaseRejection, p.view.Rejections = p.judged.base, rejections
		p.Views.Publish(p.object.Name, p.view)
	}
}
