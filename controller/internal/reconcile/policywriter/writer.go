package policywriter

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/policywriter/policyrecord"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/policywriter/rejection"
	"github.com/tailmoor/tailmoor/controller/internal/source/session"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
	"github.com/tailmoor/tailmoor/controller/internal/status/tailnetstatus"
	"github.com/tailmoor/tailmoor/controller/internal/store"
)

// A Writer belongs to one connection of a session, and is used by one goroutine at a time. All that it
// remembers can be found out again.
type Writer struct {
	Cluster *kube.Cluster
	Session *session.Session

	// tailnet is that of the call under way.
	tailnet *v1alpha1.Tailnet
	// record is nil until it was loaded.
	record     *policyrecord.Record
	rejections rejection.Set
	// otherWriter is the writer whose mark was seen last. It stays if a hand edit removes the mark.
	otherWriter string
	// heldHash is that of the last render that was accepted while its write was held.
	heldHash string
	// applied covers for a status write that was lost.
	applied tailnetstatus.Applied
	// revision is that of the render revised.
	revised  *plan.Policy
	revision *policyrecord.Revision

	// writeFailure is that of the last attempt to write writeHash, at writeTried.
	writeFailure plan.Problem
	writeHash    string
	writeTried   time.Time
	// withdrawFailure is that of the last attempt to withdraw the TailnetGrants, at withdrawTried.
	withdrawFailure error
	withdrawTried   time.Time
	// approvedAt is the time of the reading whose approvals were last made.
	approvedAt time.Time
}

// Failing reports whether the last attempt to write has failed.
func (w *Writer) Failing() bool { return w.writeFailure.Exists() }

func (w *Writer) live() policyrecord.Live {
	text, document := w.Session.LivePolicy()
	return w.record.Look(w.tailnet.UID, text, document)
}

// Sync brings Headscale's policy and approvals in line with the plan, as far as it may. The plan must
// have been made from the session's present snapshot. What Sync learns goes into the next snapshot.
// It clears the Tailnet's applied hash if that is of another server.
func (w *Writer) Sync(
	ctx context.Context, tailnet *v1alpha1.Tailnet, planned store.Plan,
) (*tailnetstatus.Policy, error) {
	w.tailnet = tailnet
	if err := w.loadRecord(ctx); err != nil {
		return nil, err
	}
	w.rejections.WrittenBase = w.record.WrittenBase(tailnet.Spec.Policy.Mode, w.live().Document)
	w.recoverRecord(planned.Input, planned.Policy)
	w.followLive(ctx)

	rendered, obstacle, err := w.converge(ctx, planned)
	if err == nil && !w.record.Writing {
		obstacle, err = w.endGrants(ctx, obstacle)
	}
	if err == nil {
		unsaved := w.saveRecord(ctx)
		obstacle = cmp.Or(obstacle, failureOf(unsaved))
		if kube.Raced(unsaved) {
			err = unsaved
		}
	}
	feedback := w.publishFeedback(obstacle, err == nil)
	if err != nil {
		return nil, err
	}
	outcome := &tailnetstatus.Policy{
		Rendered: rendered,
		Partial:  planned.Input.Partial(planned.Result),
		Obstacle: cmp.Or(obstacle, w.rejections.Shortfall()),
		Rejected: feedback.Rejections,
		LiveHash: cmp.Or(w.live().Hash(), tailnet.Status.Policy.LiveHash),
		Applied:  w.applied,
	}
	if !w.Session.Snapshot().Problem.Exists() {
		outcome.LiveHash = w.live().Hash()
	}
	return outcome, nil
}

// publishFeedback lets the planner come to the same render, and tell objects what they are waiting for.
func (w *Writer) publishFeedback(obstacle plan.Problem, obstacleKnown bool) plan.Feedback {
	w.rejections.WrittenBase = w.record.WrittenBase(w.tailnet.Spec.Policy.Mode, w.live().Document)
	feedback := w.rejections.Feedback()
	if !obstacleKnown {
		feedback.Held = w.Session.Snapshot().Feedback.Held
	} else if obstacle.Reason == v1alpha1.ReasonOverwriteHeld || obstacle.Reason == v1alpha1.ReasonNotPolicyWriter {
		feedback.Held = obstacle.Reason
	}
	w.Session.SetFeedback(feedback)
	return feedback
}

// converge returns the render that it came to, and why that is not live.
func (w *Writer) converge(ctx context.Context, planned store.Plan) (*plan.Policy, plan.Problem, error) {
	if planned.Policy == nil || planned.Policy.WriteProblem.Exists() {
		return w.onlyRender(ctx, planned.Policy)
	}
	w.rejections.LiveBase = w.record.Live.BaseOrNil()
	rendered := w.rejections.Review(planned.Policy, w.Session.Snapshot().Reading)
	obstacle := w.obstacle(rendered)
	if obstacle.Reason == v1alpha1.ReasonOverwriteHeld && w.heldHash != rendered.Document.Hash() {
		// The admin is to consent to what would really be written.
		var err error
		rendered, err = w.validate(ctx, rendered)
		if err != nil {
			return rendered, failureOf(err), nil
		}
		w.heldHash = rendered.Document.Hash()
		obstacle = w.obstacle(rendered)
	}
	if obstacle.Exists() {
		w.writeFailure = plan.Problem{}
		return rendered, obstacle, nil
	}
	return w.apply(ctx, planned, rendered)
}

