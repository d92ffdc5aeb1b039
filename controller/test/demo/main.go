package demo

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/pflag"
)

const (
	exitFailure  = 1
	exitUnusable = 2
)

// Main runs the demo with a command line, and returns its exit status.
func Main(args []string) int {
	o, err := parseFlags(args)
	if errors.Is(err, pflag.ErrHelp) {
		fmt.Print(usage)
		return 0
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "demo: %v\n\n%s", err, usage)
		return exitUnusable
	}
	in, err := readManifests(o, os.Stdin)
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		return exitUnusable
	}

	signal.Ignore(syscall.SIGPIPE) // A closed pipe must not skip the cleaning up.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.

	d := &demo{options: o, manifests: in, out: printer{os.Stdout}}
	err = d.run(ctx)
	if ctx.Err() != nil && !o.once {
		err = nil
	}
	err = errors.Join(err, d.close())
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		return exitFailure
	}
	return 0
}
