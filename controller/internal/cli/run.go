package cli

import (
	"cmp"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/tailmoor/tailmoor/controller"
	"github.com/tailmoor/tailmoor/controller/internal/cli/render"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

// newRunCommand returns the command that runs the controller.
func newRunCommand(version string) *cobra.Command {
	cmd := &cobra.Command{}
	var flags runFlags
	flags.addTo(cmd.Flags())
	cluster := addKubeconfigFlags(cmd)
	completeFlag(cmd, "log-level", completeWords("debug", "info", "warn", "error"))
	completeFlag(cmd, "log-format", completeWords("json", "text"))

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		o, err := flags.options(cmd.ErrOrStderr())
		if err != nil {
			return err
		}
		ctrllog.SetLogger(logr.FromSlogHandler(o.Logger.Handler()))
		klog.SetSlogLogger(o.Logger)
		config, err := cluster.restConfig()
		if err != nil {
			return err
		}
		bypassProxyInCluster(config)
		o.Logger.Info("starting", "version", version, "namespace", o.Namespace)
		return controller.Run(cmd.Context(), config, o)
	}
	return cmd
}

// bypassProxyInCluster leaves HTTPS_PROXY to the calls to Headscale. No proxy reaches the Service of the API server.
func bypassProxyInCluster(config *rest.Config) {
	service := net.JoinHostPort(os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT"))
	if config.Host == "https://"+service {
		config.Proxy = http.ProxyURL(nil)
	}
}

// runFlags hold the controller's flags as they were given.
type runFlags struct {
	controller.Options
	scraperLabels string
	logLevel      string
	logFormat     string
}

func (f *runFlags) addTo(flags *pflag.FlagSet) {
	flags.StringVar(&f.Namespace, "namespace", cmp.Or(os.Getenv("POD_NAMESPACE"), plan.DefaultNamespace),
		"the controller's own namespace ($POD_NAMESPACE)")
	flags.StringVar(&f.AgentImage, "agent-image", os.Getenv("TAILMOOR_AGENT_IMAGE"),
		"default `image` of agents; required ($TAILMOOR_AGENT_IMAGE)")
	flags.BoolVar(&f.HoldAgentImage, "hold-agent-image", false,
		"that image may be older than the controller, so agents that have it keep their envelopes")
	flags.Func("agent-resources", "default requests and limits of agents, as `JSON` or YAML",
		func(text string) (err error) {
			f.AgentResources, err = render.ParseResources(text)
			return err
		})
	flags.StringArrayVar(&f.ImagePullSecrets, "agent-image-pull-secret", nil,
		"`Secret`, in each agent's namespace, to pull it with; may be repeated")
	flags.StringVar(&f.ClusterDomain, "cluster-domain", "cluster.local", "the cluster's DNS domain")
	flags.BoolVar(&f.Ingresses, "ingresses", false,
		"publish Ingresses whose IngressClass has the controller tsunaro.io/ingress")
	flags.BoolVar(&f.LoadBalancers, "load-balancers", false,
		"publish Services with the loadBalancerClass tsunaro.io/ingress")
	flags.BoolVar(&f.Gateways, "gateways", false,
		"publish Gateways whose GatewayClass has the controller tsunaro.io/gateway, if their CRDs are installed")
	flags.BoolVar(&f.LeaderElection, "leader-elect", true, "let only one replica work at a time")
	flags.StringVar(&f.MetricsAddress, "metrics-address", ":8080", "where to serve /metrics; empty for nowhere")
	flags.StringVar(&f.HealthAddress, "health-address", ":8081",
		"where to serve /healthz and /readyz; empty for nowhere")
	flags.DurationVar(&f.PollInterval, "poll-interval", controller.DefaultPollInterval,
		"how often each Headscale is read")
	flags.StringVar(&f.ScraperNamespace, "scraper-namespace", "",
		"`namespace` of a Prometheus that the agents' NetworkPolicies admit")
	flags.StringVar(&f.scraperLabels, "scraper-labels", "", "which Pods there, as `key=value,...`; empty for all")
	flags.StringVar(&f.logLevel, "log-level", "info", "debug, info, warn or error")
	flags.StringVar(&f.logFormat, "log-format", "json", "json or text")
}

// options validates the flags. The controller will write its log to log.
func (f *runFlags) options(log io.Writer) (controller.Options, error) {
	o := f.Options
	if o.AgentImage == "" {
		return o, fmt.Errorf("--agent-image is required to run the controller; for the other commands, %w", errUsage)
	}
	if o.PollInterval <= 0 {
		return o, fmt.Errorf("--poll-interval must be positive; %w", errUsage)
	}
	var err error
	o.ScraperLabels, err = labels.ConvertSelectorToLabelsMap(f.scraperLabels)
	if err != nil {
		return o, fmt.Errorf("--scraper-labels: %w; %w", err, errUsage)
	}
	hasScraper := o.ScraperNamespace != "" || f.scraperLabels != ""
	if hasScraper && len(validation.IsDNS1123Label(o.ScraperNamespace)) > 0 {
		return o, fmt.Errorf("--scraper-namespace: %q is not the name of a namespace; %w", o.ScraperNamespace, errUsage)
	}
	o.Logger, err = newLogger(log, f.logLevel, f.logFormat)
	return o, err
}

func newLogger(w io.Writer, level, format string) (*slog.Logger, error) {
	var threshold slog.Level
	// Below debug, client-go would log the bodies of Secrets.
	if err := threshold.UnmarshalText([]byte(level)); err != nil || threshold < slog.LevelDebug {
		return nil, fmt.Errorf("--log-level: %q is not debug, info, warn or error; %w", level, errUsage)
	}
	options := &slog.HandlerOptions{Level: threshold}
	switch format {
	case "json":
		return slog.New(slog.NewJSONHandler(w, options)), nil
	case "text":
		return slog.New(slog.NewTextHandler(w, options)), nil
	}
	return nil, fmt.Errorf("--log-format: %q is neither json nor text; %w", format, errUsage)
}
