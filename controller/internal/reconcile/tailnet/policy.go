package tailnet

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/planner"
)

// syncPolicy brings Headscale's policy and approvals in line with the plan, as
// far as it may, and reports on them.
func (p *pass) syncPolicy(ctx context.Context) error {
	input, result, err := p.planPolicy(ctx)
	if err != nil {
		return err
	}
	p.reportSplitDNS(result)
	p.reportRollout(result.Rollout)
	var obstacle plan.Problem
	if result.Policy == nil || result.Policy.WriteProblem.Exists() {
		obstacle, err = p.onlyRender(ctx, result.Policy)
	} else {
		result, obstacle, err = p.apply(ctx, input, result)
	}
	if err != nil {
		return err
	}
	if !p.record.Writing {
		obstacle, err = p.endGrants(ctx, obstacle)
		if err != nil {
			return err
		}
	}
	if err := p.saveRecord(ctx); kube.Raced(err) {
		return err
	} else if err != nil {
		obstacle = cmp.Or(obstacle, failureOf(err))
	}
	p.publishRejections(obstacle)
	if result.Policy != nil {
		p.reportPolicy(result.Policy, obstacle, input.Partial(result))
		return nil
	}
	p.object.Status.Policy = v1alpha1.PolicyStatus{LiveHash: p.liveHash()}
	if obstacle.Exists() {
		p.conditions.Set(v1alpha1.ConditionPolicyApplied, metav1.ConditionFalse, obstacle)
	}
	return nil
}

// planPolicy plans under what is known of Headscale's objections and of our earlier writes.
func (p *pass) planPolicy(ctx context.Context) (planner.Input, *plan.Result, error) {
	input, err := p.Planner.Read(ctx, p.object.Name)
	if err != nil {
		return input, nil, err
	}
	if err := p.loadRecord(ctx); err != nil {
		return input, nil, err
	}
	untouched := input.View.Reading != nil && p.record.knows(input.View.Reading.Policy)
	if p.record.Writing || untouched && p.object.Spec.Policy.Mode == v1alpha1.PolicyModeApply {
		// The ConfigMap of the accepted base may be gone or behind, or have one that DryRun did not check.
		input.Observed.AcceptedBase = cmp.Or(p.record.Sent.base(), p.record.Live.base(), input.Observed.AcceptedBase)
	}
	started := time.Now()
	result := p.rejections.plan(input)
	p.throttledUntil = planner.ThrottleUntil(started, result)
	p.nextChange = result.NextChange
	if t := result.Tailnet; t == nil || t.UID != p.object.UID || t.Generation != p.object.Generation {
		return input, nil, kube.ErrStale
	}
	p.recoverRecord(input, result.Policy)
	p.followLive(ctx)
	p.rejections.liveBase = p.record.Live.base()
	return input, result, nil
}

// planAsLive plans a Tailnet that is being deleted as if it were not.
func planAsLive(input planner.Input, name string) *plan.Result {
	input.Objects.Tailnets = slices.Clone(input.Objects.Tailnets)
	for i, tailnet := range input.Objects.Tailnets {
		if tailnet.Name == name {
			input.Objects.Tailnets[i] = tailnet.DeepCopy()
			input.Objects.Tailnets[i].DeletionTimestamp = nil
		}
	}
	return plan.Plan(input.Objects, input.Observed, time.Now())
}

// onlyRender is for a Tailnet whose objects say that it does not write. It returns why not. Its
// render is nil if it has no base.
func (p *pass) onlyRender(ctx context.Context, rendered *plan.Policy) (plan.Problem, error) {
	p.record.stopWriting()
	p.rejections = rejections{}
	p.otherWriter = ""
	if rendered != nil {
		// Nobody will check this base, so being well-formed is all that it can be.
		if err := p.acceptBase(ctx, rendered); kube.Raced(err) {
			return plan.Problem{}, err
		}
		return rendered.WriteProblem, nil
	}
	p.appliedHash = ""
	p.appliedAt = time.Time{}
	var problem plan.Problem
	if p.object.Spec.Policy.Mode == v1alpha1.PolicyModeApply {
		problem = kube.Because(v1alpha1.ReasonBaseMissing, "spec.policy.mode is Apply, but nothing is written without "+
			"a base policy; set spec.policy.baseConfigMap, tagOwners and routeApprovers, or set the mode to DryRun")
	}
	// Were the policy turned on again long after, this base would be out of date.
	return problem, p.forgetBase(ctx)
}

