package main

import (
	"errors"
	"flag"
	"fmt"

	"github.com/tailmoor/tailmoor/agent"
)

const checkUsage = `Usage: agent check --config FILE [--strict]

Validates an envelope. A file that it names and that is missing or unusable is
a warning, since the envelope may be meant for another machine.
`

func (c command) check(args []string) error {
	flags := flag.NewFlagSet("agent check", flag.ContinueOnError)
	config := flags.String("config", "", "the envelope, a JSON or YAML `FILE`")
	strict := flags.Bool("strict", false, "fail on a warning")
	if err := c.parse(flags, args, checkUsage); err != nil {
		return err
	}
	if *config == "" {
		return errNoConfig
	}
	report, err := agent.Check(*config)
	if err != nil {
		return fmt.Errorf("%s: %w", *config, err)
	}
	fmt.Fprintf(
		c.stdout,
		"%s: valid %s envelope, version %d, %s\n",
		*config,
		report.Role,
		report.Version,
		report.Digest,
	)
	for _, line := range report.Access {
		fmt.Fprintln(c.stdout, line)
	}
	for _, warning := range report.Warnings {
		fmt.Fprintln(c.stderr, "warning:", warning)
	}
	if *strict && len(report.Warnings) > 0 {
		return errors.New("files are missing or unusable, and --strict is set")
	}
	return nil
}
