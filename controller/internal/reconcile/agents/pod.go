package agents

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
	"github.com/tailmoor/tailmoor/envelope"
)

// newestPod returns the newest Pod that is not on its way out, or nil.
func (r *replica) newestPod(ctx context.Context) (newest *corev1.Pod, err error) {
	var pods corev1.PodList
	if err := r.Cluster.List(ctx, &pods, r.ours()...); err != nil {
		return nil, err
	}
	for i, pod := range pods.Items {
		alive := r.has(&pod) && pod.DeletionTimestamp == nil && !ended(&pod)
		if alive && (newest == nil || pod.CreationTimestamp.After(newest.CreationTimestamp.Time)) {
			newest = &pods.Items[i]
		}
	}
	return newest, nil
}

// observePod finds the Pod that should be serving, and what its agent says.
func (r *replica) observePod(ctx context.Context) (err error) {
	r.pod, err = r.newestPod(ctx)
	if err != nil {
		return err
	}
	if r.pod == nil || condition.PodProblem(r.pod).Exists() {
		r.Poller.Forget(r.planned.Ref)
		return nil
	}
	expect := fmt.Sprint(r.envelopeDigest(), r.needs.files, r.pod.ResourceVersion)
	r.report = r.Poller.Report(r.planned.Ref, r.pod, expect)
	return nil
}

func (r *replica) envelopeDigest() string {
	return envelope.Digest([]byte(r.planned.Workload.ConfigMap.Data[plan.KeyEnvelope]))
}

// nudge has the kubelet bring the Pod's files up to date.
func (r *replica) nudge(ctx context.Context) error {
	pod, err := r.newestPod(ctx)
	if pod == nil {
		return err
	}
	installed := &corev1.ConfigMap{}
	key := client.ObjectKey{Namespace: r.planned.Ref.Namespace, Name: r.planned.Ref.WorkloadName()}
	if r.current {
		installed = r.files
	} else if err := r.Cluster.Get(ctx, key, installed); client.IgnoreNotFound(err) != nil {
		return err
	}
	lagging := false
	if status := r.report.Status; status != nil {
		lagging = !condition.Sees(&status.Envelope, envelope.Digest([]byte(installed.Data[plan.KeyEnvelope]))) ||
			r.needs.lags != nil && r.needs.lags(status)
	}
	again, err := r.Cluster.Nudge(ctx, pod, fmt.Sprint(installed.Data, r.needs.files, r.enrolled.KeyPrefix), lagging)
	r.requeueWithin(again)
	return err
}

// serving returns the agent's status if it runs the planned configuration, and
// else why it does not.
func (r *replica) serving() (*envelope.Status, plan.Problem) {
	starting := func(format string, args ...any) (*envelope.Status, plan.Problem) {
		return nil, condition.Becausef(v1alpha1.ReasonStarting, format, args...)
	}
	if !r.current {
		return starting("the planned configuration is not installed yet")
	}
	if r.pod == nil {
		for _, c := range r.deployment.Status.Conditions {
			if c.Type == appsv1.DeploymentReplicaFailure && c.Status == corev1.ConditionTrue {
				return nil, condition.Because(v1alpha1.ReasonWorkloadBlocked,
					"the agent's Pod can't be created: "+c.Message)
			}
		}
		return starting("the Deployment %s has no Pod yet", r.deployment.Name)
	}
	wanted := r.planned.Workload.Deployment.Spec.Template.Annotations
	if r.pod.Annotations[plan.AnnotationAgentTemplate] != wanted[plan.AnnotationAgentTemplate] {
		if r.planned.Queued {
			return starting("the Pod %s is to be replaced, once all other replicas serve", r.pod.Name)
		}
		return starting("the Pod %s is being replaced", r.pod.Name)
	}
	if problem := condition.PodProblem(r.pod); problem.Exists() {
		return nil, problem
	}
	switch status := r.report.Status; {
	case status == nil:
		return starting("the Pod %s does not answer the controller on port %d: %s",
			r.pod.Name, envelope.StatusPort, r.report.Error)
	case status.Envelope.Digest == r.envelopeDigest():
		return status, plan.Problem{}
	case status.Envelope.RejectedDigest == r.envelopeDigest():
		return nil, condition.EnvelopeRejected(r.pod, status.Envelope.Error)
	}
	return starting("the Pod %s has not loaded the new envelope yet", r.pod.Name)
}
