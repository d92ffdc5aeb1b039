package agents

import (
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/agents/retire"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
)

func (p *pass) outdated(podAnnotations map[string]string) bool {
	return retire.Outdated(p.agent.PresentMarkers(podAnnotations), p.agent.Markers)
}

func (r *replica) has(child metav1.Object) bool {
	of, _ := plan.ReplicaOf(child)
	return of == r.planned.Ref
}

// undrained says what is left of the replica's own predecessor, or of any
// replica's that has outdated markers. It trusts no cache.
func (r *replica) undrained(ctx context.Context) (plan.Problem, error) {
	retiring := func(format string, args ...any) (plan.Problem, error) {
		return condition.Because(v1alpha1.ReasonRetiring,
			"the previous agent is being stopped: "+fmt.Sprintf(format, args...)), nil
	}
	for _, other := range r.replicas {
		d := other.deployment
		if d == nil || d.UID == "" || other != r && !r.outdated(d.Spec.Template.Annotations) {
			continue
		}
		if other.err != nil || d.Status.ObservedGeneration < d.Generation {
			return retiring("the Deployment %s has not observed zero replicas yet", d.Name)
		}
	}
	var sets appsv1.ReplicaSetList
	if err := r.Cluster.Live.List(ctx, &sets, r.ours()...); err != nil {
		return plan.Problem{}, err
	}
	for _, set := range sets.Items {
		atZero := set.Spec.Replicas != nil && *set.Spec.Replicas == 0 && set.Status.ObservedGeneration >= set.Generation
		if !atZero && (r.has(&set) || r.outdated(set.Spec.Template.Annotations)) {
			return retiring("the ReplicaSet %s has not observed zero replicas yet", set.Name)
		}
	}
	var pods corev1.PodList
	if err := r.Cluster.Live.List(ctx, &pods, r.ours()...); err != nil {
		return plan.Problem{}, err
	}
	for _, pod := range pods.Items {
		switch {
		case !r.has(&pod) && !r.outdated(pod.Annotations):
		case pod.DeletionTimestamp == nil && ended(&pod):
			// The remains of an eviction. Nothing runs there, and nothing removes them.
		case overdue(&pod):
			return condition.Becausef(v1alpha1.ReasonHTTPTransitionBlocked,
				"the Pod %s is still terminating after its grace period, and is not force-deleted; "+
					"look at its node and its finalizers",
				pod.Name), nil
		default:
			return retiring("the Pod %s has not gone yet", pod.Name)
		}
	}
	return plan.Problem{}, nil
}

func ended(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
}

func overdue(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp != nil && time.Now().After(pod.DeletionTimestamp.Time)
}

// dismiss keeps some of the terminating Pods from serving on, as they would for
// the sake of clients that have their address.
func (p *pass) dismiss(ctx context.Context, which func(*corev1.Pod) bool) error {
	var pods corev1.PodList
	err := p.Cluster.List(ctx, &pods, p.ours()...)
	for _, pod := range pods.Items {
		if which(&pod) {
			p.Poller.Dismiss(&pod)
		}
	}
	return err
}

// superseded reports whether a Pod is being retired, or has lost its node.
func (p *pass) superseded(pod *corev1.Pod) bool {
	return p.outdated(pod.Annotations) || slices.ContainsFunc(p.replicas, func(r *replica) bool {
		w := r.planned.Workload
		return r.has(pod) && w != nil &&
			plan.MountedKeyEntry(pod.Spec) != plan.AuthKeyEntry(w.Envelope.Node.Registration)
	})
}
