package enroll

import (
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/noderecord"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/source/headscalecache"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
)

// Release takes an object's keys and nodes away and removes its record, unless
// the record is for what it may keep. It is done when the Outcome has neither
// a Problem nor an Again. While Headscale can't be reached the record stays,
// for when it can. So does a record from a backup that its object has not
// taken up, since the plan may only lack what is still to be restored.
func (e *Enroller) Release(
	ctx context.Context, reader client.Reader, owner plan.Ref, keep noderecord.Holding,
) (Outcome, error) {
	record, err := e.load(ctx, reader, owner)
	if err != nil || record == nil || record.IsFor(keep) || keep == (noderecord.Holding{Tailnet: record.Tailnet}) {
		return Outcome{}, err
	}
	if record.AwaitsOwner {
		return Outcome{Problem: record.Kept(), Again: time.Minute}, nil
	}
	tailnet, snapshot, err := e.tailnetFor(ctx, record, keep)
	if err != nil {
		return Outcome{}, err
	}
	out := Outcome{Problem: snapshot.Problem, Again: cooldown}
	if out.Problem.Exists() || e.backingOff(owner, &out) {
		return out, nil
	}
	limiter := e.limiterFor(tailnet)
	if wait := limiter.acquire(revoking, owner); wait > 0 {
		return Outcome{Again: wait}, nil
	}
	defer limiter.release(revoking)
	if err := e.confirm(ctx, record); err != nil {
		return Outcome{}, err
	}
	if err := e.revoke(ctx, snapshot.Client, record); err != nil {
		return Outcome{Problem: e.failed(owner, err), Again: cooldown}, nil
	}
	e.headscale.Refresh(tailnet)
	return Outcome{}, e.cluster.Remove(ctx, record.Stored)
}

// tailnetFor returns the Tailnet through which a record is revoked, and its snapshot.
// Where the old Tailnet has gone, that is the new one: if it leads to the same
// server, our keys and nodes are found there, and if not, none is.
func (e *Enroller) tailnetFor(
	ctx context.Context, record *noderecord.Record, keep noderecord.Holding,
) (string, headscalecache.Snapshot, error) {
	tailnet := &v1alpha1.Tailnet{}
	err := e.cluster.Get(ctx, client.ObjectKey{Name: record.Tailnet}, tailnet)
	switch gone := apierrors.IsNotFound(err) || kube.Finalized(tailnet); {
	case keep.Tailnet == record.Tailnet || gone && keep.Server != "":
		// A mistyped server never answers, and so costs no node.
		return keep.Tailnet, e.headscale.Get(keep.Tailnet).Of(keep.Server), nil
	case gone:
		problem := condition.Because(v1alpha1.ReasonNoTailnet, "the Tailnet "+record.Tailnet+" has gone")
		return "", headscalecache.Snapshot{Problem: problem}, nil
	}
	return record.Tailnet, e.headscale.Get(record.Tailnet), err
}

// confirm fails with ErrStale if the record that was read is not the stored one.
func (e *Enroller) confirm(ctx context.Context, record *noderecord.Record) error {
	live, err := e.load(ctx, e.cluster.Live, record.Owner)
	if err == nil && (live == nil || live.Stored.ResourceVersion != record.Stored.ResourceVersion) {
		return kube.ErrStale
	}
	return err
}

// replace ends the node's current registration, if live reads confirm the need.
func (s *syncer) replace(ctx context.Context) error {
	limiter := s.limiterFor(s.Tailnet.Name)
	if wait := limiter.acquire(revoking, s.record.Owner); wait > 0 {
		s.outcome.Again = wait
		return nil
	}
	defer limiter.release(revoking)
	r := s.record
	if err := s.confirm(ctx, r); err != nil {
		return err
	}
	needed, err := s.needsReplacing(ctx)
	if err != nil {
		return err
	}
	if !needed {
		s.outcome.Again = time.Second
		s.backOff(r.Owner, plan.Problem{})
		s.ignoreReports(r.Owner, r.Registration)
		return nil
	}
	if err := s.revoke(ctx, s.snapshot.Client, r); err != nil {
		return err
	}
	s.outcome.Replaced = len(r.Nodes) > 0
	r.Reset()
	return s.save(ctx, r)
}

func (s *syncer) needsReplacing(ctx context.Context) (bool, error) {
	// The keys are read first: the other way round, a node that joins between
	// the two reads would look like a spent key without a node.
	keys, err := s.snapshot.Client.PreAuthKeys(ctx)
	if err != nil {
		return false, err
	}
	nodes, err := s.snapshot.Client.Nodes(ctx)
	if err != nil {
		return false, err
	}
	live, err := s.facts(ctx, s.cluster.Live, nodes)
	if err != nil {
		return false, err
	}
	next := s.record.Assess(s.ephemeral(), live)
	if next != noderecord.ReplaceIfKeySpent {
		return next == noderecord.Replace, nil
	}
	newest := s.record.Keys[len(s.record.Keys)-1]
	return !slices.ContainsFunc(keys, func(key headscale.PreAuthKey) bool {
		return key.Prefix == newest.Prefix && key.Expiration.After(live.Now) && (key.Reusable || !key.Used)
	}), nil
}

// revoke expires a record's keys, and then deletes its nodes: in that order no
// new one can join behind its back.
func (e *Enroller) revoke(ctx context.Context, api *headscale.Client, r *noderecord.Record) error {
	keys, err := api.ExpirePreAuthKeys(ctx, r.Asked)
	if err != nil {
		return err
	}
	nodes, err := api.Nodes(ctx)
	if err != nil {
		return err
	}
	// Replicas share a tag. A key is recorded before it is handed out, so
	// records that are read after the nodes account for all of theirs.
	records, err := e.sharingTag(ctx, r)
	if err != nil {
		return err
	}
	for _, stored := range records {
		if sibling := r.Sibling(stored); sibling != nil {
			nodes = slices.DeleteFunc(nodes, func(node headscale.Node) bool {
				return sibling.Owns(node) && !r.Owns(node)
			})
		}
	}
	return api.DeleteNodes(ctx, r.Joined(keys, nodes))
}
