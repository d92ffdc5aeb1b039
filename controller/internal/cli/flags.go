package cli

import (
	"errors"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/internal/kube"
)

func init() {
	// With no kubeconfig, genericclioptions would turn to http://localhost:8080, as kubectl does. We say that no
	// cluster is configured instead, and this variable is the only way to ask for that.
	clientcmd.ClusterDefaults.Server = ""
}

// clusterFlags say which cluster to use, and as whom.
type clusterFlags struct {
	*genericclioptions.ConfigFlags
}

// addKubeconfigFlags adds only --kubeconfig and --context.
func addKubeconfigFlags(cmd *cobra.Command) clusterFlags {
	return addClusterFlags(cmd, &genericclioptions.ConfigFlags{KubeConfig: new(""), Context: new("")})
}

// addKubectlFlags adds kubectl's flags for reaching a cluster. Help lists them after the command's own.
func addKubectlFlags(cmd *cobra.Command) clusterFlags {
	config := genericclioptions.NewConfigFlags(false)
	config.Namespace = nil // It is the command's to define, if it has a use for one.
	config.CacheDir = nil  // Nothing is cached.
	cmd.Flags().SortFlags = false
	flags := addClusterFlags(cmd, config)
	for _, name := range []string{"certificate-authority", "client-certificate", "client-key"} {
		completeFlag(cmd, name, completeFiles)
	}
	return flags
}

func addClusterFlags(cmd *cobra.Command, config *genericclioptions.ConfigFlags) clusterFlags {
	config.AddFlags(cmd.Flags())
	cmd.Flag("kubeconfig").Usage = "kubeconfig `file` (default: $KUBECONFIG, ~/.kube/config, or the Pod's own account)"
	cmd.Flag("context").Usage = "kubeconfig context to use"
	flags := clusterFlags{config}
	completeFlag(cmd, "kubeconfig", completeFiles)
	completeFlag(cmd, "context", flags.completeContexts)
	return flags
}

func (f clusterFlags) restConfig() (*rest.Config, error) {
	config, err := f.ToRESTConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is configured; set --kubeconfig or KUBECONFIG")
	}
	return config, err
}

func (f clusterFlags) client() (client.Client, error) {
	config, err := f.restConfig()
	if err != nil {
		return nil, err
	}
	return kube.NewClient(config)
}

// addOutputFlag adds -o, and returns where its value goes.
func addOutputFlag(cmd *cobra.Command) *string {
	format := "text"
	cmd.Flags().FuncP("output", "o", "`format`: text (default) or json", func(value string) error {
		if value != "text" && value != "json" {
			return errors.New("it is neither text nor json")
		}
		format = value
		return nil
	})
	completeFlag(cmd, "output", completeWords("text", "json"))
	return &format
}
