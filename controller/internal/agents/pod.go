package agents

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/plan"
	"github.com/tailmoor/tailmoor/envelope"
)

// observePod finds the newest Pod that is not on its way out, and what its agent says.
func (p *pass) observePod(ctx context.Context) error {
	var pods corev1.PodList
	if err := p.Cluster.List(ctx, &pods, client.InNamespace(p.ref.Namespace), client.MatchingLabels(p.ref.Labels())); err != nil {
		return err
	}
	for i, pod := range pods.Items {
		if pod.DeletionTimestamp == nil && !ended(&pod) && (p.pod == nil || pod.CreationTimestamp.After(p.pod.CreationTimestamp.Time)) {
			p.pod = &pods.Items[i]
		}
	}
	if p.pod == nil || kube.PodProblem(p.pod).Exists() {
		p.Poller.Forget(p.ref)
		return nil
	}
	p.report = p.Poller.Report(p.ref, p.pod, fmt.Sprint(p.envelopeDigest(), p.needs.files, p.pod.ResourceVersion))
	return nil
}

func (p *pass) envelopeDigest() string {
	return envelope.Digest([]byte(p.agent.Workload.ConfigMap.Data[plan.KeyEnvelope]))
}

// nudge has the kubelet bring the Pod's files up to date.
func (p *pass) nudge(ctx context.Context) error {
	if p.pod == nil {
		return nil
	}
	installed := &corev1.ConfigMap{}
	if p.current {
		installed = p.agent.Workload.ConfigMap
	} else if err := p.Cluster.Get(ctx, client.ObjectKey{Namespace: p.ref.Namespace, Name: p.ref.WorkloadName()}, installed); client.IgnoreNotFound(err) != nil {
		return err
	}
	lagging := false
	if status := p.report.Status; status != nil {
		lagging = !sees(status.Envelope, envelope.Digest([]byte(installed.Data[plan.KeyEnvelope]))) || p.needs.lags != nil && p.needs.lags(status)
	}
	again, err := p.Cluster.Nudge(ctx, p.pod, fmt.Sprint(installed.Data, p.needs.files, p.enrolled.KeyPrefix), lagging)
	p.within(again)
	return err
}

// sees reports whether an agent has seen a file's content, whether or not it took it.
func sees(file envelope.FileStatus, digest string) bool {
	return file.Digest == digest || file.RejectedDigest == digest
}

// serving returns the agent's status if it runs the planned configuration, and
// else why it does not.
func (p *pass) serving() (*envelope.Status, plan.Problem) {
	starting := func(format string, args ...any) (*envelope.Status, plan.Problem) {
		return nil, because(v1alpha1.ReasonStarting, fmt.Sprintf(format, args...))
	}
	if !p.current {
		return starting("the planned configuration is not installed yet")
	}
	if p.pod == nil {
		for _, condition := range p.deployment.Status.Conditions {
			if condition.Type == appsv1.DeploymentReplicaFailure && condition.Status == corev1.ConditionTrue {
				return nil, because(v1alpha1.ReasonWorkloadBlocked, "the agent's Pod can't be created: "+condition.Message)
			}
		}
		return starting("the agent's Pod is being created")
	}
	if wanted := p.agent.Workload.Deployment.Spec.Template.Annotations; p.pod.Annotations[plan.AnnotationAgentTemplate] != wanted[plan.AnnotationAgentTemplate] {
		return starting("the Pod %s is being replaced", p.pod.Name)
	}
	if problem := kube.PodProblem(p.pod); problem.Exists() {
		return nil, problem
	}
	switch status := p.report.Status; {
	case status == nil:
		return starting("the Pod %s does not answer the controller on port %d: %s", p.pod.Name, envelope.StatusPort, p.report.Error)
	case status.Envelope.Digest == p.envelopeDigest():
		return status, plan.Problem{}
	case status.Envelope.RejectedDigest == p.envelopeDigest():
		return nil, kube.EnvelopeRejected(p.pod, status.Envelope.Error)
	}
	return starting("the Pod %s has not loaded the new envelope yet", p.pod.Name)
}
