package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tailmoor/tailmoor/controller/internal/cli/doctor"
	"github.com/tailmoor/tailmoor/controller/internal/cli/inventory"
	"github.com/tailmoor/tailmoor/controller/internal/cli/render"
)

const doctorUsage = `Usage: controller doctor [flags], or kubectl tailmoor [flags]

Shows each Tailnet as a tree, and for each object that is not ready the first broken
link and how to mend it. It only reads. Before an upgrade it also lists who will lose
access, for which it reads the controller's API key and asks Headscale, if it may.

It exits 0 if nothing is broken, 1 if something is, and 2 if it could not look.
`

const inventoryUsage = `Usage: controller inventory [flags]

Lists each object of the legacy API group, what it owns, and whether it has a twin. It only reads.
`

func newDoctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Say what is not ready, and how to mend it",
		Long:  doctorUsage,
		Args:  noArguments,
	}
	var o doctor.Options
	flags := cmd.Flags()
	flags.StringVar(&o.Tailnet, "tailnet", "", "show only the Tailnet of this `name`")
	flags.StringVarP(&o.Namespace, "namespace", "n", "", "of namespaced objects, show only those in this `namespace`")
	format := addOutputFlag(cmd)
	cluster := addKubectlFlags(cmd)
	completeFlag(cmd, "tailnet", cluster.completeNames(tailnets))
	completeFlag(cmd, "namespace", cluster.completeNames(namespaces))

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		o.JSON = *format == "json"
		broken, err := runDoctor(cmd, cluster, o)
		if err != nil {
			return exitError{status: 2, err: err}
		}
		if broken {
			return exitError{status: 1}
		}
		return nil
	}
	return cmd
}

func runDoctor(cmd *cobra.Command, cluster clusterFlags, o doctor.Options) (broken bool, err error) {
	config, err := cluster.restConfig()
	if err != nil {
		return false, err
	}
	o.HomeNamespace, _, err = cluster.ToRawKubeConfigLoader().Namespace()
	if err != nil {
		return false, err
	}
	return doctor.Run(cmd.Context(), config, cmd.OutOrStdout(), o)
}

func newInventoryCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "inventory",
		Short: "List the objects of the legacy API group",
		Long:  inventoryUsage,
		Args:  noArguments,
	}
	format := addOutputFlag(cmd)
	cluster := addKubectlFlags(cmd)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		config, err := cluster.restConfig()
		if err != nil {
			return err
		}
		return inventory.Run(cmd.Context(), config, cmd.OutOrStdout(), inventory.Format(*format))
	}
	return cmd
}

func newRenderCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "render",
		Short:             "Show the plan for manifests, with no cluster",
		ValidArgsFunction: completeFiles,
	}
	flags := render.AddFlags(cmd.Flags())
	completeFlag(cmd, "filename", completeFiles)
	completeFlag(cmd, "diff", completeFiles)
	completeFlag(cmd, "output", completeWords("text", "json"))

	misused := func(cmd *cobra.Command, err error) error {
		fmt.Fprintf(cmd.ErrOrStderr(), "render: %v\n\n%s", err, render.Usage)
		return exitError{status: 2}
	}
	cmd.SetFlagErrorFunc(misused)
	cmd.SetHelpFunc(func(cmd *cobra.Command, _ []string) { fmt.Fprint(cmd.OutOrStdout(), render.Usage) })
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		options, err := flags.Options()
		if err != nil {
			return misused(cmd, err)
		}
		if status := render.Run(options, cmd.InOrStdin(), cmd.OutOrStdout(), cmd.ErrOrStderr()); status != 0 {
			return exitError{status: status}
		}
		return nil
	}
	return cmd
}
