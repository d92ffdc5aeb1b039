package agents

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/status/agentstatus"
)

func (rc *reconciliation) writeStatus(ctx context.Context, before client.Object) error {
	facts := agentstatus.Facts{Entry: rc.entry, Missing: rc.needs.missing, Leftover: rc.leftover}
	for _, r := range rc.replicas {
		facts.Replicas = append(facts.Replicas, r.seen())
	}
	was := *rc.role.conditions()
	rc.role.fillStatus(rc, facts)
	queued := slices.ContainsFunc(rc.replicas, func(r *replica) bool { return r.enrolled.Queued })
	rc.requeueWithin(resyncReady)
	if !queued && !meta.IsStatusConditionTrue(*rc.role.conditions(), v1alpha1.ConditionReady) {
		rc.requeueWithin(resyncUnready)
	}
	return rc.flush(ctx, before, was)
}

func (r *replica) seen() agentstatus.Replica {
	seen := agentstatus.Replica{
		Planned:    r.planned,
		Deployment: r.deployment,
		Pod:        r.pod,
		Agent:      r.report.Status,
		Silence:    r.report.Error,
		Current:    r.current,
		Transition: r.transition,
		NoNode:     r.enrolled.Problem,
		Node:       r.enrolled.Node,
		NodeKnown:  r.ensured,
	}
	if r.prepared && r.enrolled.Registration == "" {
		seen.NoKey = cmp.Or(r.entry.Headscale, r.enrolled.Problem)
	}
	return seen
}

// flush writes the status, and tells of a change in Ready.
func (rc *reconciliation) flush(ctx context.Context, before client.Object, was []metav1.Condition) error {
	if err := rc.Cluster.WriteStatus(ctx, before, rc.role.object()); err != nil {
		return err
	}
	rc.Cluster.AnnounceReady(ctx, rc.role.object(), was, *rc.role.conditions(), rc.agent != nil &&
		rc.agent.PolicyEnforced)
	return nil
}
