package manual_test

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/tailmoor/tailmoor/test/manual"
)

const root = "../.."

var (
	link       = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	makeTarget = regexp.MustCompile("(?m)(?:^|`|&& )make ([a-z][a-z0-9-]*)")
)

// pages returns the whole manual by path.
func pages(t *testing.T) map[string]manual.Page {
	t.Helper()
	all, err := manual.ReadAll(root)
	if err != nil {
		t.Fatal(err)
	}
	return all
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(root, path))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	all := pages(t)
	for path, page := range all {
		for _, match := range link.FindAllStringSubmatch(page.Prose, -1) {
			if strings.HasPrefix(match[1], "https://") {
				continue
			}
			file, anchor, _ := strings.Cut(match[1], "#")
			target := path
			if file != "" {
				target = filepath.Join(filepath.Dir(path), file)
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s links to %s: %v", path, match[1], err)
			} else if anchor != "" && !slices.Contains(all[target].Anchors(), anchor) {
				t.Errorf("%s links to %s, and there is no such heading", path, match[1])
			}
		}
	}
}

func TestTheIndexListsEveryPage(t *testing.T) {
	index := readFile(t, "docs/README.md")
	for path := range pages(t) {
		name, inDocs := strings.CutPrefix(path, root+"/docs/")
		if inDocs && name != "README.md" && !strings.Contains(index, "("+name+")") {
			t.Errorf("docs/README.md has no link to %s", name)
		}
	}
}

func TestEveryMakeTargetExists(t *testing.T) {
	makefile := readFile(t, "Makefile")
	for path, page := range pages(t) {
		text := strings.ReplaceAll(page.Prose, "\n", " ")
		for _, block := range page.Blocks {
			text += "\n" + block.Text
		}
		for _, match := range makeTarget.FindAllStringSubmatch(text, -1) {
			if !strings.Contains(makefile, "\n"+match[1]+":") {
				t.Errorf("%s names make %s, which the Makefile lacks", path, match[1])
			}
		}
	}
}

// A value is a map of further values, or a leaf.
type value map[string]value

func (v *value) UnmarshalJSON(text []byte) error {
	if text[0] != '{' {
		return nil
	}
	return yaml.Unmarshal(text, (*map[string]value)(v))
}

func TestEveryValueOfTheChartIsExplained(t *testing.T) {
	var values value
	if err := yaml.Unmarshal([]byte(readFile(t, "deploy/chart/values.yaml")), &values); err != nil || len(values) == 0 {
		t.Fatalf("no value was found: %v", err)
	}
	reference := readFile(t, "docs/reference/values.md")
	var check func(prefix string, v value)
	check = func(prefix string, v value) {
		for _, name := range slices.Sorted(maps.Keys(v)) {
			switch {
			case strings.Contains(reference, "`"+prefix+name+"`"):
			case len(v[name]) > 0:
				check(prefix+name+".", v[name])
			default:
				t.Errorf("docs/reference/values.md lacks %s%s", prefix, name)
			}
		}
	}
	check("", values)
}
