package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"
)

const examples = "../../../deploy/examples"

type outcome struct {
	status int
	stdout string
	stderr string
}

// run executes a command line that knows of no cluster but by a flag.
func run(t *testing.T, program Program, argv ...string) outcome {
	t.Helper()
	t.Setenv("KUBECONFIG", filepath.Join(t.TempDir(), "none"))
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	t.Setenv("TAILMOOR_AGENT_IMAGE", "")
	streams, _, stdout, stderr := genericiooptions.NewTestIOStreams()
	status := execute(t.Context(), program, "v1.2.3", argv, streams)
	return outcome{status: status, stdout: stdout.String(), stderr: stderr.String()}
}

// expect looks for the text in the output after a success, and otherwise in the errors. The other must be empty.
func expect(t *testing.T, program Program, line string, status int, text string) {
	t.Helper()
	got := run(t, program, strings.Fields(line)...)
	said := got.stdout
	other := got.stderr
	if status != 0 {
		said, other = other, said
	}
	if got.status != status || !strings.Contains(said, text) || other != "" {
		t.Errorf("%s: want status %d and %q, got %+v", line, status, text, got)
	}
}

func writeFile(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestBothProgramsHaveTheSameSubcommands(t *testing.T) {
	for _, program := range []Program{Controller, Plugin} {
		for _, c := range []struct {
			args   string
			status int
			text   string
		}{
			{"version", 0, "v1.2.3\n"},
			{"--version", 0, "v1.2.3\n"},
			{"help", 0, " inventory [-o json]"},
			{"help render", 0, "Usage: controller render"},
			{"help inventory", 0, "--output"},
			{"frobnicate", 2, `no command "frobnicate"`},
			{"--frobnicate", 2, "unknown flag: --frobnicate; see --help"},
			{"doctor -h", 0, "--tailnet"},
			{"doctor -o xml", 2, "--output"},
			{"doctor stray", 2, `unexpected argument "stray"`},
			{"grant alice wiki.example.com", 2, "as in --for 2h"},
			{"grant alice wiki.example.com --for 2w", 2, "such as 30m, 2h or 7d"},
			{"grant alice wiki.example.com --for -1h", 2, "a second or more"},
			{"grant tag:ci wiki.example.com --for 1h", 2, "a user or a group"},
			{"grant alice wiki.example.com/admin --for 1h", 2, "every path"},
			{"revoke alice", 2, "it needs USER and HOST"},
			{"who-can 100.64.0.1", 2, "not a DNS name"},
			{"who-can wiki.example.com:0", 2, "from 1 to 65535"},
			{"why alice ftp://wiki.example.com", 2, `the scheme "ftp"`},
			{"list stray", 2, `unexpected argument "stray"`},
			{"list", 2, "no cluster is configured"},
			{"inventory --force", 2, "--force"},
			{"inventory --kubeconfig absent", 1, "absent"},
			{"render -f " + examples, 0, "0 rejected"},
			{"render", 2, "render: name the manifests with -f\n\nUsage: controller render"},
			{"render --nope", 2, "render: unknown flag: --nope\n\nUsage: controller render"},
			{"completion", 2, "name a shell"},
			{"completion csh", 2, "name a shell"},
			{"completion bash stray", 2, `"stray"`},
			{"completion --help", 0, completerFile},
		} {
			expect(t, program, "program "+c.args, c.status, c.text)
		}
	}
}

func TestTheDefaultCommandDependsOnTheProgramAndItsName(t *testing.T) {
	expect(t, Controller, "/controller", 2, "controller: --agent-image is required")
	expect(t, Controller, "/controller --help", 0, "--agent-image")
	expect(t, Controller, "/bin/kubectl-tailmoor -o xml", 2, `kubectl tailmoor: invalid argument "xml"`)
	expect(t, Plugin, "renamed -o xml", 2, `kubectl tailmoor: invalid argument "xml"`)
	expect(t, Plugin, "kubectl-tailmoor --help", 0, "--tailnet")
	expect(t, Plugin, "kubectl-tailmoor --agent-image x", 2, "unknown flag")
}

// It only loads the configuration, so that nothing is contacted even when it fails.
func TestWithoutAKubeconfigThereIsNoDefaultServer(t *testing.T) {
	t.Setenv("KUBECONFIG", filepath.Join(t.TempDir(), "none"))
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	for _, flags := range []clusterFlags{addKubeconfigFlags(&cobra.Command{}), addKubectlFlags(&cobra.Command{})} {
		config, err := flags.restConfig()
		if err == nil || !strings.Contains(err.Error(), "no cluster is configured") {
			t.Errorf("got %v and %v", config, err)
		}
	}
}
