package kube

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/events"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

// eventNotes is a sink that keeps the message of each new event.
type eventNotes struct {
	events.EventSink
	notes []string
}

func (s *eventNotes) Create(_ context.Context, event *eventsv1.Event) (*eventsv1.Event, error) {
	s.notes = append(s.notes, event.Note)
	return event, nil
}

func (*eventNotes) Patch(_ context.Context, event *eventsv1.Event, _ []byte) (*eventsv1.Event, error) {
	return event, nil
}

func TestAnEventIsARepeatOnlyIfItsMessageIsTheSame(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sink := new(eventNotes)
		broadcaster := events.NewBroadcaster(sink)
		defer broadcaster.Shutdown()
		if err := broadcaster.StartRecordingToSinkWithContext(t.Context()); err != nil {
			t.Fatal(err)
		}
		cluster := Cluster{Events: broadcaster.NewRecorder(scheme.Scheme, "test")}
		object := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"}}
		for _, message := range []string{"no port", "no port", "no Service"} {
			problem := plan.Problem{Reason: "Backend", Message: message}
			cluster.Event(t.Context(), object, corev1.EventTypeWarning, problem)
			synctest.Wait()
		}
		if want := []string{"no port", "no Service"}; !slices.Equal(sink.notes, want) {
			t.Errorf("got the events %q, want %q", sink.notes, want)
		}
	})
}
