package agents

import (
	"context"
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/envelope"
)

// updateAccess changes who may use an agent that otherwise keeps the envelope that it has. Whatever
// holds up a new envelope must not hold up taking access away.
func (r *replica) updateAccess(ctx context.Context) error {
	if plan.DeploymentOf(r.deployment).Unguarded {
		return nil
	}
	ref := r.planned.Ref
	files := &corev1.ConfigMap{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"},
		ObjectMeta: ref.ChildMeta(r.agent.UID, ref.Namespace, ref.WorkloadName()),
	}
	stored, err := kube.Current(ctx, r.Cluster, files)
	if err != nil {
		return err
	}
	guarded := guardedEnvelope(stored.Data[plan.KeyEnvelope], r.agent.Access)
	if guarded == stored.Data[plan.KeyEnvelope] {
		return nil
	}
	if err := r.confirmSpec(ctx); err != nil {
		return err
	}
	files.Data = maps.Clone(stored.Data)
	files.Data[plan.KeyEnvelope] = guarded
	_, err = kube.ApplyOver(ctx, r.Cluster, files, stored)
	return err
}

// guardedEnvelope returns a stored envelope with the access. One that can't be read stays as it is.
func guardedEnvelope(stored string, access plan.Access) string {
	e, err := envelope.Decode([]byte(stored))
	if err != nil {
		return stored
	}
	encoded, err := envelope.Encode(access.Guard(*e))
	if err != nil {
		// The callers do not fit, which the object's condition says. Nobody is admitted until they do.
		encoded, err = envelope.Encode(plan.Access{ConsumerNamespaces: access.ConsumerNamespaces}.Guard(*e))
	}
	if err != nil {
		return stored
	}
	return string(encoded)
}
