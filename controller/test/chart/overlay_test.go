//go:build e2e

package chart_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/tailmoor/tailmoor/controller/test/chart"
)

// This is under the tag e2e because it needs kubectl.
func TestAnOverlaySetsTheImageOfControllerAndAgents(t *testing.T) {
	overlay := t.TempDir()
	base := must(filepath.Rel(overlay, filepath.Dir(must(chart.Dir())(t))))(t)
	text := fmt.Sprintf(`
resources: [%q]
images:
  - {name: localhost/tailmoor, newName: registry.example/tailmoor, newTag: v1}
`, base)
	if err := os.WriteFile(filepath.Join(overlay, "kustomization.yaml"), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command("kubectl", "kustomize", overlay)
	cmd.Env = append(os.Environ(), "KUBECONFIG="+os.DevNull)
	cmd.Stderr = t.Output()
	built := must(chart.Decode(must(cmd.Output())(t)))(t)
	diff := difference(t, render(t, "image.repository=registry.example/tailmoor", "image.tag=v1"), built)
	if diff != "" {
		t.Errorf("-chart +overlay:\n%s", diff)
	}
}