// endGrants withdraws the TailnetGrants of a Tailnet that is not writing, and adds a failure to the
// reason why it is not.
func (p *pass) endGrants(ctx context.Context, obstacle plan.Problem) (plan.Problem, error) {
	if p.unwritable().Exists() || !p.mayHaveGrants() || p.record.Server != p.server() {
		p.withdrawFailure = nil
		return obstacle, nil
	}
	// It is tried once after each reading.
	if p.withdrawFailure == nil || !p.withdrawTried.After(p.pollStarted) {
		err := p.withdrawGrants(ctx)
		if kube.Raced(err) {
			return obstacle, err
		}
		p.withdrawFailure = err
		p.withdrawTried = time.Now()
	}
	if p.withdrawFailure == nil {
		return obstacle, nil
	}
	return kube.Becausef(v1alpha1.ReasonApplyFailed, "the Tailnet no longer writes the policy, and its TailnetGrants "+
		"could not be taken out of it yet: %v", p.withdrawFailure), nil
}

// unwritable says why Headscale takes no policy just now.
func (p *pass) unwritable() plan.Problem {
	switch problem := p.view.Problem; {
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
	}
	return plan.Problem{}
}

// obstacle says why the render can't be written.
func (p *pass) obstacle(rendered *plan.Policy) plan.Problem {
	switch problem := p.unwritable(); {
	case problem.Exists():
		return problem
	case rendered.Document == nil && p.rejections.base != "":
		return kube.Because(v1alpha1.ReasonPolicyRejected,
			"Headscale refuses the base policy, and the old policy stays: "+p.rejections.base)
	case rendered.Document == nil:
		return kube.Because(v1alpha1.ReasonApplyFailed,
			"nothing is written without a base policy; see the condition PolicyRendered")
	}
	return p.hold(rendered.Document)
}

// apply writes the render unless it is live. It returns the plan that it came to, and why that is
// not live. Its only error is a lost race.
func (p *pass) apply(
	ctx context.Context, input planner.Input, result *plan.Result,
) (*plan.Result, plan.Problem, error) {
	var err error
	obstacle := p.obstacle(result.Policy)
	if obstacle.Reason == v1alpha1.ReasonOverwriteHeld && p.rejections.heldHash != result.Policy.Document.Hash() {
		// The admin is to consent to what would really be written.
		result, err = p.rejections.validate(ctx, p.api(), input, result)
		if err != nil {
			return result, failureOf(err), nil
		}
		p.rejections.heldHash = result.Policy.Document.Hash()
		obstacle = p.obstacle(result.Policy)
	}
	if obstacle.Exists() {
		p.writeFailure = plan.Problem{}
		return result, obstacle, nil
	}
	switch hash := result.Policy.Document.Hash(); {
	case p.inSync(result.Policy):
		p.noteLive(revisionOf(result.Policy, p.rejections.omissions()))
		err = p.acceptBase(ctx, result.Policy)
	case p.writeFailure.Exists() && hash == p.writeHash && p.writeTried.After(p.pollStarted):
		return result, p.writeFailure, nil // It is tried once after each reading.
	default:
		err = p.confirm(ctx, input)
		if err == nil {
			result, err = p.rejections.validate(ctx, p.api(), input, result)
		}
		if err == nil {
			err = p.write(ctx, input, result.Policy)
		}
	}
	if kube.Raced(err) {
		return result, plan.Problem{}, err
	}
	p.writeFailure = failureOf(err)
	p.writeTried = time.Now()
	if result.Policy.Document != nil {
		p.writeHash = result.Policy.Document.Hash()
	}
	if err == nil {
		// Under another policy than the render, a route may be open to anyone.
		p.approve(ctx, result.Approvals)
	}
	return result, p.writeFailure, nil
}

func failureOf(err error) plan.Problem {
	switch {
	case err == nil:
		return plan.Problem{}
	case errors.Is(err, headscale.ErrPolicyRejected) && !errors.Is(err, errUnsaved):
		return kube.Because(v1alpha1.ReasonPolicyRejected,
			"Headscale refuses the render, and the old policy stays: "+err.Error())
	case errors.Is(err, headscale.ErrFileMode):
		return kube.Because(v1alpha1.ReasonPolicyModeFile, inFileMode)
	}
	return kube.Because(v1alpha1.ReasonApplyFailed, err.Error())
}

// publishRejections lets the planner make the same plan, and tell objects what they are waiting for.
func (p *pass) publishRejections(obstacle plan.Problem) {
	held := ""
	if obstacle.Reason == v1alpha1.ReasonOverwriteHeld || obstacle.Reason == v1alpha1.ReasonNotPolicyWriter {
		held = obstacle.Reason
	}
	if p.setRejections() || p.view.Held != held {
		p.view.Held = held
		p.Views.Publish(p.object.Name, p.view)
	}
}

// setRejections puts the rejections in the view, and reports whether that has changed it.
func (p *pass) setRejections() bool {
	messages := p.rejections.messages()
	omissions := p.rejections.omissions()
	same := p.view.BaseRejection == p.rejections.base && maps.Equal(p.view.Rejections, messages) &&
		slices.Equal(p.view.Omissions, omissions)
	p.view.BaseRejection = p.rejections.base
	p.view.Rejections = messages
	p.view.Omissions = omissions
	return !same
}
