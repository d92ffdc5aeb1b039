package router_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/test/fixture"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

// steps are the writes of a creation, each with the number of keys that there
// are after it, and once it has been resumed.
var steps = []struct {
	name          string
	keys, resumed int
}{
	{"state Secret", 0, 1}, {"key Secret", 0, 1}, {"key announced", 0, 1}, {"key recorded", 1, 2}, {"key stored", 1, 1},
	{"ServiceAccount", 1, 1}, {"Role", 1, 1}, {"RoleBinding", 1, 1}, {"PodDisruptionBudget", 1, 1},
	{"LoadBalancer", 1, 1},
	{"DNS Service", 1, 1}, {"envelope", 1, 1}, {"DNS data", 1, 1}, {"StatefulSet", 1, 1}, {"receipt", 1, 1},
}

// interrupt starts the router, and returns once its nth write has met a fate.
func (s *scenario) interrupt(n int, fate fixture.Fate) {
	s.T.Helper()
	var count atomic.Int32
	lift := s.Intercept(func(write fixture.Write) fixture.Fate {
		ofKey := strings.HasSuffix(write.Path, s.name+"/status") && write.Mentions("mintedKey")
		if (ofKey || s.isChildWrite(write)) && int(count.Add(1)) == n {
			return fate
		}
		return fixture.Pass
	})
	defer lift()
	s.start()
	s.Until("the creation has got that far", func() bool { return int(count.Load()) >= n })
}

// staysPartial checks that nothing is added or removed, and that the status lists what there is.
func (s *scenario) staysPartial(keys int) {
	s.T.Helper()
	s.Says(s.gw, "Ready=False/FreshBlocked", "Secret "+s.name+"-state", "resume-creation="+string(s.object().UID))
	before := s.uids()
	s.annotate(v1alpha1.AnnotationResumeCreation, "the UID of another router")
	s.poke()
	for name := range before {
		kind, suffix, _ := strings.Cut(name, " ")
		s.Says(s.gw, "Ready=False/FreshBlocked", kind+" "+s.name+suffix)
	}
	equal(s.T, "objects", s.uids(), before)
	minted, _ := s.keys()
	equal(s.T, "keys", minted, keys)
	for _, write := range s.childWrites() {
		if strings.HasPrefix(write, http.MethodDelete) {
			s.T.Errorf("rolled back: %s", write)
		}
	}
}

func (s *scenario) leavesNothing() {
	s.T.Helper()
	s.tearDown()
	s.holdsOnly()
	equal(s.T, "nodes and keys", fmt.Sprint(s.Nodes(), s.Keys()), "[] []")
}

// keys counts those with the router's tags: all that were minted, and those that still work.
func (s *scenario) keys() (minted, working int) {
	s.T.Helper()
	keys, err := s.Headscale.Client.PreAuthKeys(s.T.Context())
	s.Must(err)
	tags := s.object().Spec.Tags
	for _, key := range keys {
		if slices.Equal(key.Tags, tags) {
			minted++
			if key.Expiration.After(time.Now()) {
				working++
			}
		}
	}
	return minted, working
}

// The routers share one World, since each further real Headscale costs much CPU.
func TestACrashAfterAnyStepWaitsForConsent(t *testing.T) {
	w := fixture.NewWorld(t, fixture.WorldOptions{})
	for i, step := range steps {
		name := fmt.Sprintf("g%02d", i)
		s := scenarioIn(w, name, balanced, fmt.Sprintf(`{hostname: %s, tags: ["tag:%s"]}`, name, name))
		s.interrupt(i+1, fixture.CrashAfter)
		s.RestartController(t)
		t.Run(step.name, func(t *testing.T) {
			t.Parallel()
			own := *w
			own.T = t
			s.World = &own
			if step.name != "receipt" {
				s.staysPartial(step.keys)
			}
			before := s.uids()
			s.resume()
			s.becomeReady()
			after := s.uids()
			for name, uid := range before {
				equal(t, "the UID of "+name, after[name], uid)
			}
			minted, working := s.keys()
			nodes := slices.DeleteFunc(s.Nodes(), func(node headscale.Node) bool { return node.Name != name })
			equal(t, "keys minted, keys that work, nodes", []int{minted, working, len(nodes)},
				[]int{step.resumed, 1, 1})
		})
	}
}

