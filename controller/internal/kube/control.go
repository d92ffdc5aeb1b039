package kube

import (
	"cmp"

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
