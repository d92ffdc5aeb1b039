//go:build e2e && release

package cluster_test

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/tailmoor/tailmoor/controller/test/chart"
	"github.com/tailmoor/tailmoor/test/cluster"
)

// What .ci/release-inputs builds.
const (
	releaseVersion = "v0.0.0-e2e"
	releaseImage   = "localhost/tailmoor:" + releaseVersion
	packagedChart  = "dist/tailmoor-0.0.0-e2e.tgz"
	imageArchive   = "dist/tailmoor_" + releaseVersion + "_image.tar"
	archiveName    = "tailmoor_" + releaseVersion + "_linux_" + runtime.GOARCH
)

func releaseInput(t *testing.T, name string) string {
	t.Helper()
	folder := os.Getenv("RELEASE_INPUTS")
	if folder == "" {
		t.Fatal("RELEASE_INPUTS is not set: use make e2e-release")
	}
	return filepath.Join(folder, name)
}

// download copies one of the inputs out of the checkout.
func download(t *testing.T, name string) string {
	t.Helper()
	folder := t.TempDir()
	check(t, os.CopyFS(folder, os.DirFS(releaseInput(t, name))))
	return folder
}

func runIn(t *testing.T, folder, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir = folder
	printed, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, printed)
	}
	return string(printed)
}

func TestReleaseArchiveRunsTheMainJob(t *testing.T) {
	folder := download(t, "dist")
	files, err := os.ReadDir(folder)
	check(t, err)
	checked := runIn(t, folder, "sha256sum", "--check", "--strict", "checksums.txt")
	if strings.Count(checked, ": OK") != len(files)-1 {
		t.Errorf("of %d files, these have a checksum:\n%s", len(files), checked)
	}
	runIn(t, folder, "tar", "-xzf", archiveName+".tar.gz")
	folder = filepath.Join(folder, archiveName)

	t.Setenv("PATH", folder+string(filepath.ListSeparator)+os.Getenv("PATH"))
	if got := runIn(t, folder, "kubectl", "tailmoor", "version"); strings.TrimSpace(got) != releaseVersion {
		t.Errorf("the plugin's version is %q", got)
	}
	for name, want := range map[string]string{
		"LICENSE":              "Apache License",
		"THIRD-PARTY-LICENSES": "=== tailscale.com@",
	} {
		if text, err := os.ReadFile(filepath.Join(folder, name)); !strings.Contains(string(text), want) {
			t.Errorf("%s lacks %q: %v", name, want, err)
		}
		check(t, os.Remove(filepath.Join(folder, name)))
	}
	runMainJob(t, folder, "archive")
}

func TestReleaseFromGoInstallRunsTheMainJob(t *testing.T) {
	runMainJob(t, download(t, "installed"), "installed")
}

// runMainJob has the controller and the agent in a folder publish a Service to a peer.
func runMainJob(t *testing.T, folder, tag string) {
	t.Helper()
	for _, program := range []string{"./agent", "./controller", "./kubectl-tailmoor"} {
		if got := runIn(t, folder, program, "version"); !strings.Contains(got, releaseVersion) {
			t.Errorf("the version of %s is %q", program, got)
		}
	}
	c := cluster.For(t)
	image := c.PackImage(t, folder, tag)
	helmInstall(t, c, releaseInput(t, packagedChart), "--set", "image.tag="+tag)
	s := newShopOn(t, c, c.Tailnet(t, cluster.TailnetOptions{OwnRelease: true}))
	s.apply(t, ownCertificate, exposes(tlsWeb, rawPort))
	if seen := s.awaitAnswer(t); seen.Server != "shop" || seen.Protocol != "https" {
		t.Errorf("the backend saw %+v", seen)
	}
	check(t, awaitEcho(t, s.peer, "tcp", net.JoinHostPort(s.address(t), "5432")).Close())
	if got := s.pod(t).Spec.Containers[0].Image; got != image {
		t.Errorf("the agent's image is %s, want %s", got, image)
	}
}

// helmInstall installs a release for one test, which may also remove it.
func helmInstall(t *testing.T, c *cluster.Cluster, from string, args ...string) {
	t.Helper()
	t.Cleanup(func() {
		c.Helm(t, "uninstall", chart.Release, "--ignore-not-found")
		removeCRDsAndNamespace(t, c)
	})
	c.Helm(t, append([]string{
		"install", chart.Release, from, "--create-namespace", "--wait", "--timeout", cluster.Patience.String(),
	}, args...)...)
}

// removeCRDsAndNamespace returns only if no finalizer holds either.
func removeCRDsAndNamespace(t *testing.T, c *cluster.Cluster) {
	t.Helper()
	c.Kubectl(t, "delete", "--ignore-not-found", "--timeout", cluster.Patience.String(), "-f",
		filepath.Join(c.Chart(), "..", "crds"))
	c.Kubectl(t, "delete", "--ignore-not-found", "--timeout", cluster.Patience.String(), "namespace",
		cluster.ControllerNamespace)
}
