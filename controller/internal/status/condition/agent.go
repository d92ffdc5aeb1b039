package condition

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/envelope"
)

// ControlConnection returns the condition ControlConnected of one agent, whose
// status is nil if it has not answered.
func ControlConnection(agent *envelope.Status) (metav1.ConditionStatus, plan.Problem) {
	switch {
	case agent == nil:
		return metav1.ConditionUnknown, Because(v1alpha1.ReasonStarting, "no agent reports its state")
	case agent.Node.ControlConnected:
		return metav1.ConditionTrue, Because(v1alpha1.ReasonConnected, "the agent is connected to Headscale")
	case agent.Node.ControlError == "" && agent.Node.State != envelope.NodeRunning:
		return metav1.ConditionUnknown, Because(v1alpha1.ReasonJoining, "the agent has not joined")
	}
	message := "the agent has no connection to Headscale: " + cmp.Or(agent.Node.ControlError, "see its log")
	return metav1.ConditionFalse, Because(v1alpha1.ReasonControlUnreachable, message)
}

// Sees reports whether an agent has seen the content with this digest, whether or not it took it.
func Sees(file *envelope.FileStatus, digest string) bool {
	return file != nil && (file.Digest == digest || file.RejectedDigest == digest)
}

// agentMissing matches what runc and crun say of an image that lacks the program.
var agentMissing = regexp.MustCompile("stat /agent: no such file|`/agent` not found")

// PodProblem says why an agent's Pod is not running, if it is not.
func PodProblem(pod *corev1.Pod) plan.Problem {
	problem := func(reason, format string, args ...any) plan.Problem {
		return Because(reason, "the Pod "+pod.Name+" "+fmt.Sprintf(format, args...))
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			return problem(v1alpha1.ReasonWorkloadBlocked, "can't be scheduled: %s", condition.Message)
		}
	}
	for _, container := range pod.Status.ContainerStatuses {
		if container.Name != plan.AgentContainer {
			continue
		}
		exit := cmp.Or(container.State.Terminated, container.LastTerminationState.Terminated)
		waiting := container.State.Waiting
		switch {
		case container.State.Running != nil && pod.Status.PodIP != "":
			return plan.Problem{}
		case exit != nil && strings.HasPrefix(exit.Message, envelope.RejectedPrefix):
			return EnvelopeRejected(pod, strings.TrimPrefix(exit.Message, envelope.RejectedPrefix))
		case exit != nil && agentMissing.MatchString(exit.Message),
			waiting != nil && agentMissing.MatchString(waiting.Message):
			return problem(v1alpha1.ReasonWorkloadBlocked,
				"can't start, because the image %s has no /agent; set spec.image and the Tailnet's proxy.image to "+
					"Tailmoor's image, or remove them, and then delete the Pod if it stays", agentImage(pod))
		case exit != nil:
			return problem(v1alpha1.ReasonWorkloadBlocked,
				"ended with status %d (%s): %s", exit.ExitCode, exit.Reason, exit.Message)
		case waiting != nil && waiting.Reason != "ContainerCreating" && waiting.Reason != "PodInitializing":
			return problem(v1alpha1.ReasonWorkloadBlocked, "can't start (%s): %s", waiting.Reason, waiting.Message)
		}
	}
	return problem(v1alpha1.ReasonStarting, "is starting")
}

// EnvelopeRejected is the Problem of an agent that has refused its envelope.
func EnvelopeRejected(pod *corev1.Pod, cause string) plan.Problem {
	return Becausef(v1alpha1.ReasonEnvelopeRejected,
		"the image %s refuses the envelope; check the overrides spec.image and the Tailnet's proxy.image: %s",
		agentImage(pod), strings.TrimSpace(cause))
}

func agentImage(pod *corev1.Pod) string {
	for _, container := range pod.Spec.Containers {
		if container.Name == plan.AgentContainer {
			return container.Image
		}
	}
	return ""
}
