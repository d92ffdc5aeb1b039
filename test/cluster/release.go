//go:build e2e

package cluster

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/test/chart"
)

// ControllerNamespace holds the release. It enforces the restricted Pod Security level.
const ControllerNamespace = "tailnet-system"

// Install installs the chart unless a test has done so, and returns once the controller is ready.
// All values but the image's are the defaults.
func (c *Cluster) Install(t testing.TB) {
	t.Helper()
	check(t, c.node.install())
}

func (n *node) installChart() error {
	if err := n.client.Create(context.Background(), restrictedNamespace(ControllerNamespace)); err != nil {
		return err
	}
	_, err := n.helm("install", chart.Release, n.chart(), "--wait", "--timeout", Patience.String(),
		"--set", "image.repository="+imageRepository+",image.tag="+imageTag)
	return err
}

// Chart returns the chart's folder.
func (c *Cluster) Chart() string { return c.node.chart() }

func (r run) chart() string { return filepath.Join(r.checkout, "deploy", "chart") }

// Helm runs helm, by default in the controller's namespace, and returns what it printed.
func (c *Cluster) Helm(t testing.TB, args ...string) string {
	t.Helper()
	printed, err := c.node.helm(args...)
	check(t, err)
	return printed
}

func (r run) helm(args ...string) (string, error) {
	global := []string{"--kubeconfig", r.path("kubeconfig"), "--namespace", ControllerNamespace}
	cmd := exec.Command("helm", append(global, args...)...)
	// The user's own settings could name another cluster.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "HELM_")
	})
	for _, kind := range []string{"CACHE", "CONFIG", "DATA"} {
		cmd.Env = append(cmd.Env, "HELM_"+kind+"_HOME="+r.path("helm"))
	}
	return output(cmd)
}

// ScaleController returns once the controller has just that many Pods, all of them ready. The
// earlier number comes back when the test ends.
func (c *Cluster) ScaleController(t testing.TB, replicas int32) {
	t.Helper()
	var deployment appsv1.Deployment
	key := client.ObjectKey{Namespace: ControllerNamespace, Name: chart.Controller}
	check(t, c.Client.Get(t.Context(), key, &deployment))
	before := *deployment.Spec.Replicas
	c.cleanup(t, func(ctx context.Context) error { return c.scale(ctx, &deployment, before) })
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	defer cancel()
	check(t, c.scale(ctx, &deployment, replicas))
}

func (c *Cluster) scale(ctx context.Context, deployment *appsv1.Deployment, replicas int32) error {
	patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, replicas))
	if err := c.Client.Patch(ctx, deployment, patch); err != nil {
		return err
	}
	return poll(ctx, func(ctx context.Context) error {
		var pods corev1.PodList
		err := c.Client.List(ctx, &pods, client.InNamespace(deployment.Namespace),
			client.MatchingLabels(deployment.Spec.Selector.MatchLabels))
		if err == nil {
			err = c.Client.Get(ctx, client.ObjectKeyFromObject(deployment), deployment)
		}
		ready := deployment.Status.ReadyReplicas
		if err == nil && (len(pods.Items) != int(replicas) || ready != replicas) {
			return fmt.Errorf("the controller has %d Pods and %d are ready, want %d", len(pods.Items), ready, replicas)
		}
		return err
	})
}
