//go:build linux

package harness

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// Suite measures some figures.
type Suite struct {
	Name    string
	Figures []Figure
	// Rounds is how many rounds it runs unless told otherwise.
	Rounds int
	// Run must record each of the figures that is wanted.
	Run func(ctx context.Context, b *Bench) error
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

	opts      options
	suite     Suite
	report    *report
	core      string
	processes []*Process
}

func (b *Bench) run(ctx context.Context) (err error) {
	if b.Dir, err = os.MkdirTemp("", "tailmoor-bench-"); err != nil {
		return err
	}
	defer os.RemoveAll(b.Dir)
	defer func() {
		for _, p := range slices.Backward(b.processes) {
			p.Stop()
		}
	}()
	if err := os.Chmod(b.Dir, 0o755); err != nil {
		return err
	}
	if err := b.suite.Run(ctx, b); err != nil {
		return err
	}
	for _, f := range b.suite.Figures {
		if b.Wants(f.Name) && !b.report.has(f.Name) {
			return fmt.Errorf("%s was not measured", f.Name)
		}
	}
	return nil
}

// Wants reports whether any of the figures was asked for.
func (b *Bench) Wants(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return slices.Contains(b.opts.figures, name) })
}

// Rounds is how many rounds to run.
func (b *Bench) Rounds() int { return cmp.Or(b.opts.rounds, b.suite.Rounds, 1) }

// Record reports a figure of the suite, as the median of its samples, if it is wanted.
func (b *Bench) Record(name string, samples Samples) {
	for _, f := range b.suite.Figures {
		if f.Name == name && b.Wants(name) && len(samples) > 0 {
			b.report.Figures = append(b.report.Figures, measured{f, samples})
		}
	}
}

// WriteFile puts a file in Dir, and returns its path.
func (b *Bench) WriteFile(name string, content []byte) (string, error) {
	path := filepath.Join(b.Dir, name)
	return path, os.WriteFile(path, content, 0o644)
}

// ProfilePath returns where a CPU profile of that name is to go, or "" if none is wanted.
func (b *Bench) ProfilePath(name string) (string, error) {
	if b.opts.profiles == "" {
		return "", nil
	}
	if err := os.MkdirAll(b.opts.profiles, 0o755); err != nil {
		return "", err
	}
	return filepath.Abs(filepath.Join(b.opts.profiles, name+".pprof"))
}

// Contender is one side of a comparison.
type Contender struct {
	Name string
	// Processes are those whose CPU time counts.
	Processes []*Process
	// Work puts one round of load through them, checks every answer, and returns
	// the units of work done.
	Work func(ctx context.Context) (units float64, err error)
	// Short, if set, is Work with far fewer units. It is subtracted from Work, which
	// takes out what a round costs whatever its length, such as handshakes.
	Short func(ctx context.Context) (units float64, err error)
}

// Result has a sample for each round.
type Result struct {
	// CPU is seconds of user and system time for a unit of work.
	CPU Samples `json:"cpuSecondsPerUnit"`
	// Rate is units of work in a second.
	Rate Samples `json:"unitsPerSecond"`
}

// Compare has the contenders take turns, prints a table, and returns the results
// by name. A first round warms them up and is not counted. Every other round runs
// backwards, so that a drift in the machine's speed favours nobody; contenders
// that are next to each other are compared most exactly.
func (b *Bench) Compare(ctx context.Context, title, unit string, contenders ...Contender) (map[string]Result, error) {
	fmt.Printf("\n%s (%d rounds)\n", title, b.Rounds())
	c := comparison{Title: title, Unit: unit, Results: map[string]Result{}}
	for _, contender := range contenders {
		c.names = append(c.names, contender.Name)
	}
	order := slices.Clone(contenders)
	for round := range b.Rounds() + 1 {
		for _, contender := range order {
			cpu, rate, err := contender.turn(ctx)
			if err != nil {
				return nil, fmt.Errorf("%s: %s: %w", title, contender.Name, err)
			}
			if so := c.Results[contender.Name]; round > 0 {
				c.Results[contender.Name] = Result{CPU: append(so.CPU, cpu), Rate: append(so.Rate, rate)}
			}
		}
		slices.Reverse(order)
	}
	c.print(os.Stdout)
	b.report.Comparisons = append(b.report.Comparisons, c)
	return c.Results, nil
}

// effort is some work, and what it took.
type effort struct {
	units        float64
	cpu, elapsed time.Duration
}

func (c Contender) turn(ctx context.Context) (cpu, rate float64, err error) {
	var short effort
	if c.Short != nil {
		if short, err = c.measure(ctx, c.Short); err != nil {
			return 0, 0, err
		}
	}
	full, err := c.measure(ctx, c.Work)
	if err != nil {
		return 0, 0, err
	}
	units, spent := full.units-short.units, full.cpu-short.cpu
	if units <= 0 || spent <= 0 {
		return 0, 0, fmt.Errorf("it did %v units of work in %v of CPU time", units, spent)
	}
	return spent.Seconds() / units, full.units / full.elapsed.Seconds(), nil
}

func (c Contender) measure(ctx context.Context, work func(context.Context) (float64, error)) (e effort, err error) {
	before, err := c.cpu()
	if err != nil {
		return e, err
	}
	start := time.Now()
	if e.units, err = work(ctx); err != nil {
		return e, err
	}
	e.elapsed = time.Since(start)
	after, err := c.cpu()
	e.cpu = after - before
	return e, err
}

func (c Contender) cpu() (total time.Duration, err error) {
	for _, p := range c.Processes {
		spent, err := p.CPU()
		if err != nil {
			return 0, err
		}
		total += spent
	}
	return total, nil
}
