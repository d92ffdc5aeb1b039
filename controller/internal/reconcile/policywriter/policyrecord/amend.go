package policyrecord

import (
	"fmt"
	"strings"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
)

// WithoutGrants returns the live text without our TailnetGrants and our mark.
func (r *Record) WithoutGrants(live Live) (string, error) {
	text, err := r.amended(live, func(r *Revision) (from, to *policy.Document) { return r.Render, r.Lasting })
	return Unmarked(text), err
}

// WithoutEntries returns the live text without all that objects have added, and without our mark.
func (r *Record) WithoutEntries(live Live) (string, error) {
	withGrants := r.MayHaveGrants(live)
	text, err := r.amended(live, func(r *Revision) (from, to *policy.Document) {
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
	return Unmarked(text), err
}

// Toward returns the live text with the changes from our last render to the next, and the revision that
// this comes to. New TailnetGrants are left out, since there may be no record of them.
func (r *Record) Toward(live Live, next Revision, entries []plan.PolicyEntries) (string, *Revision, error) {
	var granted policy.Additions
	for _, added := range entries {
		for _, grant := range added.Grants {
			if added.Ref.Kind == v1alpha1.KindTailnetGrant && r.Live.Render.Says(grant) {
				granted.Grants = append(granted.Grants, grant)
			}
		}
	}
	var err error
	next.Render, err = policy.Render(next.Lasting, granted)
	if err != nil {
		return "", nil, err
	}
	next.Hash = next.Render.Hash()
	text, err := r.amended(live, func(r *Revision) (from, to *policy.Document) { return r.Render, next.Render })
	return text, &next, err
}

// amended returns the live text with a change made for each revision that may be in it.
func (r *Record) amended(live Live, change func(*Revision) (from, to *policy.Document)) (string, error) {
	text := live.Text
	if strings.TrimSpace(text) == "" {
		return text, nil
	}
	for _, revision := range r.Revisions() {
		from, to := change(revision)
		var err error
		text, err = policy.Amend(text, from, to)
		if err != nil {
			return "", fmt.Errorf("%w: the live policy can't be edited: %w", headscale.ErrPolicyRejected, err)
		}
	}
	if !r.Wrote(live) {
		return text, nil
	}
	// In the form of a render it is still known to be ours, and need not be saved later.
	document, err := policy.Parse([]byte(text))
	if err != nil {
		return "", err
	}
	return markPattern.FindString(text) + document.Text(), nil
}

// CommentOut turns what Headscale refuses a text for into comments.
func CommentOut(text string, document *policy.Document, omissions []policy.Omission) (string, error) {
	if len(omissions) == 0 {
		return text, nil
	}
	text, err := policy.Amend(text, document, document.Omitting(omissions))
	for _, omission := range omissions {
		text += fmt.Sprintf("\n// Taken out by Tailmoor, as Headscale refused the policy for it: %s\n", omission)
	}
	return text, err
}
