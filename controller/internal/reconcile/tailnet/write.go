package tailnet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/planner"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
)

// writerState is the part of a session that is about writing the policy.
type writerState struct {
	// record is nil until it was loaded.
	record *policyRecord
	// otherWriter is the writer whose mark was seen last. It stays if a hand edit removes the mark.
	otherWriter string
	// withdrawFailure is that of the last attempt to withdraw the TailnetGrants, at withdrawTried.
	withdrawFailure error
	withdrawTried   time.Time
}

// inSync reports whether the live policy says what the render says, and has our mark if it ever had.
func (p *pass) inSync(rendered *plan.Policy) bool {
	live := p.view.Reading.Policy
	marked, _ := p.liveMark()
	return live != nil && live.Hash() == rendered.Document.Hash() &&
		(marked || p.record.Writer == "" && p.otherWriter == "")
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

// reread reads the policy again, because the last reading may be seconds old.
func (p *pass) reread(ctx context.Context) error {
	live, err := p.readPolicy(ctx)
	if err != nil {
		return err
	} else if p.live.FileMode {
		return headscale.ErrFileMode
	}
	p.setLive(live)
	p.followLive(ctx)
	return nil
}

func (p *pass) setLive(live *policy.Document) {
	reading := *p.view.Reading
	reading.Policy = live
	p.view.Reading = &reading
}

// write stores a render that policy/check has accepted.
func (p *pass) write(ctx context.Context, input planner.Input, rendered *plan.Policy) error {
	if err := p.reread(ctx); err != nil {
		return err
	}
	if p.hold(rendered.Document).Exists() {
		return kube.ErrStale // The next pass reports it.
	}
	if err := p.confirm(ctx, input); err != nil {
		return err
	}
	// This comes first, so that the base to fall back on is never older than the live one.
	err := p.acceptBase(ctx, rendered)
	next := revisionOf(rendered, p.rejections.omissions())
	switch {
	case err != nil:
	case p.inSync(rendered):
		p.noteLive(next)
		p.setRejections()
		p.Views.Publish(p.object.Name, p.view)
	default:
		err = p.overwrite(ctx, next)
	}
	if errors.Is(err, errUnsaved) && !kube.Raced(err) && p.record.Writing {
		// Access must end all the same.
		return errors.Join(err, p.amendToward(ctx, rendered))
	}
	return err
}

// overwrite replaces the live policy. What someone else wrote is saved first, and so is what is sent.
func (p *pass) overwrite(ctx context.Context, next *revision) error {
	// A deleted Tailnet leaves the base alone, which its successor has no record of.
	isBase := next.Base != nil && p.liveHash() == next.Base.Hash() && p.record.Live == nil
	byHand := !p.record.knows(p.view.Reading.Policy) && !isBase
	kept, err := p.keepLive(ctx)
	if err != nil {
		return fmt.Errorf("the live policy %w, so it is not overwritten: %w", errUnsaved, err)
	}
	if unanswered := p.record.Sent; !next.equal(unanswered) || p.record.changed {
		p.record.Sent = next
		p.record.Withdrawn = false
		p.record.changed = true
		if err := p.saveRecord(ctx); err != nil {
			p.record.Sent = unanswered
			return err
		}
	}
	text := p.mark() + next.Render.Text()
	if err := p.api().SetPolicy(ctx, text); err != nil {
		return err
	}
	p.noteSent()
	p.appliedAt = time.Now()
	p.setRejections()
	p.publishWritten(text, next.Render)
	if byHand && kept != "" {
		p.Cluster.Event(ctx, p.object, corev1.EventTypeWarning, kube.Because(v1alpha1.ReasonPolicyDriftOverwritten,
			"a change made in Headscale by hand was overwritten; make it in the base policy instead; "+
				"its text is in the ConfigMap "+kept))
	}
	return nil
}

// publishWritten does not wait for a poll, since agents are waiting for their tags.
func (p *pass) publishWritten(text string, document *policy.Document) {
	p.live.Text = text
	p.setLive(document)
	p.Views.Publish(p.object.Name, p.view)
	// The write has run the auto-approvers.
	p.Views.Refresh(p.object.Name)
}

func (p *pass) lastApplied() string { return cmp.Or(p.appliedHash, p.object.Status.Policy.AppliedHash) }

// noteSent records that what was sent last, with our mark, is the live policy.
func (p *pass) noteSent() {
	p.record.Writer = p.object.UID
	p.otherWriter = ""
	p.noteLive(p.record.Sent)
}

// noteLive records that this render is the live policy.
func (p *pass) noteLive(live *revision) {
	if live.Hash != p.lastApplied() {
		p.appliedHash = live.Hash
		p.appliedAt = time.Time{}
	}
	p.record.noteWriting(live, p.object.Generation)
}
