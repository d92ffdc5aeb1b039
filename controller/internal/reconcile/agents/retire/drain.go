package retire

import (
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
)

// Workloads are what an object has of all its replicas, read without a cache.
type Workloads struct {
	// Deployments has those that exist. Unsure names one whose last step has failed.
	Deployments []*appsv1.Deployment
	Unsure      map[string]bool
	ReplicaSets []appsv1.ReplicaSet
	Pods        []corev1.Pod
}

// Undrained says what is left of a replica's own predecessor, or of any replica's that has outdated markers.
func Undrained(agent *plan.Agent, replica plan.Ref, all Workloads, now time.Time) plan.Problem {
	retiring := func(format string, args ...any) plan.Problem {
		return condition.Becausef(v1alpha1.ReasonRetiring, "the previous agent is being stopped: "+format, args...)
	}
	mustGo := func(child metav1.Object, podAnnotations map[string]string) bool {
		of, _ := plan.ReplicaOf(child)
		return of == replica || Outdated(agent.PresentMarkers(podAnnotations), agent.Markers)
	}
	for _, d := range all.Deployments {
		if mustGo(d, d.Spec.Template.Annotations) &&
			(all.Unsure[d.Name] || d.Status.ObservedGeneration < d.Generation) {
			return retiring("the Deployment %s has not observed zero replicas yet", d.Name)
		}
	}
	for _, set := range all.ReplicaSets {
		atZero := set.Spec.Replicas != nil && *set.Spec.Replicas == 0 && set.Status.ObservedGeneration >= set.Generation
		if !atZero && mustGo(&set, set.Spec.Template.Annotations) {
			return retiring("the ReplicaSet %s has not observed zero replicas yet", set.Name)
		}
	}
	for _, pod := range all.Pods {
		switch {
		case !mustGo(&pod, pod.Annotations):
		case pod.DeletionTimestamp == nil && Ended(&pod):
			// The remains of an eviction. Nothing runs there, and nothing removes them.
		case Overdue(&pod, now):
			return condition.Becausef(v1alpha1.ReasonHTTPTransitionBlocked,
				"the Pod %s is still terminating after its grace period, and is not force-deleted; "+
					"look at its node and its finalizers", pod.Name)
		default:
			return retiring("the Pod %s has not gone yet", pod.Name)
		}
	}
	return plan.Problem{}
}

// Ended reports whether nothing runs in a Pod any more.
func Ended(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
}

// Overdue reports whether a Pod has outlasted its grace period.
func Overdue(pod *corev1.Pod, now time.Time) bool {
	return pod.DeletionTimestamp != nil && now.After(pod.DeletionTimestamp.Time)
}
