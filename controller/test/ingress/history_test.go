package ingress_test

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/envelope"
)

// A history has every state that a world's Deployments, envelopes and Pods were stored in.
type history struct {
	w      world
	events func() []watch.Event
}

func (w world) recordHistory() *history {
	w.T.Helper()
	return &history{w: w, events: w.Record(&appsv1.DeploymentList{}, &corev1.ConfigMapList{}, &corev1.PodList{})}
}

// of returns an ingress's events in order.
func (h *history) of(ref plan.Ref) []watch.Event {
	return slices.DeleteFunc(h.events(), func(event watch.Event) bool {
		return event.Object.(client.Object).GetLabels()[plan.LabelOwnerName] != ref.Name
	})
}

// story tells an ingress's changes, with the markers that it now has as "new".
func (h *history) story(ref plan.Ref, now envelope.Markers) []string {
	age := func(markers envelope.Markers) string {
		return map[bool]string{true: "new", false: "old"}[markers == now]
	}
	var story []string
	last := map[string]string{}
	for _, event := range h.of(ref) {
		var subject, state string
		switch object := event.Object.(type) {
		case *appsv1.Deployment:
			subject = "template"
			state = fmt.Sprintf("%s at %d",
				age(plan.MarkersOf(object.Spec.Template.Annotations)), *object.Spec.Replicas)
		case *corev1.ConfigMap:
			e, err := envelope.Decode([]byte(object.Data[plan.KeyEnvelope]))
			h.w.Must(err)
			subject = "envelope"
			state = age(e.Markers)
		case *corev1.Pod:
			subject = "Pod"
			state = age(plan.MarkersOf(object.Annotations))
			if event.Type == watch.Deleted {
				state += " gone"
			}
		}
		if last[subject] != state {
			last[subject] = state
			story = append(story, subject+" "+state)
		}
	}
	return story
}

// retired checks that a ready ingress got there by one retirement, in order.
func (h *history) retired(ref plan.Ref) {
	h.w.T.Helper()
	now := h.w.markers(ref)
	want := []string{
		"template old at 0", "Pod old gone", "envelope new", "template new at 0", "template new at 1", "Pod new",
	}
	var story []string
	h.w.Eventually("the history of "+ref.Name+" has caught up", func() error {
		story = h.story(ref, now)
		for _, latest := range []string{"envelope new", "template new at 1", "Pod new"} {
			if !slices.Contains(story, latest) {
				return fmt.Errorf("it is %q", story)
			}
		}
		return nil
	})
	before := map[string]bool{"envelope old": true, "template old at 1": true, "Pod old": true}
	for len(story) > 0 && before[story[0]] {
		story = story[1:]
	}
	equal(h.w, "the retirement of "+ref.Name, story, want)
}

// atZero waits until an ingress has no replicas and no Pod.
func (w world) atZero(ref plan.Ref) {
	w.T.Helper()
	w.Until(ref.Name+" is at zero", func() bool {
		return *w.deployment(ref).Spec.Replicas == 0 && len(w.pods(ref)) == 0
	})
}
