package tailnet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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
	result := p.judged.plan(input)
	if t := result.Tailnet; t == nil || t.UID != p.object.UID || t.Generation != p.object.Generation {
		return kube.ErrStale
	}
	p.reportSplitDNS(result)
	status := &p.object.Status.Policy
	if reading := p.view.Reading; reading != nil && reading.Policy != nil {
		status.LiveHash = reading.Policy.Hash()
	}
	if result.Policy == nil {
		*status = v1alpha1.PolicyStatus{LiveHash: status.LiveHash}
		p.judged = judgement{}
		p.publishJudgement()
		return nil
	}
	obstacle := p.obstacle(result.Policy)
	if !obstacle.Exists() {
		if result, err = p.apply(ctx, input, result); err != nil {
			return err
		}
		obstacle = p.writeFailure
		p.approve(ctx, result.Approvals)
	} else if result.Policy.WriteProblem.Exists() {
		// Nobody will check this base, so being well-formed is all that it can be.
		p.judged, p.writeFailure = judgement{}, plan.Problem{}
		if err := p.acceptBase(ctx, result.Policy); kube.Raced(err) {
			return err
		}
	}
	p.publishJudgement()
	p.reportPolicy(result.Policy, obstacle)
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
		return because(v1alpha1.ReasonApplyFailed, problem.Message)
	case p.live.FileMode:
		return because(v1alpha1.ReasonPolicyModeFile, inFileMode)
	case p.probeFailure.Exists():
		return because(v1alpha1.ReasonApplyFailed, p.probeFailure.Message)
	case !p.canCheck:
		return because(v1alpha1.ReasonApplyFailed, lacksCheck)
	case rendered.Document == nil && p.judged.base != "":
		return because(v1alpha1.ReasonPolicyRejected, "Headscale refuses the base policy, and the old policy stays: "+p.judged.base)
	case rendered.Document == nil:
		return because(v1alpha1.ReasonApplyFailed, "nothing is written without a base policy; see the condition PolicyRendered")
	}
	return plan.Problem{}
}

func (p *pass) inSync(rendered *plan.Policy) bool {
	live := p.view.Reading.Policy
	return live != nil && rendered.Document != nil && live.Hash() == rendered.Document.Hash()
}

// apply writes the render unless it is live, and returns the plan that it came
// to. What Headscale fails at is left in writeFailure.
func (p *pass) apply(ctx context.Context, input planner.Input, result *plan.Result) (*plan.Result, error) {
	hash := result.Policy.Document.Hash()
	if p.inSync(result.Policy) {
		p.writeFailure, p.judged.live = plan.Problem{}, result.Policy.Entries
		if hash != cmp.Or(p.appliedHash, p.object.Status.Policy.AppliedHash) {
			p.appliedHash, p.appliedAt = hash, time.Time{}
		}
		return result, p.acceptBase(ctx, result.Policy)
	}
	if p.writeFailure.Exists() && hash == p.writeHash && p.writeTried.After(p.pollStarted) {
		return result, nil // It is tried once after each reading.
	}
	result, err := p.judged.vet(ctx, p.api(), input, result)
	if err == nil {
		err = p.write(ctx, result.Policy)
	}
	p.writeFailure, p.writeTried = plan.Problem{}, time.Now()
	if result.Policy.Document != nil {
		p.writeHash = result.Policy.Document.Hash()
	}
	switch {
	case kube.Raced(err):
		return result, err
	case errors.Is(err, headscale.ErrPolicyRejected):
		p.writeFailure = because(v1alpha1.ReasonPolicyRejected, "Headscale refuses the render, and the old policy stays: "+err.Error())
	case err != nil:
		p.writeFailure = because(v1alpha1.ReasonApplyFailed, err.Error())
	}
	return result, nil
}

// write stores a render that has passed policy/check.
func (p *pass) write(ctx context.Context, rendered *plan.Policy) error {
	if err := p.acceptBase(ctx, rendered); err != nil {
		return err
	}
	// The last reading may be seconds old, and this text is about to be lost.
	live, err := p.readPolicy(ctx)
	if err != nil {
		return err
	}
	hash := rendered.Document.Hash()
	if live == nil || live.Hash() != hash {
		base := p.object.Spec.Policy.BaseConfigMap
		if err := p.keepText(ctx, base+"-previous", "previous-policy", p.live.Text, false); err != nil {
			return fmt.Errorf("the live policy could not be saved, so it is not overwritten: %w", err)
		}
		if err := p.api().SetPolicy(ctx, rendered.Document.Text()); err != nil {
			return err
		}
		p.noteDrift(ctx, live)
		p.appliedAt = time.Now()
	}
	p.appliedHash, p.judged.live, p.object.Status.Policy.LiveHash = hash, rendered.Entries, hash
	// Agents are waiting for their tags, so the view does not wait for a poll.
	// One is needed all the same: the write has run the auto-approvers.
	reading := *p.view.Reading
	reading.Policy = rendered.Document
	p.view.Reading = &reading
	p.Views.Publish(p.object.Name, p.view)
	p.Views.Refresh(p.object.Name)
	return nil
}

// noteDrift tells of a change by hand that has just been overwritten.
func (p *pass) noteDrift(ctx context.Context, overwritten *policy.Document) {
	last := cmp.Or(p.appliedHash, p.object.Status.Policy.AppliedHash)
	if last == "" || overwritten != nil && overwritten.Hash() == last {
		return
	}
	name := p.object.Spec.Policy.BaseConfigMap + "-overwritten"
	kept := "its text is in the ConfigMap " + name
	if err := p.keepText(ctx, name, "overwritten-policy", p.live.Text, true); err != nil {
		kept = "its text could not be kept: " + err.Error()
	}
	p.Cluster.Event(ctx, p.object, corev1.EventTypeWarning, because(v1alpha1.ReasonPolicyDriftOverwritten,
		"a change made in Headscale by hand was overwritten; make it in the base policy instead; "+kept))
}

// acceptBase keeps the present base for when it is next missing or broken.
func (p *pass) acceptBase(ctx context.Context, rendered *plan.Policy) error {
	if rendered.BaseProblem.Exists() {
		return nil
	}
	return p.keepText(ctx, planner.AcceptedBaseName(p.object.Name), roleAcceptedBase, rendered.Base.Text(), true)
}

const roleAcceptedBase = "accepted-base"

// keepText puts a policy in a ConfigMap of ours. Only the accepted base goes
// with the Tailnet: the others are the admin's way back.
func (p *pass) keepText(ctx context.Context, name, role, text string, overwrite bool) error {
	uid := p.object.UID
	if role != roleAcceptedBase {
		uid = ""
	}
	desired := &corev1.ConfigMap{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"},
		ObjectMeta: p.ref().ChildMeta(uid, p.Cluster.Namespace, name),
		Data:       map[string]string{plan.KeyPolicy: text},
	}
	desired.Labels[plan.LabelRole] = role
	live, err := kube.Current(ctx, p.Cluster, desired)
	if !overwrite && live.Labels[plan.LabelRole] == role {
		return nil // Perhaps from another Tailnet that had this base.
	}
	if err == nil {
		_, err = kube.ApplyOver(ctx, p.Cluster, desired, live)
	}
	return err
}

func (p *pass) publishJudgement() {
	if rejections := p.judged.messages(); p.view.BaseRejection != p.judged.base || !maps.Equal(p.view.Rejections, rejections) {
		p.view.BaseRejection, p.view.Rejections = p.judged.base, rejections
		p.Views.Publish(p.object.Name, p.view)
	}
}
