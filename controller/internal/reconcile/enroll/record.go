package enroll

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/noderecord"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

// Records returns those of an object's replicas that are cached and not damaged.
func (e *Enroller) Records(ctx context.Context, object plan.Ref) []*noderecord.Record {
	var records []*noderecord.Record
	for i := range v1alpha1.MaxReplicas {
		// Release reports a record that can't be read.
		if record, _ := e.load(ctx, e.cluster, object.Nth(i+1)); record != nil {
			records = append(records, record)
		}
	}
	return records
}

// load returns an object's record, or nil.
func (e *Enroller) load(ctx context.Context, reader client.Reader, owner plan.Ref) (*noderecord.Record, error) {
	stored := &corev1.ConfigMap{}
	key := client.ObjectKey{Namespace: e.cluster.Namespace, Name: noderecord.NameOf(owner)}
	if err := reader.Get(ctx, key, stored); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	record, err := noderecord.Parse(stored)
	if record == nil && err == nil {
		err = &kube.NotOwnedError{Kind: "ConfigMap", Namespace: stored.Namespace, Name: stored.Name}
	}
	return record, err
}

// save writes a record, unless it has changed since it was read.
func (e *Enroller) save(ctx context.Context, r *noderecord.Record) error {
	next, changed, err := r.ConfigMap(e.cluster.Namespace)
	switch {
	case err != nil || !changed:
		return err
	case r.Stored == nil:
		r.Stored = next
		return e.cluster.Create(ctx, next)
	}
	r.Stored = next
	return e.cluster.Update(ctx, next)
}

// sharingTag returns the stored records that have the tag of this one, which is among them.
func (e *Enroller) sharingTag(ctx context.Context, r *noderecord.Record) ([]corev1.ConfigMap, error) {
	var records corev1.ConfigMapList
	err := e.cluster.Live.List(ctx, &records,
		client.InNamespace(e.cluster.Namespace), client.MatchingLabels(r.TagLabels()))
	return records.Items, err
}
