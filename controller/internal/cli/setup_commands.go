package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/tailmoor/tailmoor/controller/internal/cli/setup"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/textfile"
)

const apiKeyVariable = "HEADSCALE_API_KEY"

const initUsage = `Usage: kubectl tailmoor init [NAME] --server URL --api-key-file FILE [flags]

Checks that a Headscale accepts an API key, and makes the Secret and the Tailnet NAME
(default: corp) for it. Headscale's policy is left alone. Make the key with
"headscale apikeys create"; the controller uses it once, to make a key of its own.

Run it again to supply a new key, or to add a domain or namespaces. It removes nothing.
`

const caUsage = `Usage: kubectl tailmoor ca [flags]

Prints the root of a Tailnet's built-in CA, as PEM, for clients to trust. It can vouch
only for servers in the Tailnet's own domains.
`

type initFlags struct {
	setup.Options
	keyFile, caFile string
	dryRun          bool
	timeout         time.Duration
}

func newInitCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "init", Short: "Connect a Headscale", Long: initUsage}
	var f initFlags
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.Server, "server", "", "the `URL` at which nodes log in to Headscale")
	flags.StringVar(&f.keyFile, "api-key-file", "", "`file` with the API key, or - (default: $"+apiKeyVariable+")")
	flags.StringVar(&f.MagicDNSDomain, "magic-dns-domain", "", "Headscale's dns.base_domain, the `domain` of its nodes")
	flags.StringSliceVar(&f.TrustedNamespaces, "trusted-namespaces", nil,
		"`globs` of the namespaces that may publish while the policy allows everything")
	flags.StringVar(&f.caFile, "ca-file", "", "PEM `file` that verifies Headscale, in place of the system's roots")
	flags.BoolVar(&f.InsecureHTTP, "insecure-http", false, "allow an http:// server")
	flags.StringVarP(&f.Namespace, "namespace", "n", plan.DefaultNamespace, "the controller's `namespace`")
	flags.BoolVar(&f.dryRun, "dry-run", false, "print the objects and make none; this needs no cluster")
	flags.DurationVar(&f.timeout, "timeout", 30*time.Second, "how long to wait for the controller to reach Headscale")
	cluster := addKubeconfigFlags(cmd)
	completeFlag(cmd, "api-key-file", completeFiles)
	completeFlag(cmd, "ca-file", completeFiles)
	completeFlag(cmd, "namespace", cluster.completeNames(namespaces))
	completeFlag(cmd, "trusted-namespaces", cluster.completeNames(namespaces))

	cmd.Args = func(cmd *cobra.Command, args []string) error { return noArguments(cmd, args[min(len(args), 1):]) }
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		f.Name = cmp.Or(cmp.Or(args...), "corp")
		if err := f.readFiles(cmd.InOrStdin()); err != nil {
			return err
		}
		if f.dryRun {
			return setup.Print(cmd.Context(), f.Options, cmd.OutOrStdout(), cmd.ErrOrStderr())
		}
		api, err := cluster.client()
		if err != nil {
			return err
		}
		return setup.Init(cmd.Context(), api, f.Options, f.timeout, cmd.OutOrStdout())
	}
	return cmd
}

// readFiles fills in the key and the CA. No flag takes the key itself, which other users could see.
func (f *initFlags) readFiles(stdin io.Reader) error {
	f.APIKey = os.Getenv(apiKeyVariable)
	switch {
	case f.Server == "":
		return fmt.Errorf("--server is needed; %w", errUsage)
	case f.keyFile == "" && f.APIKey == "":
		return fmt.Errorf("--api-key-file or $%s is needed; %w", apiKeyVariable, errUsage)
	case f.keyFile != "":
		_, key, err := textfile.Read(f.keyFile, stdin)
		if err != nil {
			return fmt.Errorf("--api-key-file: %w", err)
		}
		f.APIKey = string(key)
	}
	if f.caFile == "" {
		return nil
	}
	_, bundle, err := textfile.Read(f.caFile, stdin)
	if err == nil && len(bundle) == 0 {
		err = errors.New("the file is empty")
	}
	if err != nil {
		return fmt.Errorf("--ca-file: %w", err)
	}
	f.ServerCA = bundle
	return nil
}

func newCACommand() *cobra.Command {
	cmd := &cobra.Command{Use: "ca", Short: "Print the root of the built-in CA", Long: caUsage, Args: noArguments}
	tailnet := cmd.Flags().String("tailnet", "", "`name` of the Tailnet, if there are several")
	timeout := cmd.Flags().Duration("timeout", 15*time.Second, "how long to wait for a root that is being made")
	cluster := addKubectlFlags(cmd)
	completeFlag(cmd, "tailnet", cluster.completeNames(tailnets))
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		api, err := cluster.client()
		if err != nil {
			return err
		}
		root, err := setup.Root(cmd.Context(), api, *tailnet, *timeout)
		if err != nil {
			return err
		}
		_, err = io.WriteString(cmd.OutOrStdout(), root)
		return err
	}
	return cmd
}
