//go:build linux

package harness

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"time"
)

// Ours is the name of the contender that every comparison has.
const Ours = "Tailmoor"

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

// Results has each contender's, by name.
type Results map[string]Result

// Cheapest returns the CPU times of the one with the lowest median among the names, of which there
// must be at least one.
func (r Results) Cheapest(names ...string) Samples {
	return r[slices.MinFunc(names, func(a, b string) int {
		return cmp.Compare(r[a].CPU.Median(), r[b].CPU.Median())
	})].CPU
}

// Compare has the contenders take turns, prints a table, and returns the results
// by name. A first round warms them up and is not counted. Every other round runs
// backwards, so that a drift in the machine's speed favours nobody; contenders
// that are next to each other are compared most exactly.
func (b *Bench) Compare(title, unit string, contenders ...Contender) Results {
	fmt.Printf("\n%s (%d rounds)\n", title, b.Rounds())
	c := comparison{Title: title, Unit: unit, Results: Results{}}
	for _, contender := range contenders {
		c.names = append(c.names, contender.Name)
	}
	order := slices.Clone(contenders)
	for round := range b.Rounds() + 1 {
		for _, contender := range order {
			cpu, rate, err := contender.turn(b.TB.Context())
			if err != nil {
				b.TB.Fatalf("%s: %s: %v", title, contender.Name, err)
			}
			if sofar := c.Results[contender.Name]; round > 0 {
				c.Results[contender.Name] = Result{CPU: append(sofar.CPU, cpu), Rate: append(sofar.Rate, rate)}
			}
		}
		slices.Reverse(order)
	}
	c.print(os.Stdout)
	b.report.Comparisons = append(b.report.Comparisons, c)
	return c.Results
}

// effort is some work, and what it took.
type effort struct {
	units        float64
	cpu, elapsed time.Duration
}

func (c Contender) turn(ctx context.Context) (cpu, rate float64, err error) {
	var short effort
	if c.Short != nil {
		short, err = c.measure(ctx, c.Short)
		if err != nil {
			return 0, 0, err
		}
	}
	full, err := c.measure(ctx, c.Work)
	if err != nil {
		return 0, 0, err
	}
	units := full.units - short.units
	spent := full.cpu - short.cpu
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
	e.units, err = work(ctx)
	if err != nil {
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
