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

	"github.com/tailmoor/tailmoor/controller/manifest"
	"github.com/tailmoor/tailmoor/test/manual"
)

const root = "../.."

var (
	link       = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	hereDoc    = regexp.MustCompile(`(?s)<<'?EOF'?\n(.*?\n)EOF\n`)
	hasKind    = regexp.MustCompile(`(?m)^kind: `)
	makeTarget = regexp.MustCompile("(?m)(?:^|`|&& )make ([a-z][a-z0-9-]*)")
)

// pages returns the whole manual by path.
func pages(t *testing.T) map[string]manual.Page {
	t.Helper()
	paths, err := filepath.Glob(root + "/docs/*/*.md")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no page was found: %v", err)
	}
	all := map[string]manual.Page{}
	for _, path := range append(paths, root+"/docs/README.md", root+"/README.md", root+"/CHANGELOG.md") {
		page, err := manual.Read(path)
		if err != nil {
			t.Fatal(err)
		}
		all[path] = page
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

func TestEveryManifestIsAdmittedAndAllOtherYAMLParses(t *testing.T) {
	admitted := 0
	for path, page := range pages(t) {
		for _, block := range page.Blocks {
			for _, text := range documents(block) {
				if !hasKind.MatchString(text) {
					if _, err := yaml.YAMLToJSONStrict([]byte(text)); err != nil {
						t.Errorf("%s#%s: %v", path, block.Section, err)
					}
					continue
				}
				set, err := manifest.Read([]string{"-"}, strings.NewReader(text), manifest.Options{})
				if err != nil {
					t.Errorf("%s#%s: %v", path, block.Section, err)
					continue
				}
				admitted += len(set.Objects)
				for _, rejection := range set.Rejections {
					t.Errorf("%s#%s: %s", path, block.Section, rejection)
				}
			}
		}
	}
	if admitted < 10 {
		t.Errorf("only %d objects were found", admitted)
	}
}

// documents returns the YAML in a block: all of it, or what a script gives to kubectl.
func documents(block manual.Block) []string {
	if block.Language == "yaml" {
		return []string{block.Text}
	}
	var texts []string
	for _, match := range hereDoc.FindAllStringSubmatch(block.Text, -1) {
		if hasKind.MatchString(match[1]) {
			texts = append(texts, match[1])
		}
	}
	return texts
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
