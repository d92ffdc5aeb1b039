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
	head("Case", "Unit", "Tailmoor: CPU µs", "Per second", "The others: CPU µs, and per second")
	for _, c := range r.Comparisons {
		cells := func(name string) (cpu, rate string) {
			return c.Results[name].CPU.format(0.5, 1e6), c.Results[name].Rate.format(0.5, 1)
		}
		var others []string
		for _, name := range c.names {
			if cpu, rate := cells(name); name != Ours {
				others = append(others, fmt.Sprintf("%s %s and %s", name, cpu, rate))
			}
		}
		cpu, rate := cells(Ours)
		row(c.Title, c.Unit, cpu, rate, strings.Join(others, "; "))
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
