// Package original_test runs the controller, and its command line, on a cluster
// that has only the three original kinds and the chart's RBAC for those.
package original_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/test/fixture"
)

func TestMain(m *testing.M) {
	fixture.Main(m, fixture.Options{
		Kinds:     []string{v1alpha1.KindTailnet, v1alpha1.KindTailnetIngress, v1alpha1.KindTailnetEgress},
		ChartArgs: []string{"--set", "crds.originalKindsOnly=true"},
	})
}

const ingressSpec = `{allowFrom: ["group:staff"], ` +
	`exposes: [{name: db, port: 5432, backend: {service: db, port: 5432}}]}`

func TestIngressEgressAndPolicyWorkWithTheOriginalKindsAlone(t *testing.T) {
	w := fixture.NewWorld(t, fixture.WorldOptions{})
	web := w.Declare(w.Ingress("web"), ingressSpec)
	out := w.Declare(w.Egress("out"), fmt.Sprintf(
		`{consumerNamespaces: [shop], targets: [{name: $W-db, address: web.$W.%s, port: 5432}]}`, fixture.Zone))
	w.Apply(`{apiVersion: v1, kind: Service,
  metadata: {name: plain, namespace: $W, annotations: {tsunaro.io/allow-from: "group:staff", tsunaro.io/tailnet: $W}},
  spec: {type: LoadBalancer, loadBalancerClass: tsunaro.io/ingress, ports: [{port: 22}]}}`)
	w.Ready(web, out, w.Ingress("plain"))
	w.Must(w.Client.Delete(t.Context(), &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: w.Name, Name: "plain"},
	}))
	w.Gone(w.Ingress("plain"))
	w.Condition(w.Tailnet(), "PolicyApplied=True")
	w.Delete(web)
	w.Delete(out)
	w.Delete(w.Tailnet())
	w.Gone(w.Tailnet())
	if nodes := w.Nodes(); len(nodes) > 0 {
		t.Errorf("nodes are left: %v", nodes)
	}
}

// program is the built controller. It knows of no cluster but by a flag.
type program struct{ path, home string }

// The subtests share one build. The last one adds a CRD, which ends the fixture's controller.
func TestTheProgram(t *testing.T) {
	home := t.TempDir()
	p := program{path: filepath.Join(home, "controller"), home: home}
	build := exec.Command("go", "build", "-ldflags=-s -w -X main.version=v1.2.3", "-o", p.path,
		"../../../cmd/controller")
	out, err := build.CombinedOutput()
	if err != nil {
		t.Fatalf("building the controller: %v\n%s", err, out)
	}
	fixture.The.StopController(t)
	t.Run("explains its command line", p.explainsItsCommandLine)
	t.Run("elects one leader", p.electsOneLeader)
	t.Run("diagnoses as a plugin of kubectl", p.diagnosesAsAPlugin)
	t.Run("takes an inventory until there is a fourth kind", p.takesAnInventory)
}

func (p program) command(args ...string) *exec.Cmd {
	cmd := exec.Command(p.path, args...)
	cmd.Env = []string{"HOME=" + p.home}
	return cmd
}

// expect runs the program. The text must be in its output if it succeeds, and
// else in its errors, with no output.
func (p program) expect(t *testing.T, status int, text string, args ...string) {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := p.command(args...)
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	err := cmd.Run()
	if _, ran := errors.AsType[*exec.ExitError](err); err != nil && !ran {
		t.Fatal(err)
	}
	speaks, silent := &stdout, &stderr
	if status != 0 {
		speaks, silent = silent, speaks
	}
	if cmd.ProcessState.ExitCode() != status || !strings.Contains(speaks.String(), text) || silent.Len() > 0 {
		t.Errorf("controller %q: want status %d and %q; got %d\nstdout: %s\nstderr: %s",
			args, status, text, cmd.ProcessState.ExitCode(), &stdout, &stderr)
	}
}

func writeFile(t *testing.T, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "kubeconfig")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
