//go:build linux

package harness

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestARunIsWrittenAsMediansAndAsTables(t *testing.T) {
	ours := Samples{1e-6, 9e-6, 3e-6}
	theirs := Samples{2e-6, 3e-6, 4e-6}
	r := report{
		Figures: []measured{
			{Figure{Name: "cost", About: "CPU", AtMost: 0.7}, ours.Over(theirs)},
			{Figure{Name: "speed", About: "Rate", AtLeast: 1.3}, Samples{1, 2}},
		},
		Comparisons: []comparison{
			{
				Title:   "Small",
				Unit:    "request",
				names:   []string{"nginx", Ours},
				Results: Results{Ours: {CPU: ours, Rate: Samples{500}}, "nginx": {CPU: theirs, Rate: Samples{400}}},
			},
		},
	}
	dir := t.TempDir()
	if err := r.write(filepath.Join(dir, "bench.json")); err != nil {
		t.Fatal(err)
	}
	read := func(name string) []byte {
		content, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			t.Fatal(err)
		}
		return content
	}
	var medians map[string]float64
	if err := json.Unmarshal(
		read("bench.json"),
		&medians,
	); err != nil ||
		!maps.Equal(medians, map[string]float64{"cost": 0.75, "speed": 1.5}) {
		t.Errorf("got the medians %v, %v", medians, err)
	}
	for _, row := range []string{
		"| `cost` | CPU | 0.75 | 0.62 to 1.88 | ≤ 0.7 | MISSED |\n",
		"| `speed` | Rate | 1.50 | 1.25 to 1.75 | ≥ 1.3 | met |\n",
		"| Small | request | 3.00 | 500 | nginx 3.00 and 400 |\n",
	} {
		if text := string(read("bench.md")); !strings.Contains(text, row) {
			t.Errorf("no row %q in\n%s", row, text)
		}
	}
}
