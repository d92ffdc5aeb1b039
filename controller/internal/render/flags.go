package render

import (
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/pflag"

	"github.com/tailmoor/tailmoor/controller/plan"
)

const (
	defaultNamespace  = "tailnet-system"
	defaultAgentImage = "localhost/tailmoor:dev"
)

const usage = `Usage: controller render -f PATH... [-o json] [-n NAMESPACE] [-R]

Shows what the controller would make of these manifests. It needs no cluster and no Headscale.

  -f, --filename PATH...     files, folders, or - for standard input; may be repeated
  -R, --recursive            also read the folders inside a folder
  -n, --namespace NAMESPACE  the controller's namespace (default ` + defaultNamespace + `);
                             as with kubectl, also that of objects which name none
  -o, --output FORMAT        text (default) or json
      --agent-image IMAGE    for Tailnets that name none (default ` + defaultAgentImage + `)
      --cluster-domain NAME  what the names of Services end in (default cluster.local)

Exit status: 0; 1 if an object or a policy is rejected; 2 if the input cannot be read.
`

type options struct {
	paths     []string
	recursive bool
	namespace string // empty unless given
	json      bool
	settings  plan.Settings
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
	flags.StringVar(&o.settings.ClusterDomain, "cluster-domain", "", "")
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
	}
	return o, nil
}
