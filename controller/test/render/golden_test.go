package render_test

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"
)

var update = flag.Bool("update", false, "rewrite the golden files in testdata")

// golden compares got with a file, which it first rewrites if -update is given.
func golden(t *testing.T, path, got string) {
	t.Helper()
	if *update {
		write(t, filepath.Dir(path), filepath.Base(path), got)
	}
	if diff := cmp.Diff(read(t, path), got); diff != "" {
		t.Errorf("%s (-want +got; -update accepts it):\n%s", path, diff)
	}
}

func TestGoldenSummaryOfTheExamples(t *testing.T) {
	t.Parallel()
	stdout, stderr := run(t, 0, "", "-f", examples)
	golden(t, "testdata/examples.txt", stdout+stderr)
}

func TestGoldenJSONOfTheExamples(t *testing.T) {
	t.Parallel()
	stdout, _ := run(t, 0, "", "-f", examples, "-o", "json")
	golden(t, "testdata/examples.json", stdout)
}

func TestGoldenCases(t *testing.T) {
	t.Parallel()
	paths, err := filepath.Glob("testdata/cases/*.yaml")
	if err != nil || len(paths) == 0 {
		t.Fatalf("found no cases: %v", err)
	}
	for _, path := range paths {
		stem := strings.TrimSuffix(path, ".yaml")
		t.Run(filepath.Base(stem), func(t *testing.T) {
			t.Parallel()
			cmd := render(t, "-o", "json", "-f", "testdata/base.yaml", path)
			stdout, err := cmd.Output()
			if exit := (*exec.ExitError)(nil); err != nil && !errors.As(err, &exit) {
				t.Fatal(err)
			}
			golden(t, stem+".golden", fmt.Sprintf("# %s\n%s", cmd.ProcessState, abridged(t, stdout)))
		})
	}
}

func TestGoldenSummariesOfCommonCharts(t *testing.T) {
	t.Parallel()
	paths, err := filepath.Glob("testdata/charts/*.yaml")
	if err != nil || len(paths) == 0 {
		t.Fatalf("found no charts: %v", err)
	}
	for _, path := range paths {
		// A rejection shows in the text.
		stdout, _ := render(t, "-f", "testdata/base.yaml", "testdata/class.yaml", path).Output()
		_, sources, _ := strings.Cut(string(stdout), "\n\n")
		sources, _, _ = strings.Cut(sources, "Not observed")
		golden(t, strings.TrimSuffix(path, ".yaml")+".golden", sources)
	}
}

// abridged returns the output of -o json as YAML, with only the names of the objects that run an agent.
// Those are in examples.json in full, so that a change to a Pod does not rewrite every case.
func abridged(t *testing.T, stdout []byte) []byte {
	t.Helper()
	var output map[string]any
	if err := json.Unmarshal(stdout, &output); err != nil {
		t.Fatalf("%v\n%s", err, stdout)
	}
	objects := output["objects"].([]any)
	for i := range objects {
		object := objects[i].(map[string]any)
		if object["kind"] != "TailnetIngress" {
			metadata := object["metadata"].(map[string]any)
			objects[i] = fmt.Sprintf("%s %s/%s", object["kind"], metadata["namespace"], metadata["name"])
		}
	}
	text, err := yaml.Marshal(output)
	if err != nil {
		t.Fatal(err)
	}
	return text
}
