package cli

import (
	"fmt"

	"github.com/spf13/cobra"
)

const controllerUsage = `Usage:
  controller [flags]                     run the controller
  controller doctor [-o json]            say what is not ready, and how to mend it
  controller init --server URL ...       connect a Headscale
  controller ca                          print the root of the built-in CA
  controller kubeconfig [-o json]        print a kubeconfig for the API on the tailnet
  controller list [-o json]              list the published names
  controller who-can HOST                list who gets in to a host
  controller why USER HOST               say whether somebody can use a host, and why
  controller grant USER HOST --for 2h    let somebody use a host for a while
  controller revoke USER HOST            end such a grant
  controller render -f PATH... [-o json] show the plan for manifests, with no cluster
  controller inventory [-o json]         list the objects of the legacy API group
  controller completion SHELL            print the completion script for a shell
  controller version

Each command has its own --help. Under the name kubectl-tailmoor this program is
the plugin "kubectl tailmoor", whose default command is doctor.
`

const pluginUsage = `Usage:
  kubectl tailmoor [doctor] [-o json]          say what is not ready, and how to mend it
  kubectl tailmoor init --server URL ...       connect a Headscale
  kubectl tailmoor ca                          print the root of the built-in CA
  kubectl tailmoor kubeconfig [-o json]        print a kubeconfig for the API on the tailnet
  kubectl tailmoor list [-o json]              list the published names
  kubectl tailmoor who-can HOST                list who gets in to a host
  kubectl tailmoor why USER HOST               say whether somebody can use a host, and why
  kubectl tailmoor grant USER HOST --for 2h    let somebody use a host for a while
  kubectl tailmoor revoke USER HOST            end such a grant
  kubectl tailmoor render -f PATH... [-o json] show the plan for manifests, with no cluster
  kubectl tailmoor inventory [-o json]         list the objects of the legacy API group
  kubectl tailmoor version

Each command has its own --help. For shell completion, link this program into
your PATH under the name kubectl_complete-tailmoor.
`

// Controller is the program that runs the controller when it is given no subcommand.
func Controller(version string) *cobra.Command {
	root := newRunCommand(version)
	root.Use = "controller"
	root.Long = controllerUsage
	mount(root, version, controllerUsage)
	return root
}

// Plugin is the program that runs doctor when it is given no subcommand.
func Plugin(version string) *cobra.Command {
	root := newDoctorCommand()
	root.Use = pluginFile
	root.Long = doctorUsage + "\nThe other commands are listed by \"kubectl tailmoor help\".\n"
	root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl tailmoor"}
	mount(root, version, pluginUsage)
	return root
}

// mount gives root the subcommands and the conventions that both programs share.
func mount(root *cobra.Command, version, overview string) {
	root.AddCommand(newDoctorCommand(), newRenderCommand(), newInventoryCommand(), newVersionCommand(version))
	root.AddCommand(newInitCommand(), newCACommand())
	root.AddCommand(newKubeconfigCommand())
	root.AddCommand(newAccessCommands()...)
	root.Args = noUnknownCommand
	root.SilenceErrors = true
	root.SilenceUsage = true
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return fmt.Errorf("%w; %w", err, errUsage) })
	root.CompletionOptions.SetDefaultShellCompDirective(cobra.ShellCompDirectiveNoFileComp)

	// Declared here so that cobra does not add one to the list of each command's flags.
	root.PersistentFlags().BoolP("help", "h", false, "")
	root.PersistentFlags().Lookup("help").Hidden = true
	root.SetHelpFunc(writeHelp)
	root.SetHelpCommand(newHelpCommand(overview))
}

func noArguments(_ *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("unexpected argument %q; %w", args[0], errUsage)
	}
	return nil
}

func noUnknownCommand(cmd *cobra.Command, args []string) error {
	if len(args) > 0 && cmd.Flags().NFlag() == 0 {
		return fmt.Errorf("there is no command %q; %w", args[0], errUsage)
	}
	return noArguments(cmd, args)
}

func writeHelp(cmd *cobra.Command, _ []string) {
	fmt.Fprint(cmd.OutOrStdout(), cmd.Long)
	if flags := cmd.Flags().FlagUsages(); flags != "" {
		fmt.Fprintf(cmd.OutOrStdout(), "\nFlags:\n%s", flags)
	}
}

func newHelpCommand(overview string) *cobra.Command {
	return &cobra.Command{
		Use:   "help",
		Short: "List the commands, or explain one",
		Long:  overview,
		RunE: func(cmd *cobra.Command, args []string) error {
			if topic, _, err := cmd.Root().Find(args); err == nil && topic.HasParent() {
				return topic.Help()
			}
			return cmd.Help()
		},
		ValidArgsFunction: completeHelpTopics,
	}
}

func newVersionCommand(version string) *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Long:  "Usage: controller version\n\nPrints the version of this program.\n",
		Run:   func(cmd *cobra.Command, _ []string) { fmt.Fprintln(cmd.OutOrStdout(), version) },
	}
}