func TestDeletingAfterAnyStepLeavesNothing(t *testing.T) {
	t.Parallel()
	for i, step := range steps {
		t.Run(step.name, func(t *testing.T) {
			t.Parallel()
			s := newScenario(t, fixture.WorldOptions{}, balanced)
			s.interrupt(i+1, fixture.LoseAnswer)
			s.leavesNothing()
			equal(t, "keys", s.mints(), step.keys)
		})
	}
}

func TestAKeyWhoseAnswerWasLostIsFoundAgain(t *testing.T) {
	t.Parallel()
	for _, way := range []string{"resume", "delete"} {
		t.Run(way, func(t *testing.T) {
			t.Parallel()
			s := newScenario(t, fixture.WorldOptions{})
			s.Headscale.Inject(tailnet.Fault{
				Method:      http.MethodPost,
				Path:        "/api/v1/preauthkey",
				Status:      http.StatusBadGateway,
				AfterEffect: true,
				Times:       1,
			})
			s.start()
			s.told("CreationFailed", "pre-auth key")
			s.staysPartial(1)
			lost := s.Keys()[0]
			if way == "delete" {
				s.leavesNothing()
				return
			}
			s.resume()
			s.becomeReady()
			if keys := s.Keys(); len(keys) != 1 || keys[0].ID == lost.ID {
				t.Errorf("%v was lost, and these work: %v", lost, keys)
			}
		})
	}
}

func TestAPartialCreationPinsTheIdentity(t *testing.T) {
	t.Parallel()
	s := newScenario(t, fixture.WorldOptions{})
	s.interrupt(1, fixture.LoseAnswer)
	s.Patch(s.gw, `{stateSecretRef: {name: $W-gw-other}}`)
	s.resume()
	s.Says(s.gw, "Ready=False/IdentityChanged", "spec.stateSecretRef.name was $W-gw-state")
	s.holdsOnly("Secret -state")
	s.leavesNothing()
}

func TestALostObjectIsReplacedOnlyWithConsent(t *testing.T) {
	t.Parallel()
	s := running(t)
	node := s.object().Status.NodeID
	s.remove(&corev1.Service{ObjectMeta: s.meta("-dns")})
	s.Says(s.gw, "Ready=False/FreshBlocked", "Service $W-gw-dns is gone", "$W-gw-fresh")
	s.Condition(s.gw, "ServiceReady=False")
	s.Patch(s.gw, `{routes: {lan: [10.51.0.0/24]}}`)
	s.routes("[10.51.0.0/24]")

	s.remove(&corev1.ConfigMap{ObjectMeta: s.meta("-fresh")})
	s.staysPartial(1)
	s.resume()
	s.becomeReady()
	equal(t, "node, keys and Pods", []any{s.object().Status.NodeID, s.mints(), len(s.Node.Starts(s.gw))},
		[]any{node, 1, 1})
}

func TestRemovingAllOfAnAttemptByHandFreesTheIdentity(t *testing.T) {
	t.Parallel()
	s := newScenario(t, fixture.WorldOptions{})
	s.interrupt(1, fixture.LoseAnswer)
	s.Condition(s.gw, "Ready=False/FreshBlocked")
	s.Patch(s.gw, `{hostname: renamed}`)
	s.Condition(s.gw, "Ready=False/IdentityChanged")
	s.remove(&corev1.Secret{ObjectMeta: s.meta("-state")})
	s.becomeReady()
	equal(t, "the node's name", s.Nodes()[0].Name, "renamed")
}
