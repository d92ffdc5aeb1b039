package agents

import (
	"context"
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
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
	guarded := r.agent.Access.GuardStored(stored.Data[plan.KeyEnvelope])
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
