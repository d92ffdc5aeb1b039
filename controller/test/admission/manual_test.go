package admission

import (
	"regexp"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/tailmoor/tailmoor/controller/internal/manifest"
	"github.com/tailmoor/tailmoor/test/manual"
)

var (
	hereDoc = regexp.MustCompile(`(?s)<<'?EOF'?\n(.*?\n)EOF\n`)
	hasKind = regexp.MustCompile(`(?m)^kind: `)
)

func TestEveryManifestOfTheManualIsAdmittedAndAllOtherYAMLParses(t *testing.T) {
	t.Parallel()
	pages, err := manual.ReadAll("../../..")
	if err != nil {
		t.Fatal(err)
	}
	admitted := 0
	for path, page := range pages {
		for _, block := range page.Blocks {
			for _, text := range yamlIn(block) {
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

// yamlIn returns the YAML in a block: all of it, or what a script gives to kubectl.
func yamlIn(block manual.Block) []string {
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
