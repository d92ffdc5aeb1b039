package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tailmoor/tailmoor/controller/internal/cli/access"
	"github.com/tailmoor/tailmoor/controller/internal/cli/inquiry"
)

const grantUsage = `Usage: kubectl tailmoor grant USER HOST --for DURATION [flags]

Lets a user or a group use one published host for a while, and resolve its name. It
makes a TailnetGrant, waits until that is in force, and prints the link and its end.
Run it again to set a new end. HOST:PORT opens only that port.

It exits 0 once the grant is in force, 1 if it was made but is not, and 2 if none was made.
`

const revokeUsage = `Usage: kubectl tailmoor revoke USER HOST [flags]

Ends the TailnetGrants that name both, and with them the user's open connections.
With HOST:PORT it ends only those that open that port. It says so if something else
still admits the user.

It exits 0 once they have ended, 1 if there is none or one is still in force, and 2 if
it could not look.
`

const whoCanUsage = `Usage: kubectl tailmoor who-can HOST [flags]

Lists the users and tags that get past both the policy and the agent, each with the
object or rule that admits it, and until when. HOST may have a port or a path, or be a URL.
`

const whyUsage = `Usage: kubectl tailmoor why USER HOST [flags]

Says whether a user or a tag can use a host, and names the first link that is missing:
the user, DNS, the policy, the agent, the list or the backend. HOST may have a port or a
path, or be a URL.

It exits 0 for yes, 1 for no, and 2 if it could not look.
`

const listUsage = `Usage: kubectl tailmoor list [flags]

Lists every published name, with its source, who may use it, and whether it is ready.
`

const defaultAccessTimeout = 30 * time.Second

// An accessCommand is one of those that package access carries out.
type accessCommand struct {
	*cobra.Command
	cluster clusterFlags
	tailnet string
	format  *string
}

func newAccessCommands() []*cobra.Command {
	return []*cobra.Command{
		newGrantCommand(), newRevokeCommand(), newWhoCanCommand(), newWhyCommand(), newListCommand(),
	}
}

// newAccessCommand takes the names of the command's arguments.
func newAccessCommand(use, short, long string, arguments ...string) *accessCommand {
	cmd := &cobra.Command{Use: use, Short: short, Long: long}
	cmd.Flags().SortFlags = false
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) < len(arguments) {
			return fmt.Errorf("it needs %s; %w", strings.Join(arguments, " and "), errUsage)
		}
		return noArguments(cmd, args[len(arguments):])
	}
	return &accessCommand{Command: cmd}
}

// runs adds the flags that all have, after the command's own. run reports whether the outcome is the one hoped for.
func (c *accessCommand) runs(run func(ctx context.Context, args []string) (bool, error)) *cobra.Command {
	c.Flags().StringVar(&c.tailnet, "tailnet", "", "look only at the Tailnet of this `name`")
	c.format = addOutputFlag(c.Command)
	c.cluster = addKubectlFlags(c.Command)
	completeFlag(c.Command, "tailnet", c.cluster.completeNames(tailnets))
	c.RunE = func(cmd *cobra.Command, args []string) error {
		switch succeeded, err := run(cmd.Context(), args); {
		case err != nil:
			return exitError{status: 2, err: err}
		case !succeeded:
			return exitError{status: 1}
		}
		return nil
	}
	return c.Command
}

// open falls back on a namespace, or else on that of the kubeconfig, if the user may not list all.
func (c *accessCommand) open(ctx context.Context, namespace string) (*access.Cluster, error) {
	config, err := c.cluster.restConfig()
	if err != nil {
		return nil, err
	}
	o := access.Options{Tailnet: c.tailnet, HomeNamespace: namespace, JSON: *c.format == "json"}
	if namespace == "" {
		if o.HomeNamespace, _, err = c.cluster.ToRawKubeConfigLoader().Namespace(); err != nil {
			return nil, err
		}
	}
	return access.Open(ctx, config, c.OutOrStdout(), o)
}

// openFor parses the argument HOST before it turns to the cluster.
func (c *accessCommand) openFor(
	ctx context.Context, host string, parse func(string) (inquiry.Target, error),
) (*access.Cluster, inquiry.Target, error) {
	target, err := parse(host)
	if err != nil {
		return nil, target, fmt.Errorf("%w; %w", err, errUsage)
	}
	cluster, err := c.open(ctx, "")
	return cluster, target, err
}

// parseGranted is ParseTarget for what a grant can open, which is a host or one of its ports.
func parseGranted(text string) (inquiry.Target, error) {
	target, err := inquiry.ParseTarget(text)
	switch {
	case err != nil:
		return target, err
	case target.Request != nil && target.Request.Path != "/":
		return target, fmt.Errorf("a grant opens every path of its host, so leave out %q", target.Request)
	case target.Protocol != "" && target.Port == 0:
		return target, fmt.Errorf("the scheme %s needs a port", target.Protocol)
	}
	target.Request = nil
	return target, nil
}

// A wordsFunc returns all that an argument may be, given those before it.
type wordsFunc func(ctx context.Context, cluster *access.Cluster, before []string) []string

func userWords(ctx context.Context, cluster *access.Cluster, _ []string) []string {
	return cluster.Users(ctx)
}

