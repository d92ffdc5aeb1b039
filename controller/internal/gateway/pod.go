package gateway

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/plan"
	"github.com/tailmoor/tailmoor/envelope"
)

// podNamed returns the Pod that has the name of the StatefulSet's, or nil.
func (p *pass) podNamed(ctx context.Context) (*corev1.Pod, error) {
	var pods corev1.PodList
	err := p.Cluster.Live.List(ctx, &pods, client.InNamespace(p.Cluster.Namespace), client.MatchingFields{"metadata.name": p.names.Workload + "-0"})
	if err != nil || len(pods.Items) == 0 {
		return nil, err
	}
	return &pods.Items[0], nil
}

func (p *pass) findPod(ctx context.Context) error {
	if !p.begun() {
		return nil
	}
	pod, err := p.podNamed(ctx)
	if pod != nil && madeFor(pod, p.gw.UID) {
		p.pod = pod
	}
	return err
}

// podProblem says why there is no agent to ask.
func (p *pass) podProblem() plan.Problem {
	switch {
	case p.pod == nil:
		return because(v1alpha1.ReasonProvisioning, "the StatefulSet %s has no Pod; if that lasts, see its events", p.names.Workload)
	case p.pod.DeletionTimestamp != nil:
		return because(v1alpha1.ReasonProvisioning, "the Pod %s is stopping", p.pod.Name)
	}
	problem := kube.PodProblem(p.pod)
	if problem.Reason == v1alpha1.ReasonStarting {
		problem.Reason = v1alpha1.ReasonProvisioning
	}
	return problem
}

func (p *pass) observeAgent() {
	if p.podProblem().Exists() {
		p.Poller.Forget(p.ref)
		return
	}
	// The Pod is stamped whenever its files change.
	p.report = p.Poller.Report(p.ref, p.pod, p.pod.ResourceVersion)
}

// agent returns what the agent says, or why it says nothing.
func (p *pass) agent() (*envelope.Status, plan.Problem) {
	if problem := p.podProblem(); problem.Exists() {
		return nil, problem
	}
	if p.report.Status == nil {
		return nil, because(v1alpha1.ReasonProvisioning, "the Pod %s does not answer the controller on port %d: %s", p.pod.Name, envelope.StatusPort, p.report.Error)
	}
	return p.report.Status, plan.Problem{}
}

func digest(content string) string { return envelope.Digest([]byte(content)) }

// sees reports whether an agent has seen a file's content, whether or not it took it.
func sees(file *envelope.FileStatus, content string) bool {
	return file != nil && (file.Digest == digest(content) || file.RejectedDigest == digest(content))
}

// nudge has the kubelet bring the Pod's files up to date.
func (p *pass) nudge(ctx context.Context) error {
	config, data, key := p.config(), p.dnsData(), p.keySecret()
	if p.pod == nil {
		return nil
	}
	var content string
	agent, lagging := p.report.Status, false
	if config != nil {
		content += fmt.Sprint(config.Data)
		lagging = agent != nil && !sees(&agent.Envelope, config.Data[envelopeKeyOf(p.pod.Annotations)])
	}
	if data != nil {
		content += fmt.Sprint(data.Data)
		if agent != nil && agent.Gateway != nil {
			lagging = lagging || !sees(agent.Gateway.Hosts, data.Data[plan.KeyHosts]) || !sees(agent.Gateway.LocalHosts, data.Data[plan.KeyLocalHosts])
		}
	}
	if key != nil {
		content += key.ResourceVersion
		lagging = lagging || p.status.NodeID == "" && p.says().State == envelope.NodeNeedsKey
	}
	again, err := p.Cluster.Nudge(ctx, p.pod, content, lagging)
	p.within(again)
	return err
}
