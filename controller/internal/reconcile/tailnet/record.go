package tailnet

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/planner"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
)

// keyRecord is the entry of the record's ConfigMap. It is compressed, since it has several policies.
const keyRecord = "record.json.gz"

// A policyRecord is what a Tailnet has written to its Headscale. It is kept in a ConfigMap, because
// it must outlast a restart, a restore without statuses, and the base.
type policyRecord struct {
	// Server is where it was written.
	Server string `json:"server"`
	// Writer is the UID in the last mark that we wrote. After a restore it is not the Tailnet's.
	Writer types.UID `json:"writer,omitempty"`
	// Writing means that the Tailnet has been the writer ever since a render was live.
	Writing bool `json:"writing,omitempty"`
	// Generation is the last one of the Tailnet at which it was the writer.
	Generation int64 `json:"generation,omitempty"`
	// Live is the last render that was live, and Sent a later one that may have become so.
	Live *revision `json:"live,omitempty"`
	Sent *revision `json:"sent,omitempty"`
	// Withdrawn means that their TailnetGrants have been taken out of the live policy.
	Withdrawn bool `json:"withdrawn,omitempty"`

	// stored is whether the ConfigMap exists, and changed whether it is behind.
	stored, changed bool
}

// A revision is one render, with what it takes to tell its parts apart.
type revision struct {
	// Hash is that of the live policy for as long as nobody else edits it.
	Hash   string           `json:"hash"`
	Render *policy.Document `json:"render"`
	// Lasting is Render without the TailnetGrants.
	Lasting *policy.Document `json:"lasting"`
	// Base is nil if it is not known.
	Base    *policy.Document  `json:"base,omitempty"`
	Omitted []policy.Omission `json:"omitted,omitempty"`
}

func revisionOf(rendered *plan.Policy, omitted []policy.Omission) *revision {
	return &revision{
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

func (r *revision) base() *policy.Document {
	if r == nil {
		return nil
	}
	return r.Base
}

func (r *revision) equal(other *revision) bool {
	return r.base() != nil && other.base() != nil && r.Hash == other.Hash && r.Base.Hash() == other.Base.Hash() &&
		r.Render.Hash() == other.Render.Hash() && r.Lasting.Hash() == other.Lasting.Hash()
}

// revisions returns those whose entries the live policy may have.
func (r *policyRecord) revisions() []*revision {
	return slices.DeleteFunc([]*revision{r.Live, r.Sent}, func(rev *revision) bool { return rev == nil })
}

// knows reports whether a policy, which may be nil, says just what we left it saying.
func (r *policyRecord) knows(live *policy.Document) bool {
	isLive := func(rev *revision) bool { return rev.Hash == live.Hash() }
	return live != nil && slices.ContainsFunc(r.revisions(), isLive)
}

// noteWriting records that the Tailnet is the writer, and this revision live.
func (r *policyRecord) noteWriting(live *revision, generation int64) {
	if r.Writing && r.Sent == nil && r.Generation == generation && live.equal(r.Live) {
		return
	}
	r.Live = live
	r.Sent = nil
	r.Writing = true
	r.Withdrawn = false
	r.Generation = generation
	r.changed = true
}

func (r *policyRecord) stopWriting() {
	r.changed = r.changed || r.Writing
	r.Writing = false
}

func (p *pass) recordName() string { return "tailnet-" + p.object.Name + "-written" }

// loadRecord reads the record, unless this session has it. One that is not there may be restored later.
func (p *pass) loadRecord(ctx context.Context) error {
	var reader client.Reader = p.Cluster
	if p.record == nil {
		reader = p.Cluster.Live
	} else if p.record.stored || p.record.changed {
		return nil
	}
	stored := &corev1.ConfigMap{}
	if err := reader.Get(ctx, p.own(p.recordName()), stored); client.IgnoreNotFound(err) != nil {
		return err
	}
	if record, err := decodeRecord(stored.BinaryData[keyRecord]); err == nil {
		p.record = record
	} else if p.record == nil {
		// A damaged record counts as none, which at worst holds the next write.
		p.record = &policyRecord{Server: p.server()}
	}
	return nil
}

func (p *pass) server() string { return p.endpoint.server + " " + p.endpoint.apiURL }

func decodeRecord(data []byte) (*policyRecord, error) {
	text, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	record := &policyRecord{stored: true}
	if err := json.NewDecoder(text).Decode(record); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(record.revisions(), func(r *revision) bool { return r.Render == nil || r.Lasting == nil }) {
		return nil, errors.New("a revision is incomplete")
	}
	return record, nil
}

// saveRecord stores the record if it has changed.
func (p *pass) saveRecord(ctx context.Context) error {
	if !p.record.changed {
		return nil
	}
	encoded, err := json.Marshal(p.record)
	if err != nil {
		return err
	}
	desired := p.keeper(p.recordName(), roleWritten)
	desired.BinaryData = map[string][]byte{keyRecord: compress(encoded)}
	// The cache may not have our last write yet, which was a moment ago.
	live := &corev1.ConfigMap{}
	err = p.Cluster.Live.Get(ctx, client.ObjectKeyFromObject(desired), live)
	if err == nil && !p.keeps(live, roleWritten) {
		err = &kube.NotOwnedError{Kind: desired.Kind, Namespace: desired.Namespace, Name: desired.Name}
	}
	if err == nil || apierrors.IsNotFound(err) {
		_, err = kube.ApplyOver(ctx, p.Cluster, desired, live)
	}
	if err != nil {
		return fmt.Errorf("what is written to the policy %w: %w", errUnsaved, err)
	}
	p.record.stored = true
	p.record.changed = false
	return nil
}

func compress(data []byte) []byte {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	// A Buffer takes all that it is given.
	_, _ = writer.Write(data)
	_ = writer.Close()
	return packed.Bytes()
}

var noRules, _ = policy.Parse([]byte(`{"grants": []}`))

// recoverRecord makes a record for a Tailnet that has none, though its status shows that it has
// written. Any of its TailnetGrants that the rest of the render does not cover may then be live.
func (p *pass) recoverRecord(input planner.Input, rendered *plan.Policy) {
	status := p.object.Status
	if p.record.stored || p.record.changed || status.Policy.AppliedHash == "" {
		return
	}
	// A policy that names a writer had a record, which may still come from a backup.
	if _, other := p.liveMark(); other != "" || p.view.Reading == nil && rendered != nil {
		return
	}
	last := &revision{Hash: status.Policy.AppliedHash, Lasting: noRules, Base: input.Observed.AcceptedBase}
	if rendered != nil && rendered.Document != nil {
		last.Lasting = withoutGrants(rendered, nil)
	}
	var grants policy.Additions
	for _, grant := range input.Objects.Grants {
		if grant.Spec.TailnetRef.Name == p.object.Name {
			grants.Grants = append(grants.Grants, plan.GrantEntry(grant))
		}
	}
	// Only an open base or a route can fail.
	last.Render, _ = policy.Render(last.Lasting, grants)
	applied := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionPolicyApplied)
	notWriting := []string{
		v1alpha1.ReasonDryRun, v1alpha1.ReasonNotPolicyWriter,
		v1alpha1.ReasonOverwriteHeld, v1alpha1.ReasonPolicyModeFile,
	}
	p.record.Live = last
	p.record.Writing = applied != nil && applied.ObservedGeneration == p.object.Generation &&
		!slices.Contains(notWriting, applied.Reason)
	p.record.changed = true
}
