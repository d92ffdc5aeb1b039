// Command controller runs Tailmoor's Kubernetes controller, and shows its plan.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/go-logr/logr"
	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/tailmoor/tailmoor/controller"
)

// version is set by the linker.
var version = "dev"

const usage = `Usage:
  controller [flags]                     run the controller
  controller render -f PATH... [-o json] show the plan for manifests, with no cluster
  controller inventory [-o json]         list the objects of the legacy API group
  controller version

Each command has its own --help.
`

// errUsage marks a mistake in the command line.
var errUsage = errors.New("see --help")

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	status := dispatch(ctx, os.Args[1:])
	stop()
	os.Exit(status)
}

func dispatch(ctx context.Context, args []string) int {
	command := ""
	if len(args) > 0 && (!strings.HasPrefix(args[0], "-") || args[0] == "--version") {
		command, args = args[0], args[1:]
	}
	var err error
	switch command {
	case "":
		err = run(ctx, args)
	case "render":
		return controller.Render(args, os.Stdin, os.Stdout, os.Stderr)
	case "inventory":
		err = inventory(ctx, args)
	case "version", "--version":
		fmt.Println(buildVersion())
	case "help":
		fmt.Print(usage)
	default:
		err = fmt.Errorf("there is no command %q; %w", command, errUsage)
	}
	if err == nil || errors.Is(err, pflag.ErrHelp) {
		return 0
	}
	fmt.Fprintln(os.Stderr, "controller:", err)
	if errors.Is(err, errUsage) {
		return 2
	}
	return 1
}

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "dev" && strings.HasPrefix(info.Main.Version, "v") {
		return info.Main.Version
	}
	return version
}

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

func (c *commandLine) cluster() (*rest.Config, error) {
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(c.rules, &c.overrides).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is configured; set --kubeconfig or KUBECONFIG")
	}
	return config, err
}

func inventory(ctx context.Context, args []string) error {
	flags := newCommandLine("Usage: controller inventory [flags]\n\nLists each object of the legacy API group, what it owns, and whether it has a twin. It only reads.\n")
	format := flags.StringP("output", "o", "text", "text or json")
	if err := flags.parse(args); err != nil {
		return err
	}
	if *format != "text" && *format != "json" {
		return fmt.Errorf("--output: %q is neither text nor json; %w", *format, errUsage)
	}
	cluster, err := flags.cluster()
	if err != nil {
		return err
	}
	return controller.Inventory(ctx, cluster, os.Stdout, *format)
}

func run(ctx context.Context, args []string) error {
	var o controller.Options
	flags := newCommandLine(usage)
	flags.StringVar(&o.Namespace, "namespace", cmp.Or(os.Getenv("POD_NAMESPACE"), "tailnet-system"), "the controller's own namespace ($POD_NAMESPACE)")
	flags.StringVar(&o.AgentImage, "agent-image", os.Getenv("TAILMOOR_AGENT_IMAGE"), "default `image` of agents; required ($TAILMOOR_AGENT_IMAGE)")
	flags.StringArrayVar(&o.ImagePullSecrets, "agent-image-pull-secret", nil, "`Secret`, in each agent's namespace, to pull it with; may be repeated")
	flags.StringVar(&o.ClusterDomain, "cluster-domain", "cluster.local", "the cluster's DNS domain")
	flags.BoolVar(&o.LeaderElection, "leader-elect", true, "let only one replica work at a time")
	flags.StringVar(&o.MetricsAddress, "metrics-address", ":8080", "where to serve /metrics; empty for nowhere")
	flags.StringVar(&o.HealthAddress, "health-address", ":8081", "where to serve /healthz and /readyz; empty for nowhere")
	flags.DurationVar(&o.PollInterval, "poll-interval", controller.DefaultPollInterval, "how often each Headscale is read")
	level := flags.String("log-level", "info", "debug, info, warn or error")
	format := flags.String("log-format", "json", "json or text")
	if err := flags.parse(args); err != nil {
		return err
	}
	if o.AgentImage == "" || o.PollInterval <= 0 {
		return fmt.Errorf("--agent-image is required, and --poll-interval must be positive; %w", errUsage)
	}
	var err error
	if o.Logger, err = newLogger(*level, *format); err != nil {
		return err
	}
	ctrllog.SetLogger(logr.FromSlogHandler(o.Logger.Handler()))
	klog.SetSlogLogger(o.Logger)
	cluster, err := flags.cluster()
	if err != nil {
		return err
	}
	o.Logger.Info("starting", "version", buildVersion(), "namespace", o.Namespace)
	return controller.Run(ctx, cluster, o)
}

func newLogger(level, format string) (*slog.Logger, error) {
	var threshold slog.Level
	// Below debug, client-go would log the bodies of Secrets.
	if err := threshold.UnmarshalText([]byte(level)); err != nil || threshold < slog.LevelDebug {
		return nil, fmt.Errorf("--log-level: %q is not debug, info, warn or error; %w", level, errUsage)
	}
	options := &slog.HandlerOptions{Level: threshold}
	switch format {
	case "json":
		return slog.New(slog.NewJSONHandler(os.Stderr, options)), nil
	case "text":
		return slog.New(slog.NewTextHandler(os.Stderr, options)), nil
	}
	return nil, fmt.Errorf("--log-format: %q is neither json nor text; %w", format, errUsage)
}
