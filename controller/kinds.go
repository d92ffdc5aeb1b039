package controller

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
)

const (
	// startTimeout ends before the chart's startup probe does.
	startTimeout = 100 * time.Second
	startRetry   = time.Second
)

// awaitKinds is installedKinds, but waits for an API server that is down or
// starting. A leader that lost its lease to such an outage is restarted into
// it, and each further exit would double the kubelet's backoff.
func awaitKinds(ctx context.Context, cluster *rest.Config, logger *slog.Logger) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for warned := false; ; warned = true {
		kinds, err := installedKinds(cluster)
		_, unreachable := errors.AsType[*net.OpError](err)
		if !unreachable && !utilnet.IsTimeout(err) && !apierrors.IsServiceUnavailable(err) &&
			!apierrors.IsTooManyRequests(err) {
			return kinds, err
		}
		if !warned {
			logger.Warn("waiting for the API server", "for", startTimeout.String(), "error", err)
		}
		select {
		case <-ctx.Done():
			return nil, err
		case <-time.After(startRetry):
		}
	}
}

// installedKinds returns the kinds that refer to a Tailnet and have their CRD.
// Sites, routers and grants are optional.
func installedKinds(cluster *rest.Config) ([]string, error) {
	client, err := discovery.NewDiscoveryClientForConfig(cluster)
	if err != nil {
		return nil, err
	}
	resources, err := client.ServerResourcesForGroupVersion(v1alpha1.GroupVersion.String())
	if apierrors.IsNotFound(err) {
		resources = &metav1.APIResourceList{}
	} else if err != nil {
		return nil, fmt.Errorf("asking the API server which kinds it has: %w", err)
	}
	missing := func(kind string) bool {
		return !slices.ContainsFunc(resources.APIResources, func(r metav1.APIResource) bool { return r.Kind == kind })
	}
	for _, kind := range []string{v1alpha1.KindTailnet, v1alpha1.KindTailnetIngress, v1alpha1.KindTailnetEgress} {
		if missing(kind) {
			return nil, fmt.Errorf("the CRD of %s in %s is not installed; install the chart's CRDs",
				kind, v1alpha1.GroupVersion)
		}
	}
	return slices.DeleteFunc([]string{
		v1alpha1.KindTailnetIngress,
		v1alpha1.KindTailnetEgress,
		v1alpha1.KindTailnetSite,
		v1alpha1.KindTailnetGateway,
		v1alpha1.KindTailnetGrant,
	}, missing), nil
}

// watchKinds ends the controller when an optional CRD comes or goes, so that
// it is started again with the kinds that there are.
type watchKinds struct {
	cluster *rest.Config
	kinds   []string
}

// NeedLeaderElection is false: a standby that took over without a kind would
// write a policy without its objects.
func (watchKinds) NeedLeaderElection() bool { return false }

// Start implements manager.Runnable.
func (w watchKinds) Start(ctx context.Context) error {
	for tick := time.Tick(30 * time.Second); ; {
		if now, err := installedKinds(w.cluster); err == nil && !slices.Equal(now, w.kinds) {
			return fmt.Errorf("the installed kinds have changed from %v to %v; stopping, to start again with those",
				w.kinds, now)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-tick:
		}
	}
}
