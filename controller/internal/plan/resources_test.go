package plan_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

func limitedTo(memory string) *corev1.ResourceRequirements {
	return &corev1.ResourceRequirements{Limits: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse(memory)}}
}

// limits applies a plan, and returns the first digit of each agent's memory
// limit. A Deployment whose Pod changed comes up unless its limit is 9Mi.
func (w *world) limits() string {
	limits := ""
	for _, a := range agents(w.plan()) {
		deployment := a.Workload().Deployment
		limit := deployment.Spec.Template.Spec.Containers[0].Resources.Limits.Memory().String()
		state := plan.DeploymentOf(deployment)
		state.Serving = limit != "9Mi"
		state.Settled = limit != "9Mi"
		w.Deployments[a.Ref] = state
		limits += limit[:1]
	}
	return limits
}

func TestNewDefaultResourcesReachAFewAgentsAtATime(t *testing.T) {
	w := fleet(t)
	w.Settings.AgentImage = "agent:2"
	w.Settings.AgentResources = limitedTo("2Gi")
	equal(t, "with a new image", list(w.limits(), w.limits(), w.limits()), list("2200002", "2222202", "2222222"))
	w.Settings.AgentResources = limitedTo("3Gi")
	equal(t, "by themselves", list(w.limits(), w.limits(), w.limits()), list("3322223", "3333323", "3333333"))
	w.Settings.AgentResources = limitedTo("9Mi")
	equal(t, "too small", list(w.limits(), w.limits()), list("9933339", "9933339"))
	w.Settings.AgentResources = limitedTo("3Gi")
	equal(t, "taken back", w.limits(), "3333333")
	w.Settings.AgentResources = &corev1.ResourceRequirements{}
	equal(t, "removed", list(w.limits(), w.limits()), list("0033330", "0000030"))
}

func TestAPinnedImageGetsTheDefaultResourcesInItsTurn(t *testing.T) {
	w := fleet(t)
	w.Settings.AgentResources = limitedTo("2Gi")
	for _, in := range w.Ingresses {
		in.Spec.Image = "agent:1"
	}
	equal(t, "limits", list(w.limits(), w.limits(), w.limits()), list("2200002", "2222202", "2222222"))
}

func TestOwnResourcesReplaceTheDefaultOnesWhole(t *testing.T) {
	w := load(t, tailnet(), ingress("shop/web"), egress("out"))
	w.Settings.AgentResources = limitedTo("2Gi")
	w.Ingresses[0].Spec.Resources = &corev1.ResourceRequirements{
		Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1")},
	}
	equal(t, "an ingress's", w.limits(), "02")
	w.Tailnets[0].Spec.Proxy.Resources = limitedTo("4Gi")
	equal(t, "the Tailnet's", w.limits(), "04")
}

func TestATailnetsTCPWindowTakesVersion7(t *testing.T) {
	w := load(t, tailnet(), ingress("shop/web"), egress("out", `consumerNamespaces: ["*"]`)).unguarded()
	w.Tailnets[0].Spec.Proxy.TCPWindowKiB = 8192
	for _, a := range agents(w.plan()) {
		equal(t, a.Ref.String(), []int{
			a.Workload().Envelope.Version, a.Workload().Envelope.Node.TCPWindowKiB,
		}, []int{7, 8192})
	}
}
