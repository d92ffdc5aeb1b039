package cli

import (
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"github.com/tailmoor/tailmoor/controller/internal/cli/kubeconfig"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

const kubeconfigUsage = `Usage: kubectl tailmoor kubeconfig [flags]

Prints a kubeconfig that reaches this cluster's API through the tailnet. It holds no secret,
so one file serves everyone: each caller is known by their device.
`

func newKubeconfigCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "kubeconfig",
		Short: "Print a kubeconfig for the API on the tailnet",
		Long:  kubeconfigUsage,
		Args:  noArguments,
	}
	var o kubeconfig.Options
	flags := cmd.Flags()
	flags.StringVar(&o.Name, "name", "", "`name` of the context, its cluster and its user (default: the host)")
	flags.StringVar(&o.Host, "host", "", "which `host` of the ingress to use (default: its main one)")
	flags.StringVarP(&o.Namespace, "namespace", "n", plan.DefaultNamespace, "the controller's `namespace`")
	format := addOutputFlag(cmd)
	cluster := addKubectlFlags(cmd)
	completeFlag(cmd, "namespace", cluster.completeNames(namespaces))

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		api, err := cluster.client()
		if err != nil {
			return err
		}
		config, warnings, err := kubeconfig.Make(cmd.Context(), api, o)
		if err != nil {
			return err
		}
		for _, warning := range warnings {
			fmt.Fprintln(cmd.ErrOrStderr(), "Warning:", warning)
		}
		if *format == "json" {
			encoder := json.NewEncoder(cmd.OutOrStdout())
			encoder.SetIndent("", "  ")
			return encoder.Encode(config)
		}
		text, err := yaml.Marshal(config)
		if err == nil {
			_, err = cmd.OutOrStdout().Write(text)
		}
		return err
	}
	return cmd
}
