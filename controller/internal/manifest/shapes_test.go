package manifest_test

import (
	"encoding/json"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/tailmoor/tailmoor/controller/internal/manifest"
)

func TestAValueOfAnyShapeAnywhereIsAcceptedOrRejectedOnce(t *testing.T) {
	const full = ingressYAML + "status: {conditions: [{type: Ready}]}\n"
	shapes := []any{nil, true, 1.5, 1e30, "", []any{nil}, []any{[]any{}, []any{}}, map[string]any{"name": []any{}}}
	var root map[string]any
	if err := yaml.Unmarshal([]byte(full), &root); err != nil {
		t.Fatal(err)
	}
	var vary func(value any, set func(any))
	vary = func(value any, set func(any)) {
		for _, shape := range shapes {
			set(shape)
			text, _ := json.Marshal(root)
			got, err := manifest.Read([]string{"-"}, strings.NewReader(string(text)), manifest.Options{})
			if err != nil || len(got.Objects)+len(got.Rejections) != 1 {
				t.Errorf("%s: got %+v, %v", text, got, err)
			}
		}
		set(value)
		switch v := value.(type) {
		case map[string]any:
			for key, child := range v {
				vary(child, func(x any) { v[key] = x })
			}
		case []any:
			vary(v[0], func(x any) { v[0] = x })
		}
	}
	for _, key := range []string{"metadata", "spec", "status"} {
		vary(root[key], func(x any) { root[key] = x })
	}
}
