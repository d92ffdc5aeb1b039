package render

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/pflag"

	"github.com/tailmoor/tailmoor/controller/internal/textfile"
	"github.com/tailmoor/tailmoor/controller/plan"
)

const (
	defaultNamespace  = "tailnet-system"
	defaultAgentImage = "localhost/tailmoor:dev"
)

const usage = `Usage: controller render -f PATH... [-o json] [-n NAMESPACE] [-R] [--diff FILE]

Shows what the controller would make of these manifests. It needs no cluster and no Headscale.

  -f, --filename PATH...     files, folders, or - for standard input; may be repeated
  -R, --recursive            also read the folders inside a folder
  -n, --namespace NAMESPACE  the controller's namespace (default ` + defaultNamespace + `);
                             as with kubectl, also that of objects which name none
  -o, --output FORMAT        text (default) or json
      --diff FILE            show only what changes from this policy to the rendered one. FILE is HuJSON,
                             a ConfigMap that holds it, or the output of an earlier -o json
      --tailnet NAME         whose policy --diff compares, if there are several
      --exit-code            with --diff, exit with 3 if there is a change
      --agent-image IMAGE    for Tailnets that name none (default ` + defaultAgentImage + `)
      --agent-resources YAML the default requests and limits that go with that image
      --cluster-domain NAME  what the names of Services end in (default cluster.local)

Exit status: 0; 1 if an object or a policy is rejected; 2 if the input cannot be read;
3 with --exit-code, if all is accepted and the policy changes.
`

type options struct {
	paths     []string
	recursive bool
	namespace string // empty unless given
	json      bool
	settings  plan.Settings
	// diff is the file to compare the policy of tailnet with.
	diff, tailnet string
	exitCode      bool
}

// parseFlags returns pflag.ErrHelp if help was asked for.
func parseFlags(args []string) (options, error) {
	var o options
	flags := pflag.NewFlagSet("render", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	// The order of paths is that of the objects' ages, so those that follow a -f are taken in as they come.
	taken := 0
	takeArguments := func() {
		o.paths = append(o.paths, flags.Args()[taken:]...)
		taken = flags.NArg()
	}
	flags.FuncP("filename", "f", "", func(path string) error {
		takeArguments()
		o.paths = append(o.paths, path)
		return nil
	})
	flags.BoolVarP(&o.recursive, "recursive", "R", false, "")
	flags.StringVarP(&o.namespace, "namespace", "n", "", "")
	flags.StringVar(&o.settings.AgentImage, "agent-image", defaultAgentImage, "")
	flags.Func("agent-resources", "", func(text string) (err error) {
		o.settings.AgentResources, err = ParseResources(text)
		return err
	})
	flags.StringVar(&o.settings.ClusterDomain, "cluster-domain", "", "")
	flags.StringVar(&o.diff, "diff", "", "")
	flags.StringVar(&o.tailnet, "tailnet", "", "")
	flags.BoolVar(&o.exitCode, "exit-code", false, "")
	format := flags.StringP("output", "o", "text", "")
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	takeArguments()
	o.settings.Namespace = cmp.Or(o.namespace, defaultNamespace)
	o.json = *format == "json"
	switch {
	case !o.json && *format != "text":
		return o, fmt.Errorf("-o must be text or json, not %q", *format)
	case len(o.paths) == 0:
		return o, errors.New("name the manifests with -f")
	case o.diff == "" && (flags.Changed("diff") || o.tailnet != "" || o.exitCode):
		return o, errors.New("name the policy to compare with: --diff FILE")
	case o.diff == textfile.Stdin && slices.Contains(o.paths, textfile.Stdin):
		return o, errors.New("standard input can be the manifests or the policy, but not both")
	}
	return o, nil
}