func hostWords(_ context.Context, cluster *access.Cluster, _ []string) []string {
	return cluster.Hosts()
}

// completes takes one function for each argument.
func (c *accessCommand) completes(arguments ...wordsFunc) {
	c.ValidArgsFunction = func(
		cmd *cobra.Command, args []string, prefix string,
	) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) >= len(arguments) {
			return matching(nil, prefix)
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		cluster, err := c.open(ctx, "")
		if err != nil {
			cobra.CompDebugln(err.Error(), false)
			return matching(nil, prefix)
		}
		words := arguments[len(args)](ctx, cluster, args)
		return matching(slices.Compact(slices.Sorted(slices.Values(words))), prefix)
	}
}

func newGrantCommand() *cobra.Command {
	c := newAccessCommand("grant", "Let somebody use a host for a while", grantUsage, "USER", "HOST")
	var r access.Request
	flags := c.Flags()
	flags.Func("for", "how long the grant lasts, a `duration` such as 30m, 2h or 7d", func(text string) (err error) {
		r.For, err = parseLifetime(text)
		return err
	})
	flags.StringVar(&r.Description, "description", "", "`text` that says what the grant is for")
	flags.BoolVar(&r.DryRun, "dry-run", false, "print the TailnetGrant, and do not make it")
	flags.DurationVar(&r.Timeout, "timeout", defaultAccessTimeout,
		"how long to wait until it is in force; 0 for no wait")
	completeFlag(c.Command, "for", completeWords("30m", "2h", "8h", "1d", "7d"))
	c.completes(userWords, hostWords)
	return c.runs(func(ctx context.Context, args []string) (bool, error) {
		r.Source = inquiry.Source(args[0])
		switch {
		case r.For == 0:
			return false, fmt.Errorf("say how long the grant lasts, as in --for 2h; %w", errUsage)
		case strings.HasPrefix(r.Source, "tag:"):
			return false, fmt.Errorf(
				"a grant is for a user or a group; put a tag in the host's allowFrom; %w", errUsage)
		}
		cluster, target, err := c.openFor(ctx, args[1], parseGranted)
		if err != nil {
			return false, err
		}
		r.Target = target
		return cluster.Grant(ctx, r)
	})
}

// parseLifetime is time.ParseDuration, and takes whole days too.
func parseLifetime(text string) (time.Duration, error) {
	lifetime, err := time.ParseDuration(text)
	if number, inDays := strings.CutSuffix(text, "d"); inDays {
		var days uint64
		days, err = strconv.ParseUint(number, 10, 16)
		lifetime = time.Duration(days) * 24 * time.Hour
	}
	if err != nil || lifetime < time.Second {
		return 0, errors.New("it is not a duration of a second or more, such as 30m, 2h or 7d")
	}
	return lifetime, nil
}

func newRevokeCommand() *cobra.Command {
	c := newAccessCommand("revoke", "End somebody's grants for a host", revokeUsage, "USER", "HOST")
	timeout := c.Flags().Duration("timeout", defaultAccessTimeout,
		"how long to wait until they have ended; 0 for no wait")
	c.completes(
		func(_ context.Context, cluster *access.Cluster, _ []string) []string {
			sources, _ := cluster.Granted("")
			return sources
		},
		func(_ context.Context, cluster *access.Cluster, before []string) []string {
			_, hosts := cluster.Granted(inquiry.Source(before[0]))
			return hosts
		})
	return c.runs(func(ctx context.Context, args []string) (bool, error) {
		cluster, target, err := c.openFor(ctx, args[1], parseGranted)
		if err != nil {
			return false, err
		}
		return cluster.Revoke(ctx, inquiry.Source(args[0]), target, *timeout)
	})
}

func newWhoCanCommand() *cobra.Command {
	c := newAccessCommand("who-can", "List who gets in to a host", whoCanUsage, "HOST")
	c.completes(hostWords)
	return c.runs(func(ctx context.Context, args []string) (bool, error) {
		cluster, target, err := c.openFor(ctx, args[0], inquiry.ParseTarget)
		if err != nil {
			return false, err
		}
		return true, cluster.WhoCan(ctx, target)
	})
}

func newWhyCommand() *cobra.Command {
	c := newAccessCommand("why", "Say whether somebody can use a host, and why", whyUsage, "USER", "HOST")
	c.completes(userWords, hostWords)
	return c.runs(func(ctx context.Context, args []string) (bool, error) {
		cluster, target, err := c.openFor(ctx, args[1], inquiry.ParseTarget)
		if err != nil {
			return false, err
		}
		return cluster.Why(ctx, inquiry.Source(args[0]), target)
	})
}

func newListCommand() *cobra.Command {
	c := newAccessCommand("list", "List the published names", listUsage)
	namespace := c.Flags().StringP("namespace", "n", "",
		"show only the names that this `namespace` holds or has routes for")
	cmd := c.runs(func(ctx context.Context, _ []string) (bool, error) {
		cluster, err := c.open(ctx, *namespace)
		if err != nil {
			return false, err
		}
		return true, cluster.List(ctx, *namespace)
	})
	completeFlag(cmd, "namespace", c.cluster.completeNames(namespaces))
	return cmd
}
