package plan_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/envelope"
)

func unguardedFleet(t *testing.T, documents ...string) *world {
	t.Helper()
	return load(t, append(list(tailnet()), documents...)...).synced().withUsers().unguarded()
}

// unguarded has all agents serve with the image agent:1, and not check their callers.
func (w *world) unguarded() *world {
	w.Settings.HoldAgentImage = true
	for _, a := range agents(w.plan()) {
		for _, r := range a.Replicas {
			w.Deployments[r.Ref] = plan.Deployment{
				Image:          "agent:1",
				Unguarded:      true,
				UnguardedImage: "agent:1",
				Serving:        true,
				Settled:        true,
			}
		}
	}
	return w
}

// step applies a plan. For each replica it returns the last character of its image, and a + if it
// checks its callers. One that changed comes up by the next step, unless its image is agent:bad.
func (w *world) step() string {
	var states []string
	for _, a := range agents(w.plan()) {
		for _, r := range a.Replicas {
			was := w.Deployments[r.Ref]
			d := r.Workload.Deployment.DeepCopy()
			now := plan.DeploymentOf(d)
			if now.Image == was.Image && now.Unguarded == was.Unguarded && now.Image != "agent:bad" {
				d.Status.AvailableReplicas = 1
			}
			w.Deployments[r.Ref] = plan.DeploymentOf(d)
			state := now.Image[len(now.Image)-1:]
			if r.Workload.Envelope.Version >= envelope.AccessVersion {
				state += "+"
			}
			states = append(states, state)
		}
	}
	return strings.Join(states, " ")
}

// settle returns the states that the fleet goes through.
func (w *world) settle() (states []string) {
	for range 20 {
		if state := w.step(); len(states) == 0 || states[len(states)-1] != state {
			states = append(states, state)
		}
	}
	return states
}

func fourIngressesAndAnEgress() []string {
	documents := list(egress("out"))
	for i := range 4 {
		documents = append(documents, ingress(fmt.Sprintf("shop%d/web%[1]d", i)))
	}
	return documents
}

func TestAnAgentKeepsItsEnvelopeUntilTheRolloutReachesIt(t *testing.T) {
	w := unguardedFleet(t, fourIngressesAndAnEgress()...)
	equal(t, "while the agents are held at their image", w.settle(), list("1 1 1 1 1"))
	equal(t, "the condition", condition(w.plan().Ingresses[0].Part, "AccessEnforced"), "False/UpgradePending")

	w.Settings.AgentImage = "agent:bad"
	equal(t, "with a bad image", w.settle(), list("d+ d+ d+ 1 1"))
	w.Settings.AgentImage = "agent:1"
	equal(t, "taken back", w.settle(), list("1 1 1 1 1"))

	w.Settings.AgentImage = "agent:2"
	equal(t, "with a good one", w.settle(), list("2+ 2+ 2+ 1 1", "2+ 2+ 2+ 2+ 2+"))
	equal(t, "the condition", condition(w.plan().Ingresses[0].Part, "AccessEnforced"), "True/Restricted")
	w.Settings.AgentImage = "agent:1"
	equal(t, "the check is never given up again", w.settle(), list("1+ 1+ 1+ 2+ 2+", "1+ 1+ 1+ 1+ 1+"))
}

func TestTheControllersOwnImageIsRolledOutUnderAnUnchangedName(t *testing.T) {
	w := unguardedFleet(t, fourIngressesAndAnEgress()...)
	w.Settings.HoldAgentImage = false
	equal(t, "states", w.settle(), list("1+ 1+ 1+ 1 1", "1+ 1+ 1+ 1+ 1+"))
}

func TestReplicasBeginToCheckTheirCallersOneByOne(t *testing.T) {
	for image, want := range map[string][]string{
		"image: null":    list("2+ 1", "2+ 2+"),
		"image: agent:1": list("1+ 1", "1+ 1+"),
	} {
		w := unguardedFleet(t, ingress("shop/web", "replicas: 2", image))
		w.Settings.AgentImage = "agent:2"
		equal(t, image, w.settle(), want)
	}
}

func TestAnUpgradeWaitsUntilTheCallersAreKnown(t *testing.T) {
	w := unguardedFleet(t, ingress("shop/web"), ingress("shop/own", "image: agent:1"))
	w.Settings.AgentImage = "agent:2"
	w.Headscale = nil
	equal(t, "states", w.settle(), list("1 1"))
}

func TestAnUnguardedAgentIsNotRetiredUnlessItMustRefuseEveryone(t *testing.T) {
	w := unguardedFleet(t, ingress("shop/web", exposes(web("a"))))
	running := w.plan().Ingresses[0].Workload().Deployment.Spec.Template.Annotations
	equal(t, "its protocol", plan.MarkersOf(running).ConfigProtocol, "http-v1")
	in := w.plan().Ingresses[0]
	equal(t, "its markers", in.PresentMarkers(running), in.Markers)

	w.Ingresses[0].Spec.Suspend = true
	in = w.plan().Ingresses[0]
	equal(t, "its markers once suspended", list(in.PresentMarkers(running).ConfigProtocol, in.Markers.ConfigProtocol),
		list("http-v1", "http-v8"))
	equal(t, "its successor", accessOf(in), map[string]envelope.Access{"a": {}})
}

func TestAHostsCapabilityStaysUntilItsLastUnguardedAgentHasGone(t *testing.T) {
	w := unguardedFleet(t, ingress("shop/web", exposes(web("a", "allowFrom: [group:admins]"))))
	granted := func() bool {
		w.Headscale.Policy = w.plan().Policy.Document
		return strings.Contains(w.Headscale.Policy.Text(), envelope.Capability)
	}
	equal(t, "before", granted(), true)
	w.Settings.AgentImage = "agent:2"
	w.step()
	equal(t, "while the agent is replaced", granted(), true)
	w.step()
	equal(t, "afterwards", granted(), false)
}

func TestAnImageThatAdmissionRewritesIsNotRolledOutAgain(t *testing.T) {
	w := load(t, tailnet(), ingress("shop/web"))
	asked := w.plan().Ingresses[0].Workload().Deployment
	stored := asked.DeepCopy()
	stored.Spec.Template.Spec.Containers[0].Image += "@sha256:abc"
	stored.Status.AvailableReplicas = 1
	w.Deployments[ingressRef("shop/web")] = plan.DeploymentOf(stored)
	equal(t, "the Deployment", w.plan().Ingresses[0].Workload().Deployment, asked)
}
