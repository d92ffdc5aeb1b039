package tailnet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
	"github.com/tailmoor/tailmoor/controller/internal/texts"
)

// An amendment returns a change to make in the live text, for a revision that may be in it.
type amendment func(*revision) (from, to *policy.Document)

// mayHaveGrants reports whether TailnetGrants of ours may be live. Once they are withdrawn so is
// our mark, and if that returns then someone has put back an older copy.
func (p *pass) mayHaveGrants() bool {
	ours, other := p.liveMark()
	hasGrants := func(r *revision) bool { return r.Render.Hash() != r.Lasting.Hash() }
	unmarkedMayHave := other == "" && p.record.Live != nil && !p.record.Withdrawn
	return (ours || unmarkedMayHave) && slices.ContainsFunc(p.record.revisions(), hasGrants)
}

// withdrawGrants takes the TailnetGrants out of a policy that we no longer write, since nothing
// would end them later.
func (p *pass) withdrawGrants(ctx context.Context) error {
	if err := p.reread(ctx); err != nil || !p.mayHaveGrants() {
		return err
	}
	known := p.record.knows(p.view.Reading.Policy)
	text, err := p.amended(func(r *revision) (from, to *policy.Document) { return r.Render, r.Lasting })
	if err != nil {
		return err
	}
	if err := p.put(ctx, unmarked(text)); err != nil {
		return err
	}
	if known {
		cmp.Or(p.record.Sent, p.record.Live).Hash = p.liveHash()
	}
	p.record.Withdrawn = true
	p.record.changed = true
	return nil
}

// withdrawAll takes all that objects have added out of the live policy, and our mark. A policy that
// another writer has replaced has none of it.
func (p *pass) withdrawAll(ctx context.Context) error {
	if err := p.loadRecord(ctx); err != nil {
		return err
	}
	input, err := p.Planner.Read(ctx, p.object.Name)
	if err != nil {
		return err
	}
	p.recoverRecord(input, planAsLive(input, p.object.Name).Policy)
	if len(p.record.revisions()) == 0 {
		return nil
	}
	if err := p.reread(ctx); err != nil {
		return err
	}
	if ours, other := p.liveMark(); other != "" || !ours && p.record.Live == nil {
		return nil
	}
	withGrants := p.mayHaveGrants()
	text, err := p.amended(func(r *revision) (from, to *policy.Document) {
		from = r.Lasting
		to = r.Lasting
		if withGrants {
			from = r.Render
		}
		if r.Base != nil {
			to = r.Base.Omitting(r.Omitted)
		}
		return from, to
	})
	if err != nil {
		return err
	}
	if err := p.put(ctx, unmarked(text)); err != nil {
		return err
	}
	// What looks like ours from now on is not. The record goes with the Tailnet, saved or not.
	p.record = &policyRecord{Server: p.server(), changed: true}
	_ = p.saveRecord(ctx)
	return nil
}

// amendToward carries the plan's changes over to a live policy that must not be replaced, because
// something could not be saved. New TailnetGrants wait, since there may be no record of them.
func (p *pass) amendToward(ctx context.Context, rendered *plan.Policy) error {
	last := p.record.Live
	var granted policy.Additions
	for _, entries := range rendered.Entries {
		for _, grant := range entries.Grants {
			if entries.Ref.Kind == v1alpha1.KindTailnetGrant && last.Render.Says(grant) {
				granted.Grants = append(granted.Grants, grant)
			}
		}
	}
	toward := func(next *revision) (err error) {
		next.Render, err = policy.Render(next.Lasting, granted)
		if err != nil {
			return err
		}
		next.Hash = next.Render.Hash()
		text, err := p.amended(func(r *revision) (from, to *policy.Document) { return r.Render, next.Render })
		if err != nil {
			return err
		}
		if err := p.put(ctx, text); err != nil {
			return err
		}
		p.record.noteWriting(next, p.object.Generation)
		return nil
	}
	err := toward(revisionOf(rendered, p.rejections.omissions()))
	if errors.Is(err, headscale.ErrPolicyRejected) {
		// The changes don't fit what people have made of the policy. Grants end all the same.
		return toward(&revision{Lasting: last.Lasting, Base: last.Base, Omitted: last.Omitted})
	}
	return err
}

// amended returns the live text with the amendment made.
func (p *pass) amended(change amendment) (string, error) {
	text := p.live.Text
	if strings.TrimSpace(text) == "" {
		return text, nil
	}
	for _, revision := range p.record.revisions() {
		from, to := change(revision)
		var err error
		text, err = policy.Amend(text, from, to)
		if err != nil {
			return "", fmt.Errorf("%w: the live policy can't be edited: %w", headscale.ErrPolicyRejected, err)
		}
	}
	if !p.liveIsOurs() {
		return text, nil
	}
	// In the form of a render it is still known to be ours, and need not be saved later.
	document, err := policy.Parse([]byte(text))
	if err != nil {
		return "", err
	}
	return markPattern.FindString(text) + document.Text(), nil
}

// put makes an amended text the live policy. What Headscale refuses it for becomes a comment.
func (p *pass) put(ctx context.Context, text string) error {
	if text == p.live.Text {
		return nil
	}
	document, err := policy.Parse([]byte(text))
	if err != nil {
		return err
	}
	omissions, err := requiredOmissions(ctx, p.api(), document)
	if err != nil {
		return err
	}
	accepted := document.Omitting(omissions)
	if len(omissions) > 0 {
		text, err = policy.Amend(text, document, accepted)
		if err != nil {
			return err
		}
		for _, omission := range omissions {
			text += fmt.Sprintf("\n// Taken out by Tailmoor, as Headscale refused the policy for it: %s\n", omission)
		}
	}
	// The checks took time, in which someone may have edited the policy.
	before := p.live.Text
	if err := p.reread(ctx); err != nil {
		return err
	} else if p.live.Text != before {
		return kube.ErrStale
	}
	if err := p.api().SetPolicy(ctx, text); err != nil {
		return err
	}
	p.publishWritten(text, accepted)
	if len(omissions) > 0 {
		p.Cluster.Event(ctx, p.object, corev1.EventTypeWarning, kube.Because(v1alpha1.ReasonPolicyRejected,
			"so that access could end, these became comments in the live policy: "+listSome(texts.Of(omissions))))
	}
	return nil
}

// leaveServer withdraws the TailnetGrants from the Headscale of a session that is about to be replaced
// by one to another. If that fails, changeServer reports it.
func (p *pass) leaveServer(ctx context.Context, last *session) {
	if last == nil || last.endpoint.uid != p.object.UID || last.endpoint.server == p.object.Spec.Server ||
		last.record == nil || last.key == nil {
		return
	}
	leaving := &pass{Reconciler: p.Reconciler, session: last, object: p.object}
	if !leaving.unwritable().Exists() && leaving.mayHaveGrants() && leaving.withdrawGrants(ctx) == nil {
		_ = leaving.saveRecord(ctx)
	}
}
