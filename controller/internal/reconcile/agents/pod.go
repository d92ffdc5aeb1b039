package agents

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/agents/retire"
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
		alive := r.has(&pod) && pod.DeletionTimestamp == nil && !retire.Ended(&pod)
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
	w := r.planned.Workload
	if w == nil {
		r.report = r.Poller.Report(r.planned.Ref, r.pod, r.pod.ResourceVersion)
		return nil
	}
	r.report = r.Poller.Report(r.planned.Ref, r.pod,
		fmt.Sprint(w.EnvelopeDigest(), r.needs.files, r.pod.ResourceVersion))
	r.report.Status = w.LongStatus(r.report.Status)
	return nil
}

// nudge has the kubelet bring the Pod's files up to date, and stops an agent that does not follow.
func (r *replica) nudge(ctx context.Context) error {
	if r.pod == nil {
		if err := r.observePod(ctx); err != nil || r.pod == nil {
			return err
		}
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
	again, err := r.Cluster.Nudge(ctx, r.pod, fmt.Sprint(installed.Data, r.needs.files, r.enrolled.KeyPrefix), lagging)
	r.requeueWithin(again)
	return errors.Join(err, r.stopIfBehind(ctx, installed))
}
