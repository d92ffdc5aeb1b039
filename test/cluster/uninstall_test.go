//go:build e2e && release

package cluster_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/tailmoor/tailmoor/controller/test/chart"
	"github.com/tailmoor/tailmoor/test/cluster"
	"github.com/tailmoor/tailmoor/test/manual"
)

func TestReleaseUninstallsWithoutATrace(t *testing.T) {
	t.Run("Helm", func(t *testing.T) {
		c := cluster.For(t)
		c.LoadImage(t, releaseInput(t, imageArchive))
		helmInstall(t, c, releaseInput(t, packagedChart), "--set", "ingressClass.tailnet=corp")
		wantNoTrace(t, func() {
			c.Helm(t, "uninstall", chart.Release)
			c.Kubectl(t, "get", "ingressclass/tailmoor")
			c.Kubectl(t, "delete", "ingressclass", "-l", "app.kubernetes.io/name=tailmoor")
			removeCRDsAndNamespace(t, c)
		})
	})
	t.Run("install.yaml", func(t *testing.T) {
		c := cluster.For(t)
		file := releaseInput(t, "dist/install.yaml")
		c.LoadImage(t, releaseInput(t, imageArchive))
		remove := func() {
			c.Kubectl(t, "delete", "--ignore-not-found", "--timeout", cluster.Patience.String(), "-f", file)
		}
		t.Cleanup(remove)
		c.Kubectl(t, "apply", "--server-side", "-f", file)
		c.Kubectl(t, "-n", cluster.ControllerNamespace, "rollout", "status", "--timeout", cluster.Patience.String(),
			"deployment/"+chart.Controller)
		wantNoTrace(t, remove)
	})
}

// wantNoTrace puts an installed release to use, deletes the objects as the manual says, calls
// uninstall, and looks for what is left in Headscale and in the cluster.
func wantNoTrace(t *testing.T, uninstall func()) {
	t.Helper()
	f := newFixture(t, cluster.TailnetOptions{OwnRelease: true})
	f.invite(t)
	f.WaitReady(t, "default", "tailnetgrant/"+f.tn.Name+"-guest")
	tags := []string{
		routerTag, f.shop.status(t).Tag, f.spareShop.status(t).Tag, "tag:egress-" + f.egress.key.Name,
		"tag:egress-" + f.spareEgress.key.Name,
	}
	for _, tag := range tags {
		if len(nodesTagged(t, f.tn, tag)) != 1 {
			t.Fatalf("%s does not have one node, so having none would show nothing", tag)
		}
	}

	for _, args := range documentedDeletions(t) {
		f.Kubectl(t, append(args, "--timeout", cluster.Patience.String())...)
	}
	uninstall()

	for _, tag := range tags {
		wantTagGivenUp(t, f.tn, tag)
	}
	if nodes, err := f.tn.Client.Nodes(t.Context()); err != nil || len(nodes) != 2 {
		t.Errorf("Headscale should have the shops' two peers, and has %+v, %v", nodes, err)
	}
	if keys := workingAPIKeys(t, f.tn); len(keys) != testsOwnAPIKeys {
		t.Errorf("these API keys work, of which none should be the controller's: %+v", keys)
	}
	awaitPolicyWithout(t, f.tn, "guest")
	for _, s := range []*shop{f.shop, f.spareShop} {
		awaitNothingNamed(t, f.Cluster, s.namespace, shopWorkload)
		f.Kubectl(t, "-n", s.namespace, "get", "secret/shop-tls", "service/shop")
	}
	const kinds = "crds,clusterroles,clusterrolebindings,ingressclasses," +
		"validatingadmissionpolicies,validatingadmissionpolicybindings"
	for name := range strings.FieldsSeq(f.Kubectl(t, "get", kinds, "-o", "name")) {
		if strings.Contains(name, "tailmoor") || strings.Contains(name, "tsunaro.io") {
			t.Errorf("%s is left", name)
		}
	}
}

// documentedDeletions returns the arguments of each kubectl command in the first block of code
// under the manual's heading Uninstall.
func documentedDeletions(t *testing.T) (commands [][]string) {
	t.Helper()
	page, err := manual.Read("../../docs/start/install.md")
	check(t, err)
	first := slices.IndexFunc(page.Blocks, func(block manual.Block) bool { return block.Section == "uninstall" })
	if first < 0 {
		t.Fatal("docs/start/install.md has no code under Uninstall")
	}
	for line := range strings.Lines(page.Blocks[first].Text) {
		if words := strings.Fields(line); len(words) > 0 && words[0] == "kubectl" {
			commands = append(commands, words[1:])
		}
	}
	if len(commands) == 0 {
		t.Fatal("docs/start/install.md has no kubectl command under Uninstall")
	}
	return commands
}
