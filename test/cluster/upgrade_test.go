//go:build e2e && release

package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/test/chart"
	"github.com/tailmoor/tailmoor/test/cluster"
)

const earlierImage = "localhost/tailmoor:earlier"

func installEarlier(t *testing.T) *cluster.Cluster {
	t.Helper()
	c := cluster.For(t)
	c.LoadImage(t, releaseInput(t, "earlier/build/image.tar"))
	c.LoadImage(t, releaseInput(t, imageArchive))
	helmInstall(t, c, releaseInput(t, "earlier/deploy/chart"), "--set", "image.tag=earlier")
	return c
}

// The steps are those of docs/operate/upgrade.md, and each needs the one before.
func TestReleaseUpgradesUnderTraffic(t *testing.T) {
	c := installEarlier(t)
	f := newFixture(t, cluster.TailnetOptions{OwnRelease: true})
	rolled := f.inRolloutOrder(t)
	f.awaitImage(t, earlierImage, f.agents()...)
	flows := f.shortFlows(t, f.shop.ca.Pool())
	defer flows.start(t, 1, 100*time.Millisecond)()

	step := func(name string, restarted []*agent, do func()) {
		t.Helper()
		before := f.awaitLives(t)
		flows.expose(t, func(a *agent) bool { return slices.Contains(restarted, a) })
		do()
		f.awaitLives(t)
		f.admitGuest(t)
		flows.expose(t, func(*agent) bool { return false })
		for a, now := range f.awaitLives(t) {
			if !slices.Contains(restarted, a) {
				wantSamePod(t, before[a].pod, now.pod)
			}
			// An egress's node is ephemeral, and ends with its Pod.
			if now.node != before[a].node && (a.kind != v1alpha1.KindTailnetEgress || !slices.Contains(restarted, a)) {
				t.Errorf("%s: %s was the node %s and is %s", name, a, before[a].node, now.node)
			}
		}
		sum := flows.take()
		t.Logf("measured: %s: %d requests, of which %d failed at a restarting agent and %d elsewhere",
			name, sum.requests, sum.excused, sum.failed)
	}

	step("the controller", nil, func() {
		helmUpgrade(t, c, "image.tag="+releaseVersion, "agent.image="+earlierImage)
		cluster.Eventually(t, "the old controller to go", func(context.Context) error {
			images, err := f.TryKubectl("", "-n", cluster.ControllerNamespace, "get", "pods", "-l",
				"app.kubernetes.io/component=controller", "-o", "jsonpath={..image}")
			if strings.Contains(images, earlierImage) {
				return errors.New(images)
			}
			return err
		})
	})
	step("a second replica for the earlier gateway, and back", nil, func() {
		scale := func(replicas string) {
			f.Kubectl(t, "patch", f.object, "--type=merge", "-p", `{"spec":{"replicas":`+replicas+`}}`)
			f.WaitReady(t, "default", f.object)
		}
		scale("2")
		scale("1")
		awaitNothingNamed(t, c, cluster.ControllerNamespace, f.name+"--2")
	})
	step("a bad image and the way back", rolled[:3], func() {
		helmUpgrade(t, c, "agent.image="+cluster.BrokenImage)
		f.awaitImage(t, cluster.BrokenImage, rolled[:3]...)
		message := awaitCondition(t, c, "default", "tailnet/"+f.tn.Name, v1alpha1.ConditionImageRolledOut,
			v1alpha1.ReasonRollingOut)
		if !strings.Contains(message, cluster.BrokenImage) || !strings.Contains(message, f.ingress.key.String()) {
			t.Errorf("the message does not name the image and who waits for it: %s", message)
		}
		throughout(t, stay, "behind a bad image", func(ctx context.Context) error {
			return f.runs(ctx, rolled[3], earlierImage)
		})
		helmUpgrade(t, c, "agent.image="+earlierImage)
		f.awaitImage(t, earlierImage, rolled...)
	})
	step("ingresses and egresses", rolled, func() {
		helmUpgrade(t, c, "agent.image=")
		f.awaitImage(t, releaseImage, rolled...)
		awaitCondition(t, c, "default", "tailnet/"+f.tn.Name, v1alpha1.ConditionImageRolledOut,
			v1alpha1.ReasonRolledOut)
	})
	// The egresses lead through the router.
	step("the gateway", []*agent{f.router, f.egress, f.spareEgress}, func() {
		awaitCondition(t, c, "default", f.object, v1alpha1.ConditionWorkloadCurrent, v1alpha1.ReasonPodTemplateStale)
		f.Kubectl(t, "-n", cluster.ControllerNamespace, "delete", "pod", f.name+"-0")
		f.awaitImage(t, releaseImage, f.router)
	})
}

// inRolloutOrder returns the ingresses and then the egresses. Ages count in whole seconds, and
// within one the spare's name comes first.
func (f *fixture) inRolloutOrder(t *testing.T) []*agent {
	t.Helper()
	created := func(a *agent) string {
		return f.Kubectl(t, "-n", a.key.Namespace, "get", a.kind, a.key.Name, "-o",
			"jsonpath={.metadata.creationTimestamp}")
	}
	if created(f.egress) == created(f.spareEgress) {
		return []*agent{f.ingress, f.spareIngress, f.spareEgress, f.egress}
	}
	return []*agent{f.ingress, f.spareIngress, f.egress, f.spareEgress}
}

func helmUpgrade(t *testing.T, c *cluster.Cluster, values ...string) {
	t.Helper()
	c.Helm(t, "upgrade", chart.Release, releaseInput(t, packagedChart), "--reset-then-reuse-values", "--wait",
		"--timeout", cluster.Patience.String(), "--set", strings.Join(values, ","))
}

func (f *fixture) runs(ctx context.Context, a *agent, image string) error {
	pod, err := f.podOf(ctx, a)
	if err == nil && pod.Spec.Containers[0].Image != image {
		return fmt.Errorf("%s has the image %s", a, pod.Spec.Containers[0].Image)
	}
	return err
}

func (f *fixture) awaitImage(t *testing.T, image string, agents ...*agent) {
	t.Helper()
	for _, a := range agents {
		cluster.Eventually(t, "the image "+image, func(ctx context.Context) error { return f.runs(ctx, a, image) })
	}
}
