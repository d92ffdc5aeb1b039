package agents

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/internal/noderecord"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

// takeUpRecords ends the wait of the object's records from a backup. They stand
// in for its claims, so this waits until the stored status has those.
func (rc *reconciliation) takeUpRecords(ctx context.Context) error {
	held := rc.role.claims()
	if rc.entry.Tailnet == nil || held.tag != rc.agent.Tag || held.hostname != rc.agent.Hostname ||
		!slices.Equal(held.names, rc.agent.Names) {
		return nil
	}
	for _, record := range rc.Enroller.Records(ctx, rc.ref) {
		// A problem may be why a replica is not planned.
		if rc.agent.Problem.Exists() && record.Owner.Replica > len(rc.agent.Replicas) {
			continue
		}
		if err := rc.Enroller.TakeUp(ctx, record, rc.holding()); err != nil {
			return err
		}
	}
	return nil
}

// isRestoredState reports whether a child is a state Secret from a backup, which
// an object that is not being deleted has yet to take up.
func (rc *reconciliation) isRestoredState(ctx context.Context, child client.Object) bool {
	object := rc.role.object()
	of, _ := plan.ReplicaOf(child)
	_, secret := child.(*corev1.Secret)
	isState := secret && child.GetName() == of.StateSecretName()
	if !isState || object.GetUID() == "" || object.GetDeletionTimestamp() != nil {
		return false
	}
	return !metav1.IsControlledBy(child, object) ||
		slices.ContainsFunc(rc.Enroller.Records(ctx, rc.ref), func(r *noderecord.Record) bool { return r.AwaitsOwner })
}

// support returns the children that come before the key. While something is
// awaited, they end before the state Secret.
func (r *replica) support() []plan.Object {
	all := r.planned.Workload.Support
	state := slices.IndexFunc(all, func(child plan.Object) bool {
		_, secret := child.(*corev1.Secret)
		return secret && child.GetName() == r.planned.Ref.StateSecretName()
	})
	if state >= 0 && r.awaited.Exists() {
		return all[:state]
	}
	return all
}
