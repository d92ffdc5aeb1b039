package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// commandLine has the flags that say which cluster to use.
type commandLine struct {
	*pflag.FlagSet
	rules     *clientcmd.ClientConfigLoadingRules
	overrides clientcmd.ConfigOverrides
}

func newCommandLine(help string) *commandLine {
	c := &commandLine{FlagSet: pflag.NewFlagSet("controller", pflag.ContinueOnError), rules: clientcmd.NewDefaultClientConfigLoadingRules()}
	c.SetOutput(io.Discard)
	c.Usage = func() { fmt.Printf("%s\nFlags:\n%s", help, c.FlagUsages()) }
	c.StringVar(&c.rules.ExplicitPath, "kubeconfig", "", "kubeconfig `file` (default: $KUBECONFIG, ~/.kube/config, or the Pod's own account)")
	c.StringVar(&c.overrides.CurrentContext, "context", "", "kubeconfig context to use")
	return c
}

func (c *commandLine) parse(args []string) error {
	if err := c.Parse(args); err != nil {
		return fmt.Errorf("%w; %w", err, errUsage)
	}
	if c.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q; %w", c.Arg(0), errUsage)
	}
	return nil
}

func (c *commandLine) kubeconfig() clientcmd.ClientConfig {
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(c.rules, &c.overrides)
}

func (c *commandLine) cluster() (*rest.Config, error) {
	config, err := c.kubeconfig().ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is configured; set --kubeconfig or KUBECONFIG")
	}
	return config, err
}

// output adds the flag -o, and returns where its value goes.
func (c *commandLine) output() *string {
	format := "text"
	c.FuncP("output", "o", "`format`: text (default) or json", func(value string) error {
		if format = value; value != "text" && value != "json" {
			return errors.New("it is neither text nor json")
		}
		return nil
	})
	return &format
}
