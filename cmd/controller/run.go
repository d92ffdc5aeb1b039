package main

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/tailmoor/tailmoor/controller"
)

func run(ctx context.Context, args []string) error {
	var o controller.Options
	flags := newCommandLine(usage)
	flags.StringVar(&o.Namespace, "namespace", cmp.Or(os.Getenv("POD_NAMESPACE"), "tailnet-system"), "the controller's own namespace ($POD_NAMESPACE)")
	flags.StringVar(&o.AgentImage, "agent-image", os.Getenv("TAILMOOR_AGENT_IMAGE"), "default `image` of agents; required ($TAILMOOR_AGENT_IMAGE)")
	flags.Func("agent-resources", "default requests and limits of agents with that image, as `JSON` or YAML", func(text string) (err error) {
		o.AgentResources, err = controller.ParseResources(text)
		return err
	})
	flags.StringArrayVar(&o.ImagePullSecrets, "agent-image-pull-secret", nil, "`Secret`, in each agent's namespace, to pull it with; may be repeated")
	flags.StringVar(&o.ClusterDomain, "cluster-domain", "cluster.local", "the cluster's DNS domain")
	flags.BoolVar(&o.Ingresses, "ingresses", false, "publish Ingresses whose IngressClass has the controller tsunaro.io/ingress")
	flags.BoolVar(&o.LoadBalancers, "load-balancers", false, "publish Services with the loadBalancerClass tsunaro.io/ingress")
	flags.BoolVar(&o.LeaderElection, "leader-elect", true, "let only one replica work at a time")
	flags.StringVar(&o.MetricsAddress, "metrics-address", ":8080", "where to serve /metrics; empty for nowhere")
	flags.StringVar(&o.HealthAddress, "health-address", ":8081", "where to serve /healthz and /readyz; empty for nowhere")
	flags.DurationVar(&o.PollInterval, "poll-interval", controller.DefaultPollInterval, "how often each Headscale is read")
	flags.StringVar(&o.ScraperNamespace, "scraper-namespace", "", "`namespace` of a Prometheus that the agents' NetworkPolicies admit")
	scraper := flags.String("scraper-labels", "", "which Pods there, as `key=value,...`; empty for all")
	level := flags.String("log-level", "info", "debug, info, warn or error")
	format := flags.String("log-format", "json", "json or text")
	if err := flags.parse(args); err != nil {
		return err
	}
	if o.AgentImage == "" {
		return fmt.Errorf("--agent-image is required to run the controller; for the other commands, %w", errUsage)
	}
	if o.PollInterval <= 0 {
		return fmt.Errorf("--poll-interval must be positive; %w", errUsage)
	}
	var err error
	if o.ScraperLabels, err = labels.ConvertSelectorToLabelsMap(*scraper); err != nil {
		return fmt.Errorf("--scraper-labels: %w; %w", err, errUsage)
	}
	if o.ScraperNamespace+*scraper != "" && len(validation.IsDNS1123Label(o.ScraperNamespace)) > 0 {
		return fmt.Errorf("--scraper-namespace: %q is not the name of a namespace; %w", o.ScraperNamespace, errUsage)
	}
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
