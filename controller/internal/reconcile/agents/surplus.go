package agents

import (
	"context"
	"errors"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/noderecord"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/agents/retire"
)

// A surplus has the children of the replicas beyond the planned number.
type surplus map[plan.Ref][]client.Object

// stopSurplus deletes the Deployments of surplus replicas. Without a Tailnet,
// DNS is frozen and lists them still, so only a retirement stops them.
func (rc *reconciliation) stopSurplus(ctx context.Context) (surplus, error) {
	children, err := rc.children(ctx, rc.Cluster)
	found := surplus{}
	for _, child := range children {
		of, _ := plan.ReplicaOf(child)
		if of.Replica <= len(rc.replicas) {
			continue
		}
		found[of] = append(found[of], child)
		d, ok := child.(*appsv1.Deployment)
		if ok && (rc.entry.Tailnet != nil || rc.outdated(d.Spec.Template.Annotations)) {
			// A reconciliation that is out of date must not stop a replica that is wanted again.
			if err := rc.confirmSpec(ctx); err != nil {
				return nil, err
			}
			err = errors.Join(err, rc.Cluster.Remove(ctx, d))
		}
	}
	return found, err
}

// removeSurplus takes away the node and the children of each surplus replica
// that has stopped. Until then it serves those who still have its address.
func (rc *reconciliation) removeSurplus(ctx context.Context, found surplus) error {
	var pods corev1.PodList
	if err := rc.Cluster.List(ctx, &pods, rc.ours()...); err != nil || found == nil {
		return err
	}
	var err error
	for number := len(rc.replicas) + 1; number <= v1alpha1.MaxReplicas; number++ {
		ref := rc.ref.Nth(number)
		if rc.entry.Tailnet == nil || slices.ContainsFunc(found[ref], isDeployment) || rc.awaitPods(ref, pods.Items) {
			err = errors.Join(err, rc.releaseUnplanned(ctx, rc.Cluster, ref, rc.holding()))
		} else {
			err = errors.Join(err, rc.releaseUnplanned(ctx, rc.Cluster, ref, noderecord.Holding{}),
				rc.removeAll(ctx, found[ref]))
		}
	}
	return err
}

func isDeployment(child client.Object) bool {
	_, is := child.(*appsv1.Deployment)
	return is
}

// awaitPods reports whether a Pod of the replica may still be serving. One that
// outlasts its grace period is not waited for.
func (rc *reconciliation) awaitPods(replica plan.Ref, pods []corev1.Pod) (awaited bool) {
	for _, pod := range pods {
		if of, _ := plan.ReplicaOf(&pod); of != replica || retire.Ended(&pod) || retire.Overdue(&pod, time.Now()) {
			continue
		}
		awaited = true
		if pod.DeletionTimestamp != nil {
			rc.requeueWithin(time.Until(pod.DeletionTimestamp.Time) + time.Second)
		}
	}
	return awaited
}
