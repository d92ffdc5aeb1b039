//go:build e2e

package cluster_test

import (
	"context"
	"strings"
	"testing"

	"github.com/tailmoor/tailmoor/test/cluster"
)

func TestAnEditorManagesIngressesAndNothingElseOfOurs(t *testing.T) {
	t.Parallel()
	c := cluster.For(t)
	c.Install(t)
	namespace := c.Namespace(t)
	c.Kubectl(t, "-n", namespace, "create", "rolebinding", "editor", "--clusterrole", "edit", "--user", "editor")
	can := func(action string) (string, error) {
		return c.TryKubectl("", append([]string{"-n", namespace, "--as", "editor", "auth", "can-i"},
			strings.Fields(action)...)...)
	}
	cluster.Eventually(t, "the aggregated role", func(context.Context) error {
		_, err := can("create tailnetingresses")
		return err
	})
	for _, action := range []string{
		"patch tailnetingresses --subresource status", "create tailnetegresses", "get tailnets",
	} {
		if answer, err := can(action); !strings.HasPrefix(answer, "no") {
			t.Errorf("can an editor %s? %q, %v", action, answer, err)
		}
	}
}
