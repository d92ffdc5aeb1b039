package router

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
	"github.com/tailmoor/tailmoor/envelope"
)

// podNamed returns the Pod that has the name of the StatefulSet's, or nil.
func (r *replica) podNamed(ctx context.Context) (*corev1.Pod, error) {
	var pods corev1.PodList
	err := r.Cluster.Live.List(ctx, &pods,
		client.InNamespace(r.Cluster.Namespace), client.MatchingFields{"metadata.name": r.names.Workload + "-0"})
	if err != nil || len(pods.Items) == 0 {
		return nil, err
	}
	return &pods.Items[0], nil
}

func (r *replica) findPod(ctx context.Context) error {
	if !r.begun() {
		return nil
	}
	pod, err := r.podNamed(ctx)
	if pod != nil && madeFor(pod, r.router.UID) {
		r.pod = pod
	}
	return err
}

// podRuns reports whether the Pod may still run. One on a machine that has died stays past its grace period.
func (r *replica) podRuns() bool {
	return r.pod != nil && (r.pod.DeletionTimestamp == nil || time.Now().Before(r.pod.DeletionTimestamp.Time))
}

// podProblem says why there is no agent to ask.
func (r *replica) podProblem() plan.Problem {
	switch {
	case r.pod == nil:
		return condition.Becausef(v1alpha1.ReasonProvisioning,
			"the StatefulSet %s has no Pod; if that lasts, see its events", r.names.Workload)
	case r.pod.DeletionTimestamp != nil:
		return condition.Becausef(v1alpha1.ReasonProvisioning, "the Pod %s is stopping", r.pod.Name)
	}
	problem := condition.PodProblem(r.pod)
	if problem.Reason == v1alpha1.ReasonStarting {
		problem.Reason = v1alpha1.ReasonProvisioning
	}
	return problem
}

func (r *replica) observeAgent() {
	if r.podProblem().Exists() {
		r.Poller.Forget(r.self())
		return
	}
	// The Pod is stamped whenever its files change.
	r.report = r.Poller.Report(r.self(), r.pod, r.pod.ResourceVersion)
}

// agent returns what the agent says, or why it says nothing.
func (r *replica) agent() (*envelope.Status, plan.Problem) {
	if problem := r.podProblem(); problem.Exists() {
		return nil, problem
	}
	if r.report.Status == nil {
		return nil, condition.Becausef(v1alpha1.ReasonProvisioning,
			"the Pod %s does not answer the controller on port %d: %s", r.pod.Name, envelope.StatusPort, r.report.Error)
	}
	return r.report.Status, plan.Problem{}
}

func digest(content string) string { return envelope.Digest([]byte(content)) }

// nudge has the kubelet bring the Pod's files up to date.
func (r *replica) nudge(ctx context.Context) error {
	config := r.config()
	data := r.dnsData()
	key := r.keySecret()
	if r.pod == nil {
		return nil
	}
	var content string
	agent := r.report.Status
	lagging := false
	if config != nil {
		content += fmt.Sprint(config.Data)
		lagging = agent != nil &&
			!condition.Sees(&agent.Envelope, digest(config.Data[envelopeKeyOf(r.pod.Annotations)]))
	}
	if data != nil {
		content += fmt.Sprint(data.Data)
		if agent != nil && agent.Gateway != nil {
			lagging = lagging || !condition.Sees(agent.Gateway.Hosts, digest(data.Data[plan.KeyHosts])) ||
				!condition.Sees(agent.Gateway.LocalHosts, digest(data.Data[plan.KeyLocalHosts]))
		}
	}
	if key != nil {
		content += key.ResourceVersion
		lagging = lagging || r.record.NodeID == "" && r.reported().State == envelope.NodeNeedsKey
	}
	again, err := r.Cluster.Nudge(ctx, r.pod, content, lagging)
	r.requeueWithin(again)
	return err
}
