package policywriter

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/policywriter/policyrecord"
	"github.com/tailmoor/tailmoor/controller/internal/source/objects"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
	"github.com/tailmoor/tailmoor/controller/internal/status/tailnetstatus"
)

// keyRecord is the entry of the record's ConfigMap.
const keyRecord = "record.json.gz"

func (w *Writer) recordName() string { return "tailnet-" + w.tailnet.Name + "-written" }

// loadRecord reads the record, unless the Writer has it. One that is not there may be restored later.
func (w *Writer) loadRecord(ctx context.Context) error {
	var reader client.Reader = w.Cluster
	if w.record == nil {
		reader = w.Cluster.Live
	} else if w.record.Stored || w.record.Changed {
		return nil
	}
	stored := &corev1.ConfigMap{}
	if err := reader.Get(ctx, w.Cluster.Own(w.recordName()), stored); client.IgnoreNotFound(err) != nil {
		return err
	}
	if record, err := policyrecord.Decode(stored.BinaryData[keyRecord]); err == nil {
		w.record = record
	} else if w.record == nil {
		// A damaged record counts as none, which at worst holds the next write.
		w.record = &policyrecord.Record{Server: w.Session.Address()}
	}
	return nil
}

// saveRecord stores the record if it has changed.
func (w *Writer) saveRecord(ctx context.Context) error {
	if !w.record.Changed {
		return nil
	}
	encoded, err := w.record.Encode()
	if err != nil {
		return err
	}
	desired := w.keeper(w.recordName(), roleWritten)
	desired.BinaryData = map[string][]byte{keyRecord: encoded}
	// The cache may not have our last write yet, which was a moment ago.
	live := &corev1.ConfigMap{}
	err = w.Cluster.Live.Get(ctx, client.ObjectKeyFromObject(desired), live)
	if err == nil && !w.keeps(live, roleWritten) {
		err = &kube.NotOwnedError{Kind: desired.Kind, Namespace: desired.Namespace, Name: desired.Name}
	}
	if err == nil || apierrors.IsNotFound(err) {
		_, err = kube.ApplyOver(ctx, w.Cluster, desired, live)
	}
	if err != nil {
		return fmt.Errorf("what is written to the policy %w: %w", errUnsaved, err)
	}
	w.record.Stored = true
	w.record.Changed = false
	return nil
}

// recoverRecord makes a record for a Tailnet that has none, though its status shows that it has written.
func (w *Writer) recoverRecord(input objects.Input, rendered *plan.Policy) {
	if w.record.Stored || w.record.Changed || w.tailnet.Status.Policy.AppliedHash == "" {
		return
	}
	// A policy that names a writer had a record, which may still come from a backup.
	if w.live().OtherWriter == "" && (w.Session.Snapshot().Reading != nil || rendered == nil) {
		w.record.Recover(w.tailnet, rendered, input.Observed.AcceptedBase, input.Objects.Grants)
	}
}

// followLive brings the record in line with the last reading.
func (w *Writer) followLive(ctx context.Context) {
	moved := w.record.Server != w.Session.Address()
	if moved {
		w.record.StopWriting()
	}
	if snapshot := w.Session.Snapshot(); snapshot.Reading == nil || snapshot.Problem.Exists() {
		return
	}
	live := w.live()
	if moved {
		w.changeServer(ctx, live)
	}
	if sent := w.record.Sent; sent != nil && live.Marked && live.Document != nil && live.Hash() == sent.Hash {
		// The answer to that write was lost.
		w.noteSent()
	}
	switch {
	case live.OtherWriter != "":
		w.otherWriter = live.OtherWriter
		w.record.StopWriting()
	case live.Marked:
		w.otherWriter = ""
	}
}

// changeServer starts a new record, unless the new URL leads to what we wrote.
func (w *Writer) changeServer(ctx context.Context, live policyrecord.Live) {
	old := w.record
	if live.Marked || old.Knows(live.Document) {
		old.Server = w.Session.Address()
		old.Changed = true
		return
	}
	if w.record.MayHaveGrants(live) {
		w.Cluster.Event(ctx, w.tailnet, corev1.EventTypeWarning, condition.Becausef(v1alpha1.ReasonApplyFailed,
			"TailnetGrants could not be taken out of the policy of %s; remove them by hand",
			strings.Fields(old.Server)[0]))
	}
	w.record = &policyrecord.Record{Server: w.Session.Address(), Changed: true}
	w.applied = tailnetstatus.Applied{}
	w.tailnet.Status.Policy.AppliedHash = ""
	w.tailnet.Status.Policy.AppliedAt = nil
}

// noteSent records that what was sent last, with our mark, is the live policy.
func (w *Writer) noteSent() {
	w.record.Writer = w.tailnet.UID
	w.otherWriter = ""
	w.noteLive(w.record.Sent)
}

// noteLive records that this render is the live policy.
func (w *Writer) noteLive(live *policyrecord.Revision) {
	if live.Hash != cmp.Or(w.applied.Hash, w.tailnet.Status.Policy.AppliedHash) {
		w.applied = tailnetstatus.Applied{Hash: live.Hash}
	}
	w.record.NoteWriting(live, w.tailnet.Generation)
	w.rejections.Accepted()
}
