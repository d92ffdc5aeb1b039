package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/tailmoor/tailmoor/envelope"
)

// version is set by the linker.
var version string

const overview = `The agent runs one tailnet node, as its envelope says.

Usage:
  agent --config FILE [flags]      run until SIGTERM
  agent check --config FILE        validate an envelope and its files
  agent status [-o json]           show a running agent's state
  agent version

Each long flag can be set in the environment: --log-level is TAILMOOR_LOG_LEVEL.
`

// usageError is a mistake on the command line.
type usageError struct{ error }

// command is one run of the program.
type command struct {
	stdout, stderr io.Writer
	lookupEnv      func(name string) (string, bool)
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	// A second signal ends the drain.
	context.AfterFunc(ctx, stop)
	os.Exit(command{stdout: os.Stdout, stderr: os.Stderr, lookupEnv: os.LookupEnv}.main(ctx, os.Args[1:]))
}

func (c command) main(ctx context.Context, args []string) (exitCode int) {
	err := c.dispatch(ctx, args)
	if err == nil || errors.Is(err, flag.ErrHelp) {
		return 0
	}
	fmt.Fprintln(c.stderr, "agent:", err)
	if errors.As(err, new(usageError)) {
		fmt.Fprintln(c.stderr, "Run agent --help for usage.")
		return 2
	}
	return 1
}

func (c command) dispatch(ctx context.Context, args []string) error {
	name := ""
	if len(args) > 0 {
		name = args[0]
	}
	switch name {
	case "check":
		return c.check(args[1:])
	case "status":
		return c.status(ctx, args[1:])
	case "version", "--version", "-version":
		fmt.Fprintf(c.stdout, "agent %s (envelope versions 1 to %d)\n", buildVersion(), envelope.Latest)
		return nil
	case "help":
		return c.run(ctx, []string{"--help"})
	}
	if name != "" && !strings.HasPrefix(name, "-") {
		return usageError{fmt.Errorf("unknown command %q", name)}
	}
	return c.run(ctx, args)
}

// parse sets flags from the environment and then from args.
func (c command) parse(flags *flag.FlagSet, args []string, usage string) error {
	flags.SetOutput(io.Discard)
	var bad error
	flags.VisitAll(func(f *flag.Flag) {
		name := "TAILMOOR_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
		if value := c.getenv(name); value != "" && len(f.Name) > 1 {
			if err := f.Value.Set(value); err != nil {
				bad = fmt.Errorf("invalid value %q for %s: %w", value, name, err)
			}
		}
	})
	switch err := flags.Parse(args); {
	case errors.Is(err, flag.ErrHelp):
		fmt.Fprintf(c.stdout, "%s\nFlags:\n", usage)
		flags.VisitAll(c.printFlag)
		return err
	case err != nil:
		return usageError{err}
	case bad != nil:
		return usageError{bad}
	case flags.NArg() > 0:
		return usageError{fmt.Errorf("unexpected argument %q", flags.Arg(0))}
	}
	return nil
}

func (c command) printFlag(f *flag.Flag) {
	value, usage := flag.UnquoteUsage(f)
	if f.DefValue != "" && f.DefValue != "false" {
		usage += " (default " + f.DefValue + ")"
	}
	dashes := "--"[:min(2, len(f.Name))]
	fmt.Fprintf(c.stdout, "  %s\n        %s\n", strings.TrimSpace(dashes+f.Name+" "+value), usage)
}

func (c command) getenv(name string) string {
	value, _ := c.lookupEnv(name)
	return value
}

func buildVersion() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "dev"
}
