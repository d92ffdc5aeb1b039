package router_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/tailmoor/tailmoor/controller/test/fixture"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

func TestRetainLeavesTheRouterServing(t *testing.T) {
	t.Parallel()
	s := running(t)
	s.settle()
	objects := s.uids()
	writes := s.childWrites()
	pod := child[corev1.Pod](s, "-0").UID
	s.Delete(s.gw)
	s.Gone(s.gw)
	s.told("LeftBehind", "Retain", "StatefulSet "+s.name)
	s.Polls(2)
	node := s.Nodes()[0]
	equal(t, "the Pod and its node", []any{child[corev1.Pod](s, "-0").UID, node.Online, fmt.Sprint(node.SubnetRoutes)},
		[]any{pod, true, "[10.50.0.0/24]"})

	// A successor of the same name neither adopts nor removes them.
	s.declare()
	s.start()
	s.Condition(s.gw, "Ready=False/FreshBlocked")
	s.tearDown()
	equal(t, "objects, writes, nodes", []any{s.uids(), s.childWrites(), len(s.Nodes())}, []any{objects, writes, 1})
}

func TestAStrangersObjectOfTheSameNameSurvivesTeardown(t *testing.T) {
	t.Parallel()
	s := running(t, balanced)
	// The strangers have the labels too, as a copy would.
	labels := child[corev1.Secret](s, "-state").Labels
	early := &corev1.ConfigMap{ObjectMeta: s.meta("-envelope")}
	late := &corev1.Secret{ObjectMeta: s.meta("-state")}
	early.Labels = labels
	late.Labels = labels
	s.remove(early)
	s.Must(s.Client.Create(t.Context(), early))
	s.Says(s.gw, "Ready=False/FreshBlocked", "ConfigMap $W-gw-envelope is not the one")
	equal(t, "the stranger's data", child[corev1.ConfigMap](s, "-envelope").Data, nil)

	// This one arrives between the controller's read and its delete.
	swap := sync.OnceFunc(func() {
		if err := s.Client.Delete(t.Context(), late); err != nil || s.Client.Create(t.Context(), late) != nil {
			t.Errorf("cannot replace the Secret: %v", err)
		}
	})
	defer s.Intercept(func(write fixture.Write) fixture.Fate {
		if write.Method == http.MethodDelete && strings.HasSuffix(write.Path, "/"+late.Name) {
			swap()
		}
		return fixture.Pass
	})()
	s.tearDown()
	s.holdsOnly("ConfigMap -envelope", "Secret -state")
	s.told("LeftBehind", "ConfigMap "+early.Name, "Secret "+late.Name)
	equal(t, "nodes and keys", fmt.Sprint(s.Nodes(), s.Keys()), "[] []")
}

func TestDeletionWaitsForHeadscaleAndSaysSo(t *testing.T) {
	t.Parallel()
	for _, way := range []string{"it returns", "Retain"} {
		t.Run(way, func(t *testing.T) {
			t.Parallel()
			s := running(t, `{deletionPolicy: Delete}`)
			lift := s.Headscale.Inject(tailnet.Fault{
				Method: http.MethodDelete,
				Path:   "/api/v1/node/*",
				Status: http.StatusInternalServerError,
				Body:   "out of order",
			})
			s.Delete(s.gw)
			s.Says(s.gw, "Ready=False/Deleting", "deletionPolicy: Retain", "delete node")
			s.holdsOnly("ConfigMap -fresh")
			nodes := 0
			if way == "Retain" {
				s.Patch(s.gw, `{deletionPolicy: Retain}`)
				nodes = 1
			} else {
				lift()
			}
			s.Gone(s.gw)
			equal(t, "nodes", len(s.Nodes()), nodes)
		})
	}
}

func TestDeletionWaitsOutAnOutage(t *testing.T) {
	t.Parallel()
	s := running(t, `{deletionPolicy: Delete}`)
	s.Must(s.Headscale.Stop())
	s.Condition(s.Tailnet(), "ApiReachable=False")
	s.Delete(s.gw)
	s.Condition(s.gw, "Ready=False/Deleting")
	s.Must(s.Headscale.Resume(t.Context()))
	s.Gone(s.gw)
	s.holdsOnly()
	equal(t, "nodes and keys", fmt.Sprint(s.Nodes(), s.Keys()), "[] []")
}

func TestDeletionEndsInAnyOrder(t *testing.T) {
	t.Parallel()
	t.Run("the Tailnet has gone", func(t *testing.T) {
		t.Parallel()
		s := running(t)
		s.LoseTailnet()
		s.tearDown()
		s.holdsOnly()
		s.told("LeftBehind", "the node router", "has gone")
	})
	t.Run("the Tailnet goes with it", func(t *testing.T) {
		t.Parallel()
		s := running(t)
		s.Delete(s.Tailnet())
		s.leavesNothing()
	})
	t.Run("it is suspended and renamed", func(t *testing.T) {
		t.Parallel()
		s := running(t)
		s.Patch(s.gw, `{suspend: true, hostname: other, tailnetRef: {name: other}, stateSecretRef: {name: other}}`)
		s.leavesNothing()
	})
}
