package condition_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
)

func TestAnImageWithoutTheAgentIsNamed(t *testing.T) {
	for runtime, state := range map[string]corev1.ContainerState{
		"runc": {Terminated: &corev1.ContainerStateTerminated{
			ExitCode: 128, Reason: "StartError", Message: `exec: "/agent": stat /agent: no such file or directory`,
		}},
		"crun": {Waiting: &corev1.ContainerStateWaiting{
			Reason: "CreateContainerError", Message: "executable file `/agent` not found in $PATH",
		}},
	} {
		pod := &corev1.Pod{
			Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: plan.AgentContainer, Image: "vpn:1"}}},
		}
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: plan.AgentContainer, State: state}}
		if got := condition.PodProblem(pod).Message; !strings.Contains(got, "vpn:1 has no /agent; set spec.image") {
			t.Errorf("with %s, the message is %q", runtime, got)
		}
	}
}
