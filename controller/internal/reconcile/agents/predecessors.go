package agents

import (
	"context"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/agents/retire"
)

func (rc *reconciliation) outdated(podAnnotations map[string]string) bool {
	return retire.Outdated(rc.agent.PresentMarkers(podAnnotations), rc.agent.Markers)
}

func (r *replica) has(child metav1.Object) bool {
	of, _ := plan.ReplicaOf(child)
	return of == r.planned.Ref
}

// undrained says what is left of the replica's own predecessor, or of any
// replica's that has outdated markers. It trusts no cache.
func (r *replica) undrained(ctx context.Context) (plan.Problem, error) {
	var sets appsv1.ReplicaSetList
	if err := r.Cluster.Live.List(ctx, &sets, r.ours()...); err != nil {
		return plan.Problem{}, err
	}
	var pods corev1.PodList
	if err := r.Cluster.Live.List(ctx, &pods, r.ours()...); err != nil {
		return plan.Problem{}, err
	}
	all := retire.Workloads{Unsure: map[string]bool{}, ReplicaSets: sets.Items, Pods: pods.Items}
	for _, other := range r.replicas {
		if d := other.deployment; d != nil && d.UID != "" {
			all.Deployments = append(all.Deployments, d)
			all.Unsure[d.Name] = other.err != nil
		}
	}
	return retire.Undrained(r.agent, r.planned.Ref, all, time.Now()), nil
}

// dismiss keeps some of the terminating Pods from serving on, as they would for
// the sake of clients that have their address.
func (rc *reconciliation) dismiss(ctx context.Context, which func(*corev1.Pod) bool) error {
	var pods corev1.PodList
	err := rc.Cluster.List(ctx, &pods, rc.ours()...)
	for _, pod := range pods.Items {
		if which(&pod) {
			rc.Poller.Dismiss(&pod)
		}
	}
	return err
}

// superseded reports whether a Pod is being retired, is behind, or has lost its node.
func (rc *reconciliation) superseded(pod *corev1.Pod) bool {
	return rc.outdated(pod.Annotations) || rc.deadlines.missedBy(pod) ||
		slices.ContainsFunc(rc.replicas, func(r *replica) bool {
			w := r.planned.Workload
			return r.has(pod) && w != nil &&
				plan.MountedKeyEntry(pod.Spec) != plan.AuthKeyEntry(w.Envelope.Node.Registration)
		})
}
