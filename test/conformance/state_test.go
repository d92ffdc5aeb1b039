//go:build conformance

package conformance_test

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// saveState writes the objects, warnings and logs that could explain a failure. It reads no Secret.
func saveState(t *testing.T, name string) {
	t.Helper()
	var state bytes.Buffer
	show := func(args ...string) string {
		printed, err := exec.Command("kubectl", append(args, "--request-timeout=30s")...).CombinedOutput()
		fmt.Fprintf(&state, "\n$ kubectl %s\n%s", strings.Join(args, " "), printed)
		if err != nil {
			fmt.Fprintln(&state, err)
			return ""
		}
		return string(printed)
	}
	show("get", "gateways,tailnetingresses,pods", "--all-namespaces")
	show("events", "--all-namespaces", "--types=Warning")
	show("get", "gateway-api,tailmoor", "--all-namespaces", "-o", "yaml")
	agents := show("get", "pods", "--all-namespaces", "--selector", "tsunaro.io/owner-name", "-o",
		`jsonpath={range .items[*]}{.metadata.namespace}/{.metadata.name}{"\n"}{end}`)
	for agent := range strings.FieldsSeq(agents) {
		namespace, pod, _ := strings.Cut(agent, "/")
		show("logs", "--namespace", namespace, pod, "--tail=40")
	}
	controllers := show("get", "deployments", "--namespace", "tailnet-system", "-o", "name")
	for controller := range strings.FieldsSeq(controllers) {
		show("logs", "--namespace", "tailnet-system", controller, "--all-pods", "--tail=200")
	}
	check(t, os.WriteFile(filepath.Join(*evidence, name+".state.txt"), state.Bytes(), 0o644))
}
