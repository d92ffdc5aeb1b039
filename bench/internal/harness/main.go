//go:build linux

package harness

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/tailmoor/tailmoor/test/netns"
)

// coreVariable tells the process inside the namespace which core is kept free.
const coreVariable = "TAILMOOR_BENCH_CORE"

type options struct {
	rounds        int
	programs, out string
	figures       []string
	variants      []string
}

// Main runs the suites as the command line asks, and returns the exit status. A
// figure that misses its reach is marked in the table, and is no failure.
func Main(suites ...Suite) int {
	opts, err := parseFlags(suites, os.Args[1:])
	status := 1
	switch {
	case errors.Is(err, flag.ErrHelp):
		return 0
	case err != nil:
		status = 2
	case !netns.Inside():
		status, err = isolate()
	default:
		netns.Enter()
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
		defer stop()
		err = run(ctx, opts, suites)
		if err == nil {
			status = 0
		}
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
	}
	return status
}

func parseFlags(suites []Suite, args []string) (options, error) {
	var known []string
	for _, suite := range suites {
		for _, figure := range suite.Figures {
			known = append(known, figure.Name)
		}
	}
	var opts options
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.IntVar(&opts.rounds, "rounds", 0, "how many rounds to run (default: each suite's own number)")
	flags.StringVar(
		&opts.programs,
		"programs",
		"build/bench",
		"the `FOLDER` that is searched for programs ahead of the PATH",
	)
	flags.StringVar(
		&opts.out,
		"out",
		"build/bench.json",
		"the `FILE` for the figures; NAME-rounds.json and NAME.md go beside it",
	)
	flags.Func("variant", "another `BUILD` of the agent to compare; may be repeated", func(path string) error {
		opts.variants = append(opts.variants, path)
		return nil
	})
	flags.Usage = func() {
		fmt.Fprintf(
			flags.Output(),
			"Usage: bench [flags] [FIGURE or PATTERN...]\n\nFigures: %s\n\n",
			strings.Join(known, " "),
		)
		flags.PrintDefaults()
	}
	var patterns []string
	// Flags may follow figures.
	for len(args) > 0 {
		if err := flags.Parse(args); err != nil {
			return opts, err
		}
		args = flags.Args()
		if len(args) > 0 {
			patterns = append(patterns, strings.Split(args[0], ",")...)
			args = args[1:]
		}
	}
	if opts.rounds < 0 {
		return opts, errors.New("-rounds must not be negative")
	}
	var err error
	opts.figures, err = choose(known, patterns)
	return opts, err
}

// choose returns the names that match a pattern, or all if there is none.
func choose(known, patterns []string) ([]string, error) {
	if len(patterns) == 0 {
		return known, nil
	}
	var chosen []string
	for _, pattern := range patterns {
		matches := slices.DeleteFunc(slices.Clone(known), func(name string) bool {
			ok, _ := filepath.Match(pattern, name) // A malformed pattern matches nothing.
			return !ok
		})
		if len(matches) == 0 {
			return nil, fmt.Errorf("no figure is named %q: choose from %s", pattern, strings.Join(known, ", "))
		}
		chosen = append(chosen, matches...)
	}
	return chosen, nil
}

// isolate runs this program again in a closed network, on all cores but the last.
func isolate() (int, error) {
	// A child has the affinity of the thread that starts it.
	runtime.LockOSThread()
	var cores unix.CPUSet
	if err := unix.SchedGetaffinity(0, &cores); err != nil {
		return 1, fmt.Errorf("list the cores: %w", err)
	}
	if cores.Count() < 2 {
		return 1, errors.New("two cores are needed: one for what is measured, and one for its load")
	}
	last := -1
	for left := cores.Count(); left > 0; {
		last++
		if cores.IsSet(last) {
			left--
		}
	}
	cores.Clear(last)
	if err := unix.SchedSetaffinity(0, &cores); err != nil {
		return 1, fmt.Errorf("keep core %d free: %w", last, err)
	}
	return netns.Rerun(coreVariable + "=" + strconv.Itoa(last))
}

// run goes on after a suite has failed, and reports what it has.
func run(ctx context.Context, opts options, suites []Suite) error {
	var all report
	var failures []error
	for _, suite := range suites {
		b := &Bench{opts: opts, suite: suite, report: &all, core: os.Getenv(coreVariable)}
		if !slices.ContainsFunc(suite.Figures, func(f Figure) bool { return b.Wants(f.Name) }) || ctx.Err() != nil {
			continue
		}
		if err := b.run(ctx); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", suite.Name, err))
		}
	}
	all.printFigures(os.Stdout)
	return errors.Join(append(failures, ctx.Err(), all.write(opts.out))...)
}
