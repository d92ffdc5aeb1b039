package render

import (
	"strings"
	"testing"
)

func TestAgentResourcesAreCheckedBeforeTheyReachAnyAgent(t *testing.T) {
	for _, text := range []string{
		`{"limits":{"memory":"256Mi"},"requests":{"cpu":0.5}}`,
		"limits:\r\n  memory: 256Mi # enough\r\n",
	} {
		if got, err := ParseResources(text); err != nil || got.Limits.Memory().Value() != 256<<20 {
			t.Errorf("%s: got %v and %v", text, got, err)
		}
	}
	for text, want := range map[string]string{
		"{limit: {memory: 1Gi}}":                           `"limit"`,
		"{limits: {memory: lots}}":                         "quantities must match",
		"{limits: {memroy: 1Gi}}":                          `"memroy" is not`,
		"{requests: {cpu: -1}}":                            "cpu is negative",
		"{requests: {memory: 2Gi}, limits: {memory: 1Gi}}": "2Gi for memory is above its limit of 1Gi",
	} {
		if _, err := ParseResources(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}
