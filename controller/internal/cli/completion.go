package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
)

// completionTimeout bounds how long the shell waits for names from a cluster.
const completionTimeout = 3 * time.Second

// The resources whose names are completed.
var (
	namespaces = corev1.SchemeGroupVersion.WithResource("namespaces")
	tailnets   = v1alpha1.GroupVersion.WithResource("tailnets")
)

const completionUsage = `Usage: %[1]s completion bash|zsh|fish|powershell

Prints the script that completes the command %[1]s in that shell. For example:

  source <(%[1]s completion bash)

"kubectl tailmoor" is completed by kubectl's own script instead. For that, link this
program into your PATH under the name kubectl_complete-tailmoor.
`

// addCompletionCommand adds cobra's own command, which needs root to have its output already.
func addCompletionCommand(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		if cmd.Name() != "completion" {
			continue
		}
		cmd.Short = "Print the completion script for a shell"
		cmd.Long = fmt.Sprintf(completionUsage, root.Name())
		// By itself cobra would print help and succeed, and the shell would take that for the script.
		cmd.Args = cobra.ArbitraryArgs
		cmd.RunE = func(*cobra.Command, []string) error {
			return fmt.Errorf("name a shell: bash, zsh, fish or powershell; %w", errUsage)
		}
		for _, shell := range cmd.Commands() {
			shell.Args = noArguments
		}
	}
}

// completionRequest turns the arguments that kubectl gives to kubectl_complete-tailmoor into a request to cobra.
// The last argument is the word to complete.
func completionRequest(args []string) []string {
	if len(args) == 0 {
		args = []string{""}
	}
	return append([]string{cobra.ShellCompRequestCmd}, args...)
}

// completeFlag panics if cmd has no such flag.
func completeFlag(cmd *cobra.Command, name string, complete cobra.CompletionFunc) {
	if err := cmd.RegisterFlagCompletionFunc(name, complete); err != nil {
		panic(err)
	}
}

// matching offers the words that begin with prefix, and no file names.
func matching(words []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	var offered []cobra.Completion
	for _, word := range words {
		if strings.HasPrefix(word, prefix) {
			offered = append(offered, word)
		}
	}
	return offered, cobra.ShellCompDirectiveNoFileComp
}

func completeWords(words ...string) cobra.CompletionFunc {
	return func(_ *cobra.Command, _ []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
		return matching(words, prefix)
	}
}

// completeFiles leaves the completion to the shell.
func completeFiles(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return nil, cobra.ShellCompDirectiveDefault
}

func completeHelpTopics(
	help *cobra.Command, args []string, prefix string,
) ([]cobra.Completion, cobra.ShellCompDirective) {
	var topics []string
	for _, cmd := range help.Root().Commands() {
		if len(args) == 0 && cmd.IsAvailableCommand() {
			topics = append(topics, cobra.CompletionWithDesc(cmd.Name(), cmd.Short))
		}
	}
	return matching(topics, prefix)
}

func (f clusterFlags) completeContexts(
	_ *cobra.Command, _ []string, prefix string,
) ([]cobra.Completion, cobra.ShellCompDirective) {
	kubeconfig, err := f.ToRawKubeConfigLoader().RawConfig()
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return matching(slices.Sorted(maps.Keys(kubeconfig.Contexts)), prefix)
}

// completeNames offers the names of a cluster-scoped resource's objects, or nothing if they can't be listed.
func (f clusterFlags) completeNames(resource schema.GroupVersionResource) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
		names, err := f.listNames(cmd.Context(), resource)
		if err != nil {
			cobra.CompDebugln(err.Error(), false)
		}
		return matching(names, prefix)
	}
}

func (f clusterFlags) listNames(ctx context.Context, resource schema.GroupVersionResource) ([]string, error) {
	config, err := f.restConfig()
	if err != nil {
		return nil, err
	}
	client, err := metadata.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, completionTimeout)
	defer cancel()
	list, err := client.Resource(resource).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	var names []string
	for _, item := range list.Items {
		names = append(names, item.Name)
	}
	return names, nil
}