// onlyRender is for a Tailnet whose objects say that it does not write. Its render is nil if it has no base.
func (w *Writer) onlyRender(ctx context.Context, rendered *plan.Policy) (*plan.Policy, plan.Problem, error) {
	w.record.StopWriting()
	w.rejections = rejection.Set{}
	w.otherWriter = ""
	w.heldHash = ""
	if rendered != nil {
		rendered = rendered.Under(plan.Feedback{})
		// Nobody will check this base, so being well-formed is all that it can be.
		if err := w.acceptBase(ctx, rendered); kube.Raced(err) {
			return nil, plan.Problem{}, err
		}
		return rendered, rendered.WriteProblem, nil
	}
	w.applied = tailnetstatus.Applied{}
	var problem plan.Problem
	if w.tailnet.Spec.Policy.Mode == v1alpha1.PolicyModeApply {
		problem = condition.Because(v1alpha1.ReasonBaseMissing,
			"spec.policy.mode is Apply, but nothing is written without a base policy; "+
				"set spec.policy.baseConfigMap, tagOwners and routeApprovers, or set the mode to DryRun")
	}
	// Were the policy turned on again long after, this base would be out of date.
	return nil, problem, w.forgetBase(ctx)
}

// obstacle says why the render can't be written.
func (w *Writer) obstacle(rendered *plan.Policy) plan.Problem {
	switch problem, objection := w.Session.Health().Unwritable(), w.rejections.Feedback().BaseRejection; {
	case problem.Exists():
		return problem
	case rendered.Document == nil && objection != "":
		return condition.Because(v1alpha1.ReasonPolicyRejected,
			"Headscale refuses the base policy, and the old policy stays: "+objection)
	case rendered.Document == nil:
		return condition.Because(v1alpha1.ReasonApplyFailed,
			"nothing is written without a base policy; see the condition PolicyRendered")
	}
	return w.hold(rendered.Document)
}

func (w *Writer) validate(ctx context.Context, rendered *plan.Policy) (*plan.Policy, error) {
	return w.rejections.Validate(ctx, w.Session.Client(), rendered, w.Session.Snapshot().Reading)
}

// apply writes the render unless it is live. Its only error is a lost race.
func (w *Writer) apply(
	ctx context.Context, planned store.Plan, rendered *plan.Policy,
) (*plan.Policy, plan.Problem, error) {
	var err error
	switch {
	case w.inSync(rendered):
		w.noteLive(w.revisionOf(rendered))
		err = w.acceptBase(ctx, rendered)
	case w.Failing() && rendered.Document.Hash() == w.writeHash && !w.Session.PolledSince(w.writeTried):
		return rendered, w.writeFailure, nil // It is tried once after each reading.
	default:
		rendered, err = w.validateAndWrite(ctx, planned, rendered)
	}
	if kube.Raced(err) {
		return nil, plan.Problem{}, err
	}
	w.writeFailure = failureOf(err)
	w.writeTried = time.Now()
	if rendered.Document != nil {
		w.writeHash = rendered.Document.Hash()
	}
	// Under another policy than the planned one, a route may be open to anyone.
	if err == nil && rendered.Document.Equal(planned.Policy.Document) {
		w.approve(ctx, planned.Approvals)
	}
	return rendered, w.writeFailure, nil
}

func (w *Writer) validateAndWrite(
	ctx context.Context, planned store.Plan, rendered *plan.Policy,
) (*plan.Policy, error) {
	if err := w.confirm(ctx, planned.Input); err != nil {
		return rendered, err
	}
	rendered, err := w.validate(ctx, rendered)
	if err != nil {
		return rendered, err
	}
	if !rendered.Base.Equal(planned.Policy.Base) {
		// Which objects are admitted depends on the base, so this waits for the next plan.
		return rendered, kube.ErrStale
	}
	return rendered, w.write(ctx, planned.Input, rendered)
}

func failureOf(err error) plan.Problem {
	switch {
	case err == nil:
		return plan.Problem{}
	case errors.Is(err, headscale.ErrPolicyRejected) && !errors.Is(err, errUnsaved):
		return condition.Because(v1alpha1.ReasonPolicyRejected,
			"Headscale refuses the render, and the old policy stays: "+err.Error())
	case errors.Is(err, headscale.ErrFileMode):
		return condition.Because(v1alpha1.ReasonPolicyModeFile, tailnetstatus.InFileMode)
	}
	return condition.Because(v1alpha1.ReasonApplyFailed, err.Error())
}
