package policywriter

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/policywriter/policyrecord"
	"github.com/tailmoor/tailmoor/controller/internal/source/objects"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
)

// inSync reports whether the live policy says what the render says, and has our mark if it ever had.
func (w *Writer) inSync(rendered *plan.Policy) bool {
	live := w.live()
	return rendered.Document.Equal(live.Document) && (live.Marked || w.record.Writer == "" && w.otherWriter == "")
}

func (w *Writer) hold(render *policy.Document) plan.Problem {
	return w.record.Hold(w.tailnet, w.live(), w.otherWriter, render)
}

// revisionOf is costly, and is asked for the same render after every poll.
func (w *Writer) revisionOf(rendered *plan.Policy) *policyrecord.Revision {
	if w.revised != rendered {
		w.revised = rendered
		w.revision = policyrecord.RevisionOf(rendered, w.rejections.Feedback().Omissions)
	}
	return new(*w.revision)
}

// confirm fails with ErrStale if the Tailnet or a base has changed since the
// input was read. Other objects are not held to that: each change to one brings
// another write, and a tenant who keeps editing must not hold this one up.
func (w *Writer) confirm(ctx context.Context, input objects.Input) error {
	live := &v1alpha1.Tailnet{}
	if err := w.Cluster.Live.Get(ctx, client.ObjectKeyFromObject(w.tailnet), live); client.IgnoreNotFound(err) != nil {
		return err
	}
	if live.UID != w.tailnet.UID || live.Generation != w.tailnet.Generation {
		return kube.ErrStale
	}
	for _, name := range []string{w.tailnet.Spec.Policy.BaseConfigMap, objects.AcceptedBaseName(w.tailnet.Name)} {
		base := &corev1.ConfigMap{}
		if err := w.Cluster.Live.Get(ctx, w.Cluster.Own(name), base); client.IgnoreNotFound(err) != nil {
			return err
		}
		if base.Data[plan.KeyPolicy] != input.Objects.ConfigMaps[name][plan.KeyPolicy] {
			return kube.ErrStale
		}
	}
	return nil
}

// reread reads the policy again, because the last reading may be seconds old.
func (w *Writer) reread(ctx context.Context) error {
	err := w.Session.RereadPolicy(ctx)
	if err == nil {
		w.followLive(ctx)
	}
	return err
}

// write stores a render that policy/check has accepted.
func (w *Writer) write(ctx context.Context, input objects.Input, rendered *plan.Policy) error {
	if err := w.reread(ctx); err != nil {
		return err
	}
	if w.hold(rendered.Document).Exists() {
		return kube.ErrStale // The next Sync reports it.
	}
	if err := w.confirm(ctx, input); err != nil {
		return err
	}
	// This comes first, so that the base to fall back on is never older than the live one.
	err := w.acceptBase(ctx, rendered)
	next := w.revisionOf(rendered)
	switch {
	case err != nil:
	case w.inSync(rendered):
		w.noteLive(next)
	default:
		err = w.overwrite(ctx, next)
	}
	if errors.Is(err, errUnsaved) && !kube.Raced(err) && w.record.Writing {
		// Access must end all the same.
		return errors.Join(err, w.amendToward(ctx, rendered))
	}
	return err
}

// overwrite replaces the live policy. What someone else wrote is saved first, and so is what is sent.
func (w *Writer) overwrite(ctx context.Context, next *policyrecord.Revision) error {
	// A deleted Tailnet leaves the base alone, which its successor has no record of.
	isBase := next.Base != nil && w.live().Hash() == next.Base.Hash() && w.record.Live == nil
	byHand := !w.record.Knows(w.live().Document) && !isBase
	kept, err := w.keepLive(ctx)
	if err != nil {
		return fmt.Errorf("the live policy %w, so it is not overwritten: %w", errUnsaved, err)
	}
	if unanswered := w.record.Sent; !next.Equal(unanswered) || w.record.Changed {
		w.record.Sent = next
		w.record.Withdrawn = false
		w.record.Changed = true
		if err := w.saveRecord(ctx); err != nil {
			w.record.Sent = unanswered
			return err
		}
	}
	text := policyrecord.Mark(w.tailnet, w.Cluster.Namespace) + next.Render.Text()
	if err := w.Session.WritePolicy(ctx, text, next.Render); err != nil {
		return err
	}
	w.noteSent()
	w.applied.At = time.Now()
	if byHand && kept != "" {
		w.Cluster.Event(ctx, w.tailnet, corev1.EventTypeWarning,
			condition.Because(v1alpha1.ReasonPolicyDriftOverwritten,
				"a change made in Headscale by hand was overwritten; make it in the base policy instead; "+
					"its text is in the ConfigMap "+kept))
	}
	return nil
}
