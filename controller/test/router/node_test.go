package router_test

import (
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/test/fixture"
	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

const ownKey = `{authKeySecretRef: {name: $W-gw-authkey}}`

// reusableKey makes one as an admin would.
func (s *scenario) reusableKey(tag string) string {
	s.T.Helper()
	key, err := s.Headscale.Client.CreatePreAuthKey(s.T.Context(), headscale.PreAuthKeyRequest{
		Tags:       []string{tag},
		Reusable:   true,
		Expiration: time.Now().Add(time.Hour),
	})
	s.Must(err)
	return key.Secret
}

func (s *scenario) setOwnKey(key string) {
	s.SetSecret(ns, s.name+"-authkey", map[string]string{"TS_AUTHKEY": key})
}

func (s *scenario) loseState() {
	s.T.Helper()
	s.merge(&corev1.Secret{ObjectMeta: s.meta("-state")}, `{"data":null}`)
	s.restartPod()
}

func TestALostNodeIsNotRegisteredAnew(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		lose  func(s *scenario, id string)
		nodes int
	}{
		"deleted": {
			func(s *scenario, id string) { s.Must(s.Headscale.Client.DeleteNode(s.T.Context(), id)) }, 0,
		},
		"expired":        {func(s *scenario, id string) { s.Must(s.Headscale.ExpireNode(s.T.Context(), id)) }, 1},
		"lost its state": {func(s *scenario, _ string) { s.loseState() }, 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := running(t)
			id := s.object().Status.NodeID
			s.resume()
			c.lose(s, id)
			s.Says(s.gw, "Registered=False/NodeLost", name)
			s.Condition(s.gw, "Ready=False/NodeLost")
			s.poke()
			equal(t, "keys, nodes, id", []any{s.mints(), len(s.Nodes()), s.object().Status.NodeID},
				[]any{1, c.nodes, id})
			s.leavesNothing()
		})
	}
}

func TestTheAdminsKeyIsUsedOnceAndNeverDeleted(t *testing.T) {
	t.Parallel()
	s := newScenario(t, fixture.WorldOptions{}, ownKey)
	s.start()
	s.Says(s.gw, "Ready=False/AuthKeyMissing", "$W-gw-authkey", "TS_AUTHKEY")
	s.holdsOnly()
	s.setOwnKey("a-mistake")
	s.Condition(s.gw, "Registered=False/Joining")
	key := s.reusableKey("tag:fabric")
	s.setOwnKey(key)
	s.becomeReady()
	other, err := s.Headscale.Register(t.Context(), tailnet.DeviceOptions{AuthKey: key, Hostname: "router"})
	s.Must(err)

	s.Until("the Pod has no key", func() bool { return len(child[corev1.Secret](s, "-join-key").Data) == 0 })
	s.loseState()
	s.Says(s.gw, "Registered=False/NodeLost", "lost its state")
	equal(t, "nodes and keys", []int{len(s.Nodes()), s.mints()}, []int{2, 0})

	s.tearDown()
	s.holdsOnly("Secret -authkey")
	s.told("LeftBehind", "Headscale node "+other.ID, s.name+"-authkey")
	if nodes := s.Nodes(); len(nodes) != 1 || nodes[0].ID != other.ID || len(s.Keys()) != 1 {
		t.Errorf("want the other node and the admin's key; have %v and %v", nodes, s.Keys())
	}
}

func TestAnAgentsWordAloneGetsNoNodeDeleted(t *testing.T) {
	t.Parallel()
	for name, spec := range map[string]string{"minted": `{}`, "the admin's": ownKey} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScenario(t, fixture.WorldOptions{}, spec)
			key := s.reusableKey("tag:fabric")
			s.setOwnKey(key)
			other, err := s.Headscale.Register(t.Context(), tailnet.DeviceOptions{AuthKey: key, Hostname: "depot"})
			s.Must(err)
			s.Node.EditStatus(s.gw, func(status *envelope.Status) {
				status.Node.ID = other.ID
				if len(status.Node.Addresses) > 0 {
					status.Node.Addresses = append(status.Node.Addresses[:0:0], other.IPv4)
				}
			})
			s.start()
			s.Says(s.gw, "Registered=False", "the agent runs as")
			s.poke()
			s.tearDown()
			_, err = s.Headscale.Client.Node(t.Context(), other.ID)
			s.Must(err)
		})
	}
}

func TestAnAdminsKeyWithOtherTagsIsReported(t *testing.T) {
	t.Parallel()
	s := newScenario(t, fixture.WorldOptions{}, ownKey)
	s.setOwnKey(s.reusableKey("tag:other"))
	s.start()
	s.Says(s.gw, "Ready=False/NodeTagsMissing", "tag:fabric")
	s.Must(s.Headscale.SetTags(t.Context(), s.object().Status.NodeID, "tag:fabric"))
	s.becomeReady()
}

func TestAKeyThatRanOutIsRenewedOnlyWithConsent(t *testing.T) {
	t.Parallel()
	// This image never gets as far as joining.
	s := newScenario(t, fixture.WorldOptions{Spec: `{authKeyLifetime: 1s}`}, `{image: "`+fixture.ImageReadingUpTo+`4"}`)
	s.start()
	s.Says(s.gw, "Registered=False/KeyExpired", "resume-creation")
	s.Patch(s.Tailnet(), `{authKeyLifetime: 1h}`)
	s.Patch(s.gw, `{image: null}`)
	s.Condition(s.gw, "WorkloadCurrent=False")
	s.restartPod()
	s.poke()
	equal(t, "nodes and keys", fmt.Sprint(s.Nodes(), s.mints()), "[] 1")
	s.resume()
	s.becomeReady()
	equal(t, "keys", s.mints(), 2)
	s.leavesNothing()
}

func TestANodeThatWasDeletedBeforeItWasSeenIsLost(t *testing.T) {
	t.Parallel()
	s := newScenario(t, fixture.WorldOptions{}, ownKey)
	s.setOwnKey(s.reusableKey("tag:fabric"))
	blind := sync.OnceValue(func() func() {
		return s.Headscale.Inject(tailnet.Fault{Path: "/api/v1/node", Status: http.StatusInternalServerError})
	})
	defer s.Intercept(func(write fixture.Write) fixture.Fate {
		if s.isChildWrite(write) {
			blind()
		}
		return fixture.Pass
	})()
	s.start()
	s.Until("the node has joined", func() bool { return len(s.Nodes()) == 1 })
	s.Must(s.Headscale.Client.DeleteNode(t.Context(), s.Nodes()[0].ID))
	blind()()
	s.Condition(s.gw, "Registered=False/NodeLost")
	s.Until("the Pod has no key", func() bool { return len(child[corev1.Secret](s, "-join-key").Data) == 0 })
}
