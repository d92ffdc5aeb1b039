//go:build e2e

package cluster

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Shell runs a script in a folder as the administrator, stops at the first failure, and returns what
// was printed. The script has "kubectl tailmoor", and the image of package echo in $BACKEND_IMAGE.
func (c *Cluster) Shell(t testing.TB, folder, script string) string {
	t.Helper()
	plugins := t.TempDir()
	check(t, os.Symlink(filepath.Join(filepath.Dir(os.Getenv("AGENT_BIN")), "kubectl-tailmoor"),
		filepath.Join(plugins, "kubectl-tailmoor")))
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = folder
	cmd.Env = append(os.Environ(), "KUBECONFIG="+c.node.path("kubeconfig"), "BACKEND_IMAGE="+backendImage,
		"PATH="+plugins+string(filepath.ListSeparator)+os.Getenv("PATH"))
	printed, err := output(cmd)
	if err != nil {
		t.Fatalf("%v\n%s", err, printed)
	}
	return printed
}
