package render

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/pflag"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/textfile"
)

const defaultAgentImage = "localhost/tailmoor:dev"

// Usage is the help text. It describes every flag of [AddFlags].
const Usage = `Usage: controller render -f PATH... [-o json] [-n NAMESPACE] [-R] [--diff FILE]

Shows what the controller would make of these manifests. It needs no cluster and no Headscale.

  -f, --filename PATH...     files, folders, or - for standard input; may be repeated
  -R, --recursive            also read the folders inside a folder
  -n, --namespace NAMESPACE  the controller's namespace (default ` + plan.DefaultNamespace + `);
                             as with kubectl, also that of objects which name none
  -o, --output FORMAT        text (default) or json
      --diff FILE            show only what changes from this policy to the rendered one. FILE is HuJSON,
                             a ConfigMap that holds it, or the output of an earlier -o json
      --tailnet NAME         whose policy --diff compares, if there are several
      --exit-code            with --diff, exit with 3 if there is a change
      --agent-image IMAGE    for Tailnets that name none (default ` + defaultAgentImage + `)
      --agent-resources YAML the default requests and limits of agents
      --cluster-domain NAME  what the names of Services end in (default cluster.local)

Exit status: 0; 1 if an object or a policy is rejected; 2 if the input cannot be read;
3 with --exit-code, if all is accepted and the policy changes.
`

// Options say what [Run] reads and what it prints. They come from [Flags.Options].
type Options struct {
	paths     []string
	recursive bool
	namespace string // empty unless given
	json      bool
	settings  plan.Settings
	// diff is the file to compare the policy of tailnet with.
	diff, tailnet string
	exitCode      bool
}

// Flags hold the command's flags as they were given.
type Flags struct {
	set    *pflag.FlagSet
	given  Options
	format string
	// taken counts the positional arguments that are among the paths already.
	taken int
}

// AddFlags adds the command's flags to set. Shell completion shows their descriptions.
func AddFlags(set *pflag.FlagSet) *Flags {
	f := &Flags{set: set}
	o := &f.given
	set.FuncP("filename", "f", "files, folders, or - for standard input", func(path string) error {
		f.takeArguments()
		o.paths = append(o.paths, path)
		return nil
	})
	set.BoolVarP(&o.recursive, "recursive", "R", false, "also read the folders inside a folder")
	set.StringVarP(&o.namespace, "namespace", "n", "", "the controller's namespace")
	set.StringVarP(&f.format, "output", "o", "text", "text or json")
	set.StringVar(&o.diff, "diff", "", "show only what changes from this policy to the rendered one")
	set.StringVar(&o.tailnet, "tailnet", "", "whose policy --diff compares")
	set.BoolVar(&o.exitCode, "exit-code", false, "with --diff, exit with 3 if there is a change")
	set.StringVar(&o.settings.AgentImage, "agent-image", defaultAgentImage, "the image for Tailnets that name none")
	set.Func("agent-resources", "the default requests and limits of agents", func(text string) (err error) {
		o.settings.AgentResources, err = ParseResources(text)
		return err
	})
	set.StringVar(&o.settings.ClusterDomain, "cluster-domain", "", "what the names of Services end in")
	return f
}

// takeArguments adds the positional arguments so far to the paths. The order of paths is that of the objects' ages,
// so it must be the order on the command line.
func (f *Flags) takeArguments() {
	// Completion parses a command line twice, so there can be fewer arguments than were taken.
	if f.set.NArg() > f.taken {
		f.given.paths = append(f.given.paths, f.set.Args()[f.taken:]...)
		f.taken = f.set.NArg()
	}
}

// Options validates the flags, once they have been parsed.
func (f *Flags) Options() (Options, error) {
	f.takeArguments()
	o := f.given
	o.settings.Namespace = cmp.Or(o.namespace, plan.DefaultNamespace)
	o.json = f.format == "json"
	switch {
	case !o.json && f.format != "text":
		return o, fmt.Errorf("-o must be text or json, not %q", f.format)
	case len(o.paths) == 0:
		return o, errors.New("name the manifests with -f")
	case o.diff == "" && (f.set.Changed("diff") || o.tailnet != "" || o.exitCode):
		return o, errors.New("name the policy to compare with: --diff FILE")
	case o.diff == textfile.Stdin && slices.Contains(o.paths, textfile.Stdin):
		return o, errors.New("standard input can be the manifests or the policy, but not both")
	}
	return o, nil
}
