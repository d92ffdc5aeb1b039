package enroll

import (
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/noderecord"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
)

// Abandon lets a record from a backup be released, though its object has not taken it up.
func Abandon(ctx context.Context, cluster *kube.Cluster, r *noderecord.Record) error {
	if !r.AwaitsOwner {
		return nil
	}
	patch := kube.IfUnchanged(r.Stored)
	metav1.SetMetaDataAnnotation(&r.Stored.ObjectMeta, v1alpha1.AnnotationAbandonRestore, "true")
	return cluster.Patch(ctx, r.Stored, patch)
}

// TakeUp notes that the object of a record from a backup is back, if it may keep what the record has.
func (e *Enroller) TakeUp(ctx context.Context, r *noderecord.Record, keep noderecord.Holding) error {
	if !r.AwaitsOwner || !r.IsFor(keep) {
		return nil
	}
	r.AwaitsOwner = false
	return e.save(ctx, r)
}

// Awaited says why a replica's record or state Secret may still come from a
// backup. Neither may be made meanwhile: a restore skips what exists already.
func (e *Enroller) Awaited(ctx context.Context, request Request) (plan.Problem, error) {
	record, err := e.load(ctx, e.cluster, request.Agent.Ref)
	switch {
	case err != nil:
		return plan.Problem{}, err
	case record == nil:
		return e.awaitedRecord(request), nil
	case !record.AwaitsState:
		return plan.Problem{}, nil
	}
	state := client.ObjectKey{Namespace: record.Owner.Namespace, Name: record.Owner.StateSecretName()}
	err = e.cluster.Get(ctx, state, &corev1.Secret{})
	if client.IgnoreNotFound(err) != nil {
		return plan.Problem{}, err
	}
	snapshot := e.headscale.Get(record.Tailnet).Of(record.Server)
	nodeLost := snapshot.Reading != nil && len(record.Working(snapshot.Nodes(), time.Now())) == 0
	if err == nil || nodeLost {
		record.AwaitsState = false
		return plan.Problem{}, e.save(ctx, record)
	}
	return condition.Becausef(v1alpha1.ReasonAwaitingRestore,
		"the Secret %s, which has the identity of the node %s, is not back from the backup; restore it. "+
			"To join anew with another address, recreate this object, or run %s",
		state, record.Nodes[0].ID, noderecord.AbandonCommand(e.cluster.Namespace, record.Name())), nil
}

// awaitedRecord looks for a node that only a record which is missing would account for.
func (e *Enroller) awaitedRecord(request Request) plan.Problem {
	snapshot := e.headscale.Get(request.Tailnet.Name).Of(request.Tailnet.Spec.Server)
	if snapshot.Reading == nil {
		return snapshot.Problem
	}
	for _, node := range snapshot.Nodes() {
		if slices.Contains(node.Tags, request.Tag) && strings.EqualFold(node.Name, request.Agent.Hostname) {
			return condition.Becausef(v1alpha1.ReasonAwaitingRestore,
				"Headscale's node %s has this tag and hostname, but its node record, the ConfigMap %s/%s, is missing; "+
					"restore it. To join anew with another address, run `headscale nodes delete -i %[1]s`",
				node.ID, e.cluster.Namespace, noderecord.NameOf(request.Agent.Ref))
		}
	}
	return plan.Problem{}
}

// awaitedKeyRecord looks for a reusable key that only a record which is missing would account
// for. An egress's nodes go with its Pods, but a new record would lose track of that key.
func (s *syncer) awaitedKeyRecord(ctx context.Context) (plan.Problem, error) {
	r := s.record
	if !s.ephemeral() || r.Stored != nil || s.MayShareTag {
		return plan.Problem{}, nil
	}
	// A key is recorded before it is made, so the records are read last.
	keys, err := s.snapshot.Client.PreAuthKeys(ctx)
	if err != nil {
		return plan.Problem{}, err
	}
	records, err := s.sharingTag(ctx, r)
	if err != nil {
		return plan.Problem{}, err
	}
	for _, stored := range records {
		if other, _ := noderecord.Parse(&stored); other != nil {
			keys = slices.DeleteFunc(keys, other.Asked)
		}
	}
	for _, key := range keys {
		ofEgress := key.Reusable && key.Ephemeral && slices.Equal(key.Tags, []string{r.Tag})
		if ofEgress && key.Expiration.After(time.Now()) {
			return condition.Becausef(v1alpha1.ReasonAwaitingRestore,
				"Headscale has the reusable key %s for this tag, but its node record, the ConfigMap %s/%s, "+
					"is missing; restore it, or run `headscale preauthkeys expire -i %[1]s`",
				key.ID, s.cluster.Namespace, r.Name()), nil
		}
	}
	return plan.Problem{}, nil
}
