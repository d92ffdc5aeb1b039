//go:build linux

package harness

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

// Suite measures some figures.
type Suite struct {
	Name    string
	Figures []Figure
	// Rounds is how many rounds it runs unless told otherwise.
	Rounds int
	// Run must record each of the figures that is wanted. It fails by way of [Check], or of Bench.TB.
	Run func(b *Bench)
}

// Figure is a number that is reported by name.
type Figure struct {
	Name, About string
	// One of these is its reach. With neither it is only reported.
	AtMost, AtLeast float64
}

// Bench is one run of a suite. When that ends, its processes are stopped and its
// folder is removed. It is not safe for concurrent use.
type Bench struct {
	// Dir is a temporary folder, which any user may read.
	Dir string
	// TB is for the fixtures of the tests. It also has the run's context.
	TB testing.TB

	opts   options
	suite  Suite
	report *report
	core   string
}

func (b *Bench) run(ctx context.Context) (err error) {
	b.Dir, err = os.MkdirTemp("", "tailmoor-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(b.Dir)
	stage := &fixtures{ctx: ctx, dir: b.Dir}
	b.TB = stage
	return stage.run(func() {
		Check(os.Chmod(b.Dir, 0o755))
		b.suite.Run(b)
		for _, f := range b.suite.Figures {
			if b.Wants(f.Name) && !b.report.has(f.Name) {
				Check(fmt.Errorf("%s was not measured", f.Name))
			}
		}
	})
}

// Wants reports whether any of the figures was asked for.
func (b *Bench) Wants(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return slices.Contains(b.opts.figures, name) })
}

// Rounds is how many rounds to run.
func (b *Bench) Rounds() int { return cmp.Or(b.opts.rounds, b.suite.Rounds, 1) }

// Variants are other builds of the agent. They are compared, and have no part in a figure.
func (b *Bench) Variants() []string { return b.opts.variants }

// Record reports a figure of the suite, as the median of its samples, if it is wanted.
func (b *Bench) Record(name string, samples Samples) {
	for _, f := range b.suite.Figures {
		if f.Name == name && b.Wants(name) && len(samples) > 0 {
			b.report.Figures = append(b.report.Figures, measured{f, samples})
		}
	}
}

// WriteFile puts a file in Dir, and returns its path.
func (b *Bench) WriteFile(name string, content []byte) string {
	path := filepath.Join(b.Dir, name)
	Check(os.WriteFile(path, content, 0o644))
	return path
}
