package agents

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/agents/retire"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
)

// recentPoll is how old a poll may be for its silence to count against an agent.
const recentPoll = 5 * time.Second

// deadlines has an entry for each replica whose Pod was seen running. Losing it gives each agent more time.
type deadlines struct {
	mu   sync.Mutex
	pods map[plan.Ref]*podDeadline
}

type podDeadline struct {
	retire.Deadline
	pod    types.UID
	missed bool
}

// of returns an entry that only the replica's own reconciliation uses.
func (d *deadlines) of(replica plan.Ref, pod types.UID) *podDeadline {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.pods == nil {
		d.pods = map[plan.Ref]*podDeadline{}
	}
	if d.pods[replica] == nil || d.pods[replica].pod != pod {
		d.pods[replica] = &podDeadline{pod: pod}
	}
	return d.pods[replica]
}

func (d *deadlines) missedBy(pod *corev1.Pod) bool {
	replica, _ := plan.ReplicaOf(pod)
	d.mu.Lock()
	defer d.mu.Unlock()
	entry := d.pods[replica]
	return entry != nil && entry.pod == pod.UID && entry.missed
}

func (d *deadlines) forget(replica plan.Ref) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.pods, replica)
}

// stopIfBehind stops an ingress's agent that has not reported a change of access or TLS in time. The steps of
// a retirement then replace it, by itself.
func (r *replica) stopIfBehind(ctx context.Context, installed *corev1.ConfigMap) error {
	ref := r.planned.Ref
	if r.pod == nil || ref.Kind != v1alpha1.KindTailnetIngress || plan.DeploymentOf(r.deployment).Unguarded {
		return nil
	}
	if condition.PodProblem(r.pod).Exists() {
		// Its agent reads the stored envelope when it starts.
		r.deadlines.forget(ref)
		return nil
	}
	reported := ""
	if r.report.Status != nil {
		reported = r.report.Status.Envelope.Digest
	}
	deadline := r.deadlines.of(ref, r.pod.UID)
	due := deadline.Observe(installed.Data[plan.KeyEnvelope], reported, time.Now())
	if due.IsZero() {
		return nil
	}
	if time.Now().Before(due) || r.Poller.LastPoll(ref).Before(due.Add(-recentPoll)) {
		r.requeueWithin(max(time.Until(due), drainInterval))
		return nil
	}
	deadline.missed = true
	r.transition = condition.Becausef(v1alpha1.ReasonRetiring,
		"the Pod %s has not reported a change of access or TLS within %s, and is replaced", r.pod.Name,
		retire.ReportWithin)
	if err := r.take(ctx, retire.ScaleDown, nil); err != nil {
		return err
	}
	r.Cluster.Event(ctx, r.role.object(), corev1.EventTypeWarning, r.transition)
	return nil
}
