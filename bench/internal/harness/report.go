//go:build linux

package harness

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"
)

// report is all that a run has measured.
type report struct {
	Figures     []measured
	Comparisons []comparison
}

type measured struct {
	Figure
	samples Samples
}

type comparison struct {
	Title   string  `json:"title"`
	Unit    string  `json:"unit"`
	Results Results `json:"results"`
	names   []string
}

func (r *report) has(name string) bool {
	return slices.ContainsFunc(r.Figures, func(m measured) bool { return m.Name == name })
}

func (c comparison) print(w io.Writer) {
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	fmt.Fprintf(table, "\tCPU µs/%s\tquartiles\t%s/s\tquartiles\n", c.Unit, c.Unit)
	for _, name := range c.names {
		fmt.Fprintf(table, "%s\t%s\t%s\n", name, c.Results[name].CPU.columns(1e6), c.Results[name].Rate.columns(1))
	}
	table.Flush()
}

func (r *report) printFigures(w io.Writer) {
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "\nfigure\tmedian\tquartiles\treach\t\t")
	for _, m := range r.Figures {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", m.Name, m.samples.columns(1), m.verdict(), m.About)
	}
	table.Flush()
}

// verdict gives the reach, and whether it is met, as two cells of a table.
func (m measured) verdict() string {
	outcome := map[bool]string{true: "met", false: "MISSED"}
	switch median := m.samples.Median(); {
	case m.AtMost != 0:
		return fmt.Sprintf("<= %v\t%s", m.AtMost, outcome[median <= m.AtMost])
	case m.AtLeast != 0:
		return fmt.Sprintf(">= %v\t%s", m.AtLeast, outcome[median >= m.AtLeast])
	}
	return "\t"
}

// write puts the medians by name at path. Beside it go every sample, and the tables
// for docs/reference/figures.md.
func (r *report) write(path string) error {
	medians := map[string]float64{}
	samples := map[string]Samples{}
	for _, m := range r.Figures {
		medians[m.Name] = math.Round(m.samples.Median()*1000) / 1000
		samples[m.Name] = m.samples
	}
	rounds := struct {
		Figures     map[string]Samples `json:"figures"`
		Comparisons []comparison       `json:"comparisons"`
	}{samples, r.Comparisons}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	stem := strings.TrimSuffix(path, ".json")
	return errors.Join(writeJSON(path, medians), writeJSON(stem+"-rounds.json", rounds),
		os.WriteFile(stem+".md", []byte(r.markdown(describeMachine())), 0o644))
}

func writeJSON[T any](path string, value T) error {
	text, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(text, '\n'), 0o644)
}
