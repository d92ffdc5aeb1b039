package plan_test

import (
	"fmt"
	"testing"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

// fleet is six ingresses and an egress that serve with the image agent:1.
func fleet(t *testing.T) *world {
	t.Helper()
	documents := list(tailnet(), egress("out"))
	for i := range 6 {
		documents = append(documents, ingress(fmt.Sprint("shop/web", i)))
	}
	w := load(t, documents...)
	equal(t, "at first", w.deploy(true), "1111111")
	return w
}

// deploy applies a plan, and returns the last character of each agent's image.
// A Deployment that changed comes up if start is set and its image is not agent:bad.
func (w *world) deploy(start bool) string {
	images := ""
	for _, a := range agents(w.plan()) {
		deployment := a.Workload().Deployment
		state := w.Deployments[a.Ref]
		if image := deployment.Spec.Template.Spec.Containers[0].Image; image != state.Image {
			state = plan.Deployment{Image: image}
		}
		if start && state.Image != "agent:bad" {
			state.Serving = true
			state.Settled = true
		}
		state.Upgrading = deployment.Annotations[plan.AnnotationUpgrading] != ""
		w.Deployments[a.Ref] = state
		images += state.Image[len(state.Image)-1:]
	}
	return images
}

func TestANewImageReachesAFewAgentsAtATime(t *testing.T) {
	w := fleet(t)
	w.Settings.AgentImage = "agent:2"
	equal(t, "while the first batch starts", list(w.deploy(false), w.deploy(false), w.deploy(true)),
		list("2211112", "2211112", "2211112"))
	equal(t, "afterwards", list(w.deploy(true), w.deploy(true), w.deploy(true)), list("2222212", "2222222", "2222222"))
	for ref, state := range w.Deployments {
		equal(t, ref.String()+" is still marked", state.Upgrading, false)
	}
}

func TestABatchIsNotDoneWhileTheOldPodServes(t *testing.T) {
	w := fleet(t)
	w.Settings.AgentImage = "agent:2"
	w.Deployments[ingressRef("shop/web0")] = plan.Deployment{Image: "agent:2", Serving: true, Upgrading: true}
	equal(t, "images", w.deploy(false), "2111112")
}

func TestABadImageStopsTheRolloutAndIsTakenBack(t *testing.T) {
	w := fleet(t)
	w.Tailnets[0].Spec.Proxy.Image = "agent:bad"
	equal(t, "stopped", list(w.deploy(true), w.deploy(true), w.deploy(true)), list("dd1111d", "dd1111d", "dd1111d"))
	w.Tailnets[0].Spec.Proxy.Image = ""
	equal(t, "taken back", w.deploy(true), "1111111")
}

func TestAgentsThatAreDownOrHaveTheirOwnImageDoNotHoldUpARollout(t *testing.T) {
	w := fleet(t)
	w.Ingresses[0].Spec.Image = "agent:bad"
	w.Deployments[ingressRef("shop/web1")] = plan.Deployment{Image: "agent:1"}
	w.Settings.AgentImage = "agent:2"
	equal(t, "the first batch", w.deploy(true), "d222112")
	w.Deployments[ingressRef("shop/web1")] = plan.Deployment{Image: "agent:2"}
	equal(t, "the second", w.deploy(true), "d222222")
}

func TestOneNamespaceCannotStopARolloutAndTwoDo(t *testing.T) {
	for failing, want := range map[int]string{0: "22222222", 4: "22112222", 5: "22112111"} {
		w := load(t, tailnet(), ingress("a/a0"), ingress("a/a1"), ingress("a/a2"), ingress("a/a3"),
			ingress("b/b0"), ingress("b/b1"), ingress("c/c0"), egress("out"))
		w.deploy(true)
		w.Settings.AgentImage = "agent:2"
		got := ""
		for range 8 {
			got = w.deploy(true)
			for _, a := range agents(w.plan())[:failing] {
				if w.Deployments[a.Ref].Image == "agent:2" {
					w.Deployments[a.Ref] = plan.Deployment{Image: "agent:2", Upgrading: true}
				}
			}
		}
		equal(t, fmt.Sprintf("the images if the first %d never get ready with it", failing), got, want)
	}
}
