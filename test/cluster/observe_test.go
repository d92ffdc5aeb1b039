//go:build e2e

package cluster_test

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/test/headscale"
	"github.com/tailmoor/tailmoor/test/cluster"
)

// ownerLabel has the name of the object that the controller made a child for.
const ownerLabel = "tsunaro.io/owner-name"

// childKinds are the kinds of what the controller makes, and of what those make in turn.
const childKinds = "deployments,replicasets,statefulsets,pods,services,configmaps,secrets,serviceaccounts," +
	"roles,rolebindings,networkpolicies,poddisruptionbudgets"

// nudgeLimit bounds the wait for a changed file. Left alone, the kubelet updates a Pod's files only
// once in 60 to 90 s.
const nudgeLimit = 25 * time.Second

// measured logs a figure of docs/reference/figures.md.
func measured(t *testing.T, what string, took time.Duration) {
	t.Helper()
	t.Logf("measured: %s: %.1f s", what, took.Seconds())
}

// throughout fails the test as soon as holds returns an error. It is for what must not happen, so a
// slow machine can only make it miss a fault.
func throughout(t *testing.T, period time.Duration, what string, holds func(context.Context) error) {
	t.Helper()
	for end := time.Now().Add(period); time.Now().Before(end); time.Sleep(250 * time.Millisecond) {
		if err := holds(t.Context()); err != nil {
			t.Fatalf("%s: %v", what, err)
		}
	}
}

// observed is what the statuses of our kinds have in common.
type observed struct {
	Conditions []metav1.Condition
	NodeID     string
}

func statusOf(object *unstructured.Unstructured) (status observed, err error) {
	text, err := json.Marshal(object.Object["status"])
	if err == nil {
		err = json.Unmarshal(text, &status)
	}
	return status, err
}

// awaitCondition waits for a condition of the present generation to have the reason, and returns its
// message. The object is named as for kubectl.
func awaitCondition(
	t *testing.T, c *cluster.Cluster, namespace, object, conditionType, reason string,
) (message string) {
	t.Helper()
	var live unstructured.Unstructured
	check(t, live.UnmarshalJSON([]byte(c.Kubectl(t, "get", "--namespace", namespace, object, "-o", "json"))))
	cluster.Eventually(t, fmt.Sprintf("%s to have %s/%s", object, conditionType, reason),
		func(ctx context.Context) error {
			if err := c.Client.Get(ctx, client.ObjectKeyFromObject(&live), &live); err != nil {
				return err
			}
			status, err := statusOf(&live)
			check(t, err)
			condition := meta.FindStatusCondition(status.Conditions, conditionType)
			if condition == nil || condition.Reason != reason || condition.ObservedGeneration != live.GetGeneration() {
				return fmt.Errorf("at generation %d it is %v", live.GetGeneration(), condition)
			}
			message = condition.Message
			return nil
		})
	return message
}

// awaitNothingNamed waits until the namespace has no child with that text in its name.
func awaitNothingNamed(t *testing.T, c *cluster.Cluster, namespace, text string) {
	t.Helper()
	cluster.Eventually(t, "the children to go", func(context.Context) error {
		names, err := c.TryKubectl("", "get", "--namespace", namespace, childKinds, "-o", "name")
		left := slices.DeleteFunc(strings.Fields(names), func(name string) bool {
			return !strings.Contains(name, text)
		})
		if len(left) > 0 {
			return fmt.Errorf("%q are left", left)
		}
		return err
	})
}

func nodesTagged(t *testing.T, tn *cluster.Tailnet, tag string) []headscale.Node {
	t.Helper()
	nodes, err := tn.Client.Nodes(t.Context())
	check(t, err)
	return slices.DeleteFunc(nodes, func(node headscale.Node) bool { return !slices.Contains(node.Tags, tag) })
}

// wantTagGivenUp fails if a node has the tag, or a key for it has not expired.
func wantTagGivenUp(t *testing.T, tn *cluster.Tailnet, tag string) {
	t.Helper()
	if nodes := nodesTagged(t, tn, tag); len(nodes) > 0 {
		t.Errorf("these nodes still have %s: %+v", tag, nodes)
	}
	keys, err := tn.Client.PreAuthKeys(t.Context())
	check(t, err)
	for _, key := range keys {
		spent := key.Used && !key.Reusable
		if slices.Contains(key.Tags, tag) && !spent && key.Expiration.After(time.Now()) {
			t.Errorf("this key for %s still works: %v", tag, key)
		}
	}
}

// awaitPolicyWithout waits until Headscale's policy no longer has the text.
func awaitPolicyWithout(t *testing.T, tn *cluster.Tailnet, text string) {
	t.Helper()
	cluster.Eventually(t, "a policy without "+text, func(ctx context.Context) error {
		policy, err := tn.Client.Policy(ctx)
		if strings.Contains(policy.Text, text) {
			return fmt.Errorf("it is %s", policy.Text)
		}
		return err
	})
}
