package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/go-logr/logr"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/metrics"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/planner"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/agents"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/configmaps"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/consumers"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/enroll"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/generator"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/router"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/statuswriter"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/tailnet"
	"github.com/tailmoor/tailmoor/controller/internal/source/headscalecache"
	"github.com/tailmoor/tailmoor/controller/internal/source/objects"
	"github.com/tailmoor/tailmoor/controller/internal/source/poller"
	"github.com/tailmoor/tailmoor/controller/internal/store"
)

// DefaultPollInterval is how often Headscale is read unless Options say otherwise.
const DefaultPollInterval = 10 * time.Second

// Options configure [Run].
type Options struct {
	// Settings needs a Namespace and an AgentImage.
	plan.Settings
	// LeaderElection must be on if more than one controller runs.
	LeaderElection bool
	// Ingresses, LoadBalancers and Gateways publish the Ingresses, Services and Gateways of our class. Each needs
	// rights of its own.
	Ingresses, LoadBalancers, Gateways bool
	// MetricsAddress and HealthAddress are not listened on if they are empty.
	MetricsAddress, HealthAddress string
	PollInterval                  time.Duration
	Logger                        *slog.Logger
}

// Run runs the controller until ctx ends. With leader election, the process
// must end when it returns.
func Run(ctx context.Context, cluster *rest.Config, options Options) error {
	if options.Namespace == "" || options.AgentImage == "" {
		return errors.New("the controller needs its namespace and the agent's image")
	}
	cluster = rest.CopyConfig(cluster)
	if cluster.QPS == 0 {
		cluster.QPS = -1 // The API server's priority and fairness does the limiting.
	}
	installed, err := awaitKinds(ctx, cluster, options.Gateways, cmp.Or(options.Logger, slog.Default()))
	if err != nil {
		return err
	}
	options.AssignsIDs = installed.openShift
	mgr, err := newManager(cluster, options)
	if err != nil {
		return fmt.Errorf("setting up the controller: %w", err)
	}
	tailnets, err := register(mgr, installed, options)
	err = errors.Join(err, mgr.Add(watchKinds{cluster: cluster, gateways: options.Gateways, kinds: installed}))
	if err != nil {
		return fmt.Errorf("setting up the reconcilers: %w", err)
	}
	defer tailnets.Close()
	return mgr.Start(ctx)
}

func newManager(cluster *rest.Config, options Options) (manager.Manager, error) {
	scheme, err := kube.NewScheme()
	if err != nil {
		return nil, err
	}
	mgr, err := manager.New(cluster, manager.Options{
		Scheme: scheme,
		Logger: logr.FromSlogHandler(cmp.Or(options.Logger, slog.Default()).Handler()),
		Cache:  cacheOptions(options.Namespace),
		// The names are unique in a manager, and Run may be called again.
		Controller:                    config.Controller{SkipNameValidation: new(true)},
		Metrics:                       metricsserver.Options{BindAddress: cmp.Or(options.MetricsAddress, "0")},
		HealthProbeBindAddress:        options.HealthAddress,
		LeaderElection:                options.LeaderElection,
		LeaderElectionID:              kube.LeaderLease,
		LeaderElectionNamespace:       options.Namespace,
		LeaderElectionReleaseOnCancel: true,
	})
	if err != nil {
		return nil, err
	}
	return mgr, errors.Join(mgr.AddHealthzCheck("ping", healthz.Ping), mgr.AddReadyzCheck("ping", healthz.Ping))
}

// register connects the sources, the planner, the store and the reconcilers.
func register(mgr manager.Manager, installed kinds, options Options) (*tailnet.Reconciler, error) {
	core, err := typedcorev1.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	cluster := &kube.Cluster{
		Client:    mgr.GetClient(),
		Live:      mgr.GetAPIReader(),
		Events:    mgr.GetEventRecorder("tailmoor"),
		Namespace: options.Namespace,
	}
	plans := store.New(installed.own)
	snapshots := &headscalecache.Cache{}
	inputs := &objects.Reader{
		Client:    cluster,
		Headscale: snapshots,
		Routings:  plans.Routings,
		Settings:  options.Settings,
		Kinds:     installed.own,
	}
	statuses := poller.New(plans.Wake)
	references := &kube.References{Core: core.RESTClient(), Changed: plans.Trigger(v1alpha1.KindTailnetIngress)}
	files := &kube.References{Core: core.RESTClient(), Changed: &kube.Trigger{}}
	configMaps := &configmaps.Reconciler{Cluster: cluster, Store: plans}
	tailnets := &tailnet.Reconciler{
		Cluster:      cluster,
		Headscale:    snapshots,
		Store:        plans,
		ConfigMaps:   configMaps,
		PollInterval: cmp.Or(options.PollInterval, DefaultPollInterval),
	}
	if options.LeaderElection {
		tailnets.Lease = kube.LeaderLease
	}
	loops := []interface{ Register(manager.Manager) error }{
		&planner.Planner{
			Objects:       inputs,
			Store:         plans,
			Ingresses:     options.Ingresses,
			LoadBalancers: options.LoadBalancers,
			GatewayKinds:  installed.gateway,
			Files:         files,
		},
		configMaps,
		tailnets,
		&agents.Services{
			Cluster:    cluster,
			Headscale:  snapshots,
			Store:      plans,
			Enroller:   enroll.New(cluster, snapshots, plans.Wake),
			Poller:     statuses,
			References: references,
		},
		&consumers.Reconciler{Cluster: cluster},
		&statuswriter.Reconcilers{Cluster: cluster, Store: plans},
		&generator.Reconcilers{
			Cluster:      cluster,
			Store:        plans,
			Ingresses:    options.Ingresses,
			Services:     options.LoadBalancers,
			GatewayKinds: installed.gateway,
		},
	}
	if slices.Contains(installed.own, v1alpha1.KindTailnetGateway) {
		loops = append(loops, &router.Reconciler{
			Cluster:   cluster,
			Headscale: snapshots,
			Store:     plans,
			Poller:    statuses,
			Objects:   inputs,
		})
	}
	objectMetrics := &metrics.Objects{Cluster: cluster, Headscale: snapshots, Kinds: installed.own}
	err = errors.Join(mgr.Add(statuses), mgr.Add(references), mgr.Add(files), mgr.Add(objectMetrics))
	for _, loop := range loops {
		err = errors.Join(err, loop.Register(mgr))
	}
	return tailnets, err
}
