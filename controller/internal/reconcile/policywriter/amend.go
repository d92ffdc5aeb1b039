package policywriter

import (
	"cmp"
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/policywriter/policyrecord"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/policywriter/rejection"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
	"github.com/tailmoor/tailmoor/controller/internal/store"
	"github.com/tailmoor/tailmoor/controller/internal/texts"
)

// endGrants withdraws the TailnetGrants of a Tailnet that is not writing, and adds a failure to the
// reason why it is not.
func (w *Writer) endGrants(ctx context.Context, obstacle plan.Problem) (plan.Problem, error) {
	if w.Session.Health().Unwritable().Exists() || !w.record.MayHaveGrants(w.live()) ||
		w.record.Server != w.Session.Address() {
		w.withdrawFailure = nil
		return obstacle, nil
	}
	// It is tried once after each reading.
	if w.withdrawFailure == nil || w.Session.PolledSince(w.withdrawTried) {
		err := w.withdrawGrants(ctx)
		if kube.Raced(err) {
			return obstacle, err
		}
		w.withdrawFailure = err
		w.withdrawTried = time.Now()
	}
	if w.withdrawFailure == nil {
		return obstacle, nil
	}
	return condition.Becausef(v1alpha1.ReasonApplyFailed,
		"the Tailnet no longer writes the policy, and its TailnetGrants "+
			"could not be taken out of it yet: %v", w.withdrawFailure), nil
}

// withdrawGrants takes the TailnetGrants out of a policy that we no longer write, since nothing
// would end them later.
func (w *Writer) withdrawGrants(ctx context.Context) error {
	if err := w.reread(ctx); err != nil || !w.record.MayHaveGrants(w.live()) {
		return err
	}
	known := w.record.Knows(w.live().Document)
	text, err := w.record.WithoutGrants(w.live())
	if err != nil {
		return err
	}
	if err := w.put(ctx, text); err != nil {
		return err
	}
	if known {
		cmp.Or(w.record.Sent, w.record.Live).Hash = w.live().Hash()
	}
	w.record.Withdrawn = true
	w.record.Changed = true
	return nil
}

// LeaveServer withdraws the TailnetGrants from a Headscale that the Tailnet no longer names. Call it
// before the session follows the spec. If it fails, the first Sync with the new server reports that.
func (w *Writer) LeaveServer(ctx context.Context, tailnet *v1alpha1.Tailnet) {
	w.tailnet = tailnet
	if w.record == nil || w.Session.Server() == tailnet.Spec.Server || !w.Session.HasKey() {
		return
	}
	if !w.Session.Health().Unwritable().Exists() && w.record.MayHaveGrants(w.live()) && w.withdrawGrants(ctx) == nil {
		_ = w.saveRecord(ctx)
	}
}

// WithdrawAll takes all that objects have added out of the live policy, and our mark. It returns why
// that is to be tried again. Its only error is a lost race.
func (w *Writer) WithdrawAll(ctx context.Context, tailnet *v1alpha1.Tailnet, planned store.Plan) (plan.Problem, error) {
	w.tailnet = tailnet
	switch err := w.withdrawAll(ctx, planned); {
	case kube.Raced(err):
		return plan.Problem{}, err
	case errors.Is(err, headscale.ErrFileMode):
		// The policy that we wrote is no longer the one in force.
		return plan.Problem{}, nil
	default:
		return failureOf(err), nil
	}
}

func (w *Writer) withdrawAll(ctx context.Context, planned store.Plan) error {
	if err := w.loadRecord(ctx); err != nil {
		return err
	}
	w.recoverRecord(planned.Input, planned.FormerPolicy)
	if len(w.record.Revisions()) == 0 {
		return nil
	}
	if err := w.reread(ctx); err != nil {
		return err
	}
	live := w.live()
	if live.OtherWriter != "" || !live.Marked && w.record.Live == nil {
		return nil // Another writer has replaced all of it.
	}
	text, err := w.record.WithoutEntries(live)
	if err != nil {
		return err
	}
	if err := w.put(ctx, text); err != nil {
		return err
	}
	// What looks like ours from now on is not. The record goes with the Tailnet, saved or not.
	w.record = &policyrecord.Record{Server: w.Session.Address(), Changed: true}
	_ = w.saveRecord(ctx)
	return nil
}

// amendToward carries the plan's changes over to a live policy that must not be replaced, because
// something could not be saved.
func (w *Writer) amendToward(ctx context.Context, rendered *plan.Policy) error {
	last := *w.record.Live
	toward := func(wanted policyrecord.Revision) error {
		text, next, err := w.record.Toward(w.live(), wanted, rendered.Entries)
		if err == nil {
			err = w.put(ctx, text)
		}
		if err == nil {
			w.record.NoteWriting(next, w.tailnet.Generation)
		}
		return err
	}
	err := toward(*w.revisionOf(rendered))
	if errors.Is(err, headscale.ErrPolicyRejected) {
		// The changes don't fit what people have made of the policy. Grants end all the same.
		return toward(last)
	}
	return err
}

// put makes an amended text the live policy. What Headscale refuses it for becomes a comment.
func (w *Writer) put(ctx context.Context, text string) error {
	before := w.live().Text
	if text == before {
		return nil
	}
	document, err := policy.Parse([]byte(text))
	if err != nil {
		return err
	}
	omissions, err := rejection.RequiredOmissions(ctx, w.Session.Client(), document)
	if err != nil {
		return err
	}
	text, err = policyrecord.CommentOut(text, document, omissions)
	if err != nil {
		return err
	}
	// The checks took time, in which someone may have edited the policy.
	if err := w.reread(ctx); err != nil {
		return err
	} else if w.live().Text != before {
		return kube.ErrStale
	}
	if err := w.Session.WritePolicy(ctx, text, document.Omitting(omissions)); err != nil {
		return err
	}
	if len(omissions) > 0 {
		w.Cluster.Event(ctx, w.tailnet, corev1.EventTypeWarning, condition.Because(v1alpha1.ReasonPolicyRejected,
			"so that access could end, these became comments in the live policy: "+condition.Join(texts.Of(omissions))))
	}
	return nil
}
