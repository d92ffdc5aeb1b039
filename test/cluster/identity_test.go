//go:build e2e

package cluster_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/test/cluster"
)

func TestADeletedPodReturnsAsTheSameNode(t *testing.T) {
	t.Parallel()
	s := openShop(t, ownCertificate, exposes(plainWeb))
	before := s.status(t)
	s.Kubectl(t, "-n", s.namespace, "delete", "pod", s.pod(t).Name)
	s.awaitAnswer(t)
	s.wantSameNode(t, before)

	// A running agent writes its identity back into the Secret's replacement.
	s.Kubectl(t, "-n", s.namespace, "delete", "secret", shopState)
	cluster.Eventually(t, "the state to be back", func(ctx context.Context) error {
		var state corev1.Secret
		if err := s.Client.Get(ctx, s.key(shopState), &state); err != nil || len(state.Data) > 0 {
			return err
		}
		return errors.New("the Secret is empty")
	})
	s.Kubectl(t, "-n", s.namespace, "delete", "pod", s.pod(t).Name)
	s.awaitAnswer(t)
	s.wantSameNode(t, before)
}

func TestAnEvictedPodAndItsSuccessorTakeTurnsWithTheIdentity(t *testing.T) {
	t.Parallel()
	s := openShop(t, ownCertificate, exposes(plainWeb, rawPort))
	before := s.status(t)
	evicted := s.pod(t)
	// A single replica would leave within a second.
	s.apply(t, "replicas: 2", ownCertificate, exposes(plainWeb, rawPort))
	s.WaitReady(t, s.namespace, shopIngress)
	// This keeps the evicted agent draining, while the ReplicaSet starts the next.
	held := awaitEcho(t, s.peer, "tcp", net.JoinHostPort(s.address(t), "5432"))
	cluster.Eventually(t, "the budget to allow an eviction", func(ctx context.Context) error {
		return s.Client.SubResource("eviction").Create(ctx, &evicted, &policyv1.Eviction{})
	})

	// The successor is asked first: if it has joined, the other must have left before that.
	successor := func(ctx context.Context, want envelope.NodeState) error {
		pods, err := s.pods(ctx)
		i := slices.IndexFunc(pods, func(pod corev1.Pod) bool {
			return pod.GenerateName == evicted.GenerateName && pod.UID != evicted.UID && pod.Status.PodIP != ""
		})
		if i < 0 {
			return errors.Join(errors.New("there is no successor"), err)
		}
		next, err := agentStatus(ctx, pods[i])
		if previous, _ := agentStatus(ctx, evicted); next.Node.ID != "" && previous.Node.ID == next.Node.ID {
			t.Fatalf("two Pods are the node %s at once: one is %s, the other %s",
				next.Node.ID, previous.Node.State, next.Node.State)
		}
		if err == nil && next.Node.State != want {
			return fmt.Errorf("it is %s", next.Node.State)
		}
		return err
	}
	cluster.Eventually(t, "the successor to wait", func(ctx context.Context) error {
		return successor(ctx, envelope.NodeWaitingForLease)
	})
	throughout(t, 2*time.Second, "while the evicted agent drains", func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, cluster.Patience)
		defer cancel()
		return errors.Join(roundTrip(ctx, held), successor(ctx, envelope.NodeWaitingForLease))
	})
	check(t, held.Close())
	cluster.Eventually(t, "the successor to run", func(ctx context.Context) error {
		return successor(ctx, envelope.NodeRunning)
	})
	s.awaitAnswer(t)
	if after := s.status(t); after.NodeID != before.NodeID || !slices.Equal(after.TailnetIPs, before.TailnetIPs) {
		t.Errorf("the node was %s and is %s", before.NodeID, after.NodeID)
	}
}

func TestADeletedNodeIsReplaced(t *testing.T) {
	t.Parallel()
	s := openShop(t, ownCertificate, exposes(plainWeb))
	before := s.status(t)
	check(t, s.tn.Client.DeleteNode(t.Context(), before.NodeID))
	s.awaitReplacement(t, before)
}

// Unlike a deleted node, an expired one is told, and its agent asks for a key while it still runs.
func TestAnExpiredNodeIsReplaced(t *testing.T) {
	t.Parallel()
	s := openShop(t, ownCertificate, exposes(plainWeb))
	before := s.status(t)
	check(t, s.tn.ExpireNode(t.Context(), before.NodeID))
	s.awaitReplacement(t, before)
}

func TestLostStateReplacesTheNode(t *testing.T) {
	t.Parallel()
	s := openShop(t, ownCertificate, exposes(plainWeb))
	before := s.status(t)
	// The state is lost only if no agent runs that could write it back.
	s.apply(t, "tls: {secretName: later}", exposes(plainWeb))
	s.awaitReason(t, v1alpha1.ReasonTLSSecretMissing)
	s.awaitZero(t)
	s.Kubectl(t, "-n", s.namespace, "delete", "secret", shopState)
	s.TLSSecret(t, s.namespace, "later", s.ca.Issue(s.host))
	s.awaitReplacement(t, before)
}

// agentStatus asks a Pod's agent. An address that no Pod has any more is silent, hence the short limit.
func agentStatus(ctx context.Context, pod corev1.Pod) (status envelope.Status, err error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet,
		fmt.Sprintf("http://%s:%d/status", pod.Status.PodIP, envelope.StatusPort), nil)
	if err != nil {
		return status, err
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return status, err
	}
	defer response.Body.Close()
	err = json.NewDecoder(response.Body).Decode(&status)
	return status, err
}

// wantSameNode checks that Headscale has that node and no other for the ingress.
func (s *shop) wantSameNode(t *testing.T, want v1alpha1.TailnetIngressStatus) {
	t.Helper()
	nodes := nodesTagged(t, s.tn, want.Tag)
	if len(nodes) != 1 || nodes[0].ID != want.NodeID || nodes[0].GivenName != want.Hostname ||
		nodes[0].Addresses[0].String() != s.address(t) {
		t.Errorf("Headscale has %+v, want only the node %s, named %s, at %s",
			nodes, want.NodeID, want.Hostname, s.address(t))
	}
}

// awaitReplacement waits for a new node to answer under the old one's name.
func (s *shop) awaitReplacement(t *testing.T, before v1alpha1.TailnetIngressStatus) {
	t.Helper()
	cluster.Eventually(t, "a new node", func(context.Context) error {
		if id := s.status(t).NodeID; id == "" || id == before.NodeID {
			return fmt.Errorf("the node is %q", id)
		}
		return nil
	})
	s.awaitAnswer(t)
	before.NodeID = s.status(t).NodeID
	s.wantSameNode(t, before)
}
