//go:build linux

package harness

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"strings"
)

// markdown has the tables of a run, as docs/reference/figures.md shows them.
func (r *report) markdown(machine string) string {
	var text strings.Builder
	row := func(cells ...string) {
		fmt.Fprintf(&text, "| %s |\n", strings.ReplaceAll(strings.Join(cells, "\t"), "\t", " | "))
	}
	head := func(cells ...string) {
		text.WriteString("\n")
		row(cells...)
		text.WriteString(strings.Repeat("|---", len(cells)) + "|\n")
	}
	text.WriteString(machine + "\n")
	head("Name", "Figure", "Median", "Quartiles", "Reach", "Outcome")
	for _, m := range r.Figures {
		row(
			"`"+m.Name+"`",
			m.About,
			m.samples.columns(1),
			strings.NewReplacer("<=", "≤", ">=", "≥").Replace(m.verdict()),
		)
	}
	for _, c := range r.Comparisons {
		head(c.Title, "CPU µs/"+c.Unit, "Quartiles", "Per second")
		for _, name := range c.names {
			rate, _, _ := strings.Cut(c.Results[name].Rate.columns(1), "\t")
			row(name, c.Results[name].CPU.columns(1e6), rate)
		}
	}
	return text.String()
}

// describeMachine says what the run was on, and how busy that was.
func describeMachine() string {
	// What cannot be read is left out.
	cpus, _ := os.ReadFile("/proc/cpuinfo")
	load, _ := os.ReadFile("/proc/loadavg")
	_, model, _ := strings.Cut(string(cpus), "model name\t: ")
	model, _, _ = strings.Cut(model, "\n")
	lastMinute, _, _ := strings.Cut(string(load), " ")
	return fmt.Sprintf("Measured with %s on Linux, on %d cores (%s), with a load average of %s at the end.",
		runtime.Version(), strings.Count(string(cpus), "processor\t:"), cmp.Or(model, runtime.GOARCH), lastMinute)
}
