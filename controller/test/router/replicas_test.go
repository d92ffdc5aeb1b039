package router_test

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/tailmoor/tailmoor/controller/test/fixture"
	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

func (s *scenario) nodeNames() []string {
	var names []string
	for _, node := range s.Nodes() {
		names = append(names, node.Name)
	}
	return slices.Sorted(slices.Values(names))
}

// replicasAre waits for the status to list these replicas, each as hostname/reason.
func (s *scenario) replicasAre(want ...string) {
	s.T.Helper()
	s.Eventually(fmt.Sprint("the replicas are ", want), func() error {
		var have []string
		for _, replica := range s.object().Status.Replicas {
			have = append(have, strings.TrimSuffix(replica.Hostname+"/"+replica.Reason, "/"))
		}
		if !slices.Equal(have, want) {
			return fmt.Errorf("they are %q", have)
		}
		return nil
	})
}

func TestScalingLeavesTheFirstReplicaAlone(t *testing.T) {
	t.Parallel()
	s := running(t)
	before := s.uids()
	receipt := child[corev1.ConfigMap](s, "-fresh").Data
	budget := child[policyv1.PodDisruptionBudget](s, "").Spec

	// A stranger keeps out one replica, and no other.
	stranger := &corev1.Secret{ObjectMeta: s.meta("--2-state")}
	s.Must(s.Client.Create(t.Context(), stranger))
	s.Patch(s.gw, `{replicas: 3}`)
	s.Says(s.gw, "Ready=False/FreshBlocked", "replica 2: ", "Secret $W-gw--2-state")
	s.replicasAre("router", "router--2/FreshBlocked", "router--3")
	s.remove(stranger)
	s.poke()
	s.Ready(s.gw)
	s.Condition(s.gw, "WorkloadCurrent=True")
	equal(t, "nodes, keys, ready replicas, and those that a drain leaves",
		[]any{
			s.nodeNames(), s.mints(), s.object().Status.ReadyReplicas,
			child[policyv1.PodDisruptionBudget](s, "").Spec.MinAvailable.IntValue(),
		},
		[]any{[]string{"router", "router--2", "router--3"}, 3, "3/3", 2})
	if child[appsv1.StatefulSet](s, "").Spec.Template.Spec.Affinity == nil {
		t.Error("the first replica's next Pod is not kept apart from the others")
	}
	s.Patch(s.gw, `{routes: {lan: [10.51.0.0/24]}}`)
	s.Ready(s.gw)
	for _, node := range s.Nodes() {
		equal(t, "the routes of "+node.Name, fmt.Sprint(node.AvailableRoutes), "[10.51.0.0/24]")
	}
	s.staysIdle()

	// A removal that has begun is finished, and only then is the replica made anew.
	second := s.object().Status.Replica(2).NodeID
	lift := s.Headscale.Inject(tailnet.Fault{
		Method: http.MethodDelete,
		Path:   "/api/v1/node/*",
		Status: http.StatusInternalServerError,
	})
	s.Patch(s.gw, `{replicas: 1}`)
	s.Until("the surplus Secrets have gone", func() bool { return s.objects()["Secret --2-state"] == nil })
	s.Ready(s.gw)
	s.Patch(s.gw, `{replicas: 2}`)
	s.Says(s.gw, "Ready=False/Deleting", "replica 2: ", "waits for Headscale")
	lift()
	s.replicasAre("router", "router--2")
	if now := s.object().Status.Replica(2).NodeID; now == second {
		t.Errorf("the new replica has the node %s of the one that was removed", now)
	}

	s.Patch(s.gw, `{replicas: 1}`)
	s.replicasAre()
	equal(t, "nodes, objects, receipt, budget, Pods of the first",
		[]any{
			s.nodeNames(), s.uids(), child[corev1.ConfigMap](s, "-fresh").Data,
			child[policyv1.PodDisruptionBudget](s, "").Spec, len(s.Node.Starts(s.gw)),
		},
		[]any{[]string{"router"}, before, receipt, budget, 1})
}

func TestAReplicaThatIsHalfMadeWaitsForConsentAndGoesWithTheGateway(t *testing.T) {
	t.Parallel()
	s := newScenario(t, fixture.WorldOptions{}, `{replicas: 3}`)
	defer s.Intercept(func(write fixture.Write) fixture.Fate {
		if s.isChildWrite(write) && strings.HasSuffix(write.Path, "/roles") && write.Mentions(s.name+"--3") {
			return fixture.LoseAnswer
		}
		return fixture.Pass
	})()
	s.start()
	s.replicasAre("router", "router--2", "router--3/FreshBlocked")
	s.Says(s.gw, "Ready=False/FreshBlocked", "replica 3: ", "These exist: Role $W-gw--3, Secret $W-gw--3-join-key, "+
		"Secret $W-gw--3-state, ServiceAccount $W-gw--3, a pre-auth key.")
	if names := slices.Collect(maps.Keys(s.objects())); slices.Contains(names, "StatefulSet --3") {
		t.Errorf("it was finished without consent: %q", names)
	}
	s.Must(s.Headscale.Client.DeleteNode(t.Context(), s.object().Status.Replica(2).NodeID))
	s.Says(s.gw, "Registered=False/NodeLost", "replica 2: ", "set spec.replicas to 1")
	s.leavesNothing()
	equal(t, "keys", s.mints(), 3)
}

// grantsDNSAt waits until the live policy has just this one of the test's DNS addresses.
func (s *scenario) grantsDNSAt(want string) {
	s.T.Helper()
	s.Until("the policy has just "+want, func() bool {
		text := s.LivePolicy().Text()
		return strings.Contains(text, want) && strings.Count(text, "192.0.2.") == strings.Count(text, want)
	})
}

func TestAFrozenGatewayKeepsThePolicyEntriesOfWhatRuns(t *testing.T) {
	t.Parallel()
	s := running(t, `{dns: {address: 192.0.2.53}}`)
	s.Patch(s.gw, `{suspend: true, dns: {address: 192.0.2.54}}`)
	s.Condition(s.gw, "Ready=False/Suspended")
	s.Polls(2)
	s.grantsDNSAt("192.0.2.53")
	s.Patch(s.gw, `{suspend: false, hostname: other}`)
	s.Condition(s.gw, "Ready=False/IdentityChanged")
	s.Polls(2)
	s.grantsDNSAt("192.0.2.53")
	s.Patch(s.gw, `{hostname: router}`)
	s.runs("the new address", func(e *envelope.Envelope) bool {
		return fmt.Sprint(e.Gateway.DNS.Addresses) == "[192.0.2.54]"
	})
	s.grantsDNSAt("192.0.2.54")
}
