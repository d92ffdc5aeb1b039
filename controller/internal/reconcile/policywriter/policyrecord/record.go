package policyrecord

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
)

// A Record is what a Tailnet has written to its Headscale. It is kept in a ConfigMap, because
// it must outlast a restart, a restore without statuses, and the base.
type Record struct {
	// Server is where it was written.
	Server string `json:"server"`
	// Writer is the UID in the last mark that we wrote. After a restore it is not the Tailnet's.
	Writer types.UID `json:"writer,omitempty"`
	// Writing means that the Tailnet has been the writer ever since a render was live.
	Writing bool `json:"writing,omitempty"`
	// Generation is the last one of the Tailnet at which it was the writer.
	Generation int64 `json:"generation,omitempty"`
	// Live is the last render that was live, and Sent a later one that may have become so.
	Live *Revision `json:"live,omitempty"`
	Sent *Revision `json:"sent,omitempty"`
	// Withdrawn means that their TailnetGrants have been taken out of the live policy.
	Withdrawn bool `json:"withdrawn,omitempty"`

	// Stored is whether the ConfigMap exists, and Changed whether it is behind.
	Stored  bool `json:"-"`
	Changed bool `json:"-"`
}

// A Revision is one render, with what it takes to tell its parts apart.
type Revision struct {
	// Hash is that of the live policy for as long as nobody else edits it.
	Hash   string           `json:"hash"`
	Render *policy.Document `json:"render"`
	// Lasting is Render without the TailnetGrants.
	Lasting *policy.Document `json:"lasting"`
	// Base is nil if it is not known.
	Base    *policy.Document  `json:"base,omitempty"`
	Omitted []policy.Omission `json:"omitted,omitempty"`
}

// RevisionOf returns the revision of a render that has a Document.
func RevisionOf(rendered *plan.Policy, omitted []policy.Omission) *Revision {
	return &Revision{
		Hash: rendered.Document.Hash(), Render: rendered.Document, Lasting: withoutGrants(rendered, omitted),
		Base: rendered.Base, Omitted: omitted,
	}
}

// withoutGrants returns the render as it would be without any TailnetGrant.
func withoutGrants(rendered *plan.Policy, omitted []policy.Omission) *policy.Document {
	isGrant := func(entries plan.PolicyEntries) bool { return entries.Ref.Kind == v1alpha1.KindTailnetGrant }
	if !slices.ContainsFunc(rendered.Entries, isGrant) {
		return rendered.Document
	}
	var others policy.Additions
	for _, entries := range rendered.Entries {
		if !isGrant(entries) {
			others.Grants = append(others.Grants, entries.Grants...)
		}
	}
	// This base has been rendered on already.
	lasting, _ := policy.Render(rendered.Base, others)
	return rendered.Document.WithGrantsOf(lasting.Omitting(omitted))
}

// BaseOrNil may be called on nil.
func (r *Revision) BaseOrNil() *policy.Document {
	if r == nil {
		return nil
	}
	return r.Base
}

// Equal reports whether both are known to be the same.
func (r *Revision) Equal(other *Revision) bool {
	return r.BaseOrNil() != nil && other.BaseOrNil() != nil && r.Hash == other.Hash &&
		r.Base.Hash() == other.Base.Hash() &&
		r.Render.Hash() == other.Render.Hash() && r.Lasting.Hash() == other.Lasting.Hash()
}

// Revisions returns those whose entries the live policy may have.
func (r *Record) Revisions() []*Revision {
	return slices.DeleteFunc([]*Revision{r.Live, r.Sent}, func(rev *Revision) bool { return rev == nil })
}

// Knows reports whether a policy, which may be nil, says just what we left it saying.
func (r *Record) Knows(live *policy.Document) bool {
	isLive := func(rev *Revision) bool { return rev.Hash == live.Hash() }
	return live != nil && slices.ContainsFunc(r.Revisions(), isLive)
}

// NoteWriting records that the Tailnet is the writer, and this revision live.
func (r *Record) NoteWriting(live *Revision, generation int64) {
	if r.Writing && r.Sent == nil && r.Generation == generation && live.Equal(r.Live) {
		return
	}
	r.Live = live
	r.Sent = nil
	r.Writing = true
	r.Withdrawn = false
	r.Generation = generation
	r.Changed = true
}

// StopWriting records that the Tailnet is not the writer.
func (r *Record) StopWriting() {
	r.Changed = r.Changed || r.Writing
	r.Writing = false
}

// WrittenBase is the base to fall back on, or nil. live may be nil.
func (r *Record) WrittenBase(mode v1alpha1.PolicyMode, live *policy.Document) *policy.Document {
	if r.Writing || mode == v1alpha1.PolicyModeApply && r.Knows(live) {
		return cmp.Or(r.Sent.BaseOrNil(), r.Live.BaseOrNil())
	}
	return nil
}

var noRules, _ = policy.Parse([]byte(`{"grants": []}`))

// Recover makes up the record of a Tailnet that has none, though its status shows that it has
// written. Any of its TailnetGrants that the rest of the render does not cover may then be live.
func (r *Record) Recover(
	tailnet *v1alpha1.Tailnet, rendered *plan.Policy, base *policy.Document, all []*v1alpha1.TailnetGrant,
) {
	status := tailnet.Status
	last := &Revision{Hash: status.Policy.AppliedHash, Lasting: noRules, Base: base}
	if rendered != nil && rendered.Document != nil {
		last.Lasting = withoutGrants(rendered, nil)
	}
	var grants policy.Additions
	for _, grant := range all {
		if grant.Spec.TailnetRef.Name == tailnet.Name {
			grants.Grants = append(grants.Grants, plan.GrantEntries(grant, rendered)...)
		}
	}
	// Only an open base or a route can fail.
	last.Render, _ = policy.Render(last.Lasting, grants)
	applied := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionPolicyApplied)
	notWriting := []string{
		v1alpha1.ReasonDryRun, v1alpha1.ReasonNotPolicyWriter,
		v1alpha1.ReasonOverwriteHeld, v1alpha1.ReasonPolicyModeFile,
	}
	r.Live = last
	r.Writing = applied != nil && applied.ObservedGeneration == tailnet.Generation &&
		!slices.Contains(notWriting, applied.Reason)
	r.Changed = true
}
