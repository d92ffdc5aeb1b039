package cli

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
)

// The last line of an answer tells the shell whether to offer the names of files.
const (
	files   = ":0"
	noFiles = ":4"
)

// expectCompletions completes the last word of a line, which is empty if the line ends in a space.
func expectCompletions(t *testing.T, program Program, line string, want ...string) {
	t.Helper()
	answer := run(t, program, strings.Split(line, " ")...)
	var got []string
	for row := range strings.Lines(answer.stdout) {
		word, _, _ := strings.Cut(strings.TrimSpace(row), "\t")
		got = append(got, word)
	}
	if answer.status != 0 || !slices.Equal(got, want) {
		t.Errorf("%q: want %q, got %+v", line, want, answer)
	}
}

func TestKubectlGetsCompletionsFromEitherProgram(t *testing.T) {
	commands := []string{
		"ca", "completion", "doctor", "grant", "help", "init", "inventory", "kubeconfig", "list", "render", "revoke",
		"version", "who-can", "why", noFiles,
	}
	for _, program := range []Program{Controller, Plugin} {
		expectCompletions(t, program, completerFile, commands...)
		for line, want := range map[string][]string{
			"":                          commands,
			"d":                         {"doctor", noFiles},
			"help ren":                  {"render", noFiles},
			"--tail":                    {"--tailnet", noFiles},
			"--agent":                   {noFiles},
			"-o ":                       {"text", "json", noFiles},
			"doctor ":                   {noFiles},
			"doctor --kubeconfig ":      {files},
			"inventory --output=j":      {"json", noFiles},
			"render --d":                {"--diff", noFiles},
			"render -f ":                {files},
			"render -f a b -f c ":       {files},
			"render -f a b -f c -o t":   {"text", noFiles},
			"render -f a --diff ":       {files},
			"render --cluster-domain a": {noFiles},
		} {
			expectCompletions(t, program, "/bin/"+completerFile+" "+line, want...)
		}
	}
}

func TestTheControllerCompletesItsOwnFlags(t *testing.T) {
	expectCompletions(t, Controller, "controller __complete --log", "--log-format", "--log-level", noFiles)
	expectCompletions(t, Controller, "controller __complete --log-level w", "warn", noFiles)
}

func TestEachShellHasAScript(t *testing.T) {
	for _, shell := range []string{"bash", "zsh", "fish", "powershell"} {
		expect(t, Controller, "controller completion "+shell, 0, "for controller")
		expect(t, Plugin, "kubectl-tailmoor completion "+shell, 0, "for kubectl-tailmoor")
	}
}

func TestNamesComeFromTheKubeconfigAndTheCluster(t *testing.T) {
	names := map[string][2]string{
		"/apis/tsunaro.io/v1alpha1/tailnets": {"corp", "lab"},
		"/api/v1/namespaces":                 {"default", "shop"},
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		found, ok := names[r.URL.Path]
		if !ok || r.Header.Get("Impersonate-User") == "nobody" {
			http.Error(w, "forbidden", http.StatusForbidden)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadataList",
			"items": [{"metadata": {"name": %q}}, {"metadata": {"name": %q}}]}`, found[0], found[1])
	}))
	defer server.Close()
	kubeconfig := writeFile(t, fmt.Sprintf(`
current-context: prod
clusters: [{name: test, cluster: {server: %q}}]
contexts: [{name: prod, context: {cluster: test}}, {name: dev, context: {cluster: test}}]
`, server.URL))

	for line, want := range map[string][]string{
		"--context ":             {"dev", "prod", noFiles},
		"--tailnet ":             {"corp", "lab", noFiles},
		"--tailnet=l":            {"lab", noFiles},
		"-n s":                   {"shop", noFiles},
		"--as nobody --tailnet ": {noFiles},
		"--context absent -n ":   {noFiles},
	} {
		expectCompletions(t, Plugin, completerFile+" --kubeconfig "+kubeconfig+" "+line, want...)
		expectCompletions(t, Controller, "controller __complete doctor --kubeconfig "+kubeconfig+" "+line, want...)
	}
}
