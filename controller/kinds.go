package controller

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"reflect"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	gwv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/translator/gatewayapi"
)

const (
	// startTimeout ends before the chart's startup probe does.
	startTimeout  = 100 * time.Second
	startRetry    = time.Second
	kindsInterval = 10 * time.Second
)

// kinds are the installed ones that the controller uses.
type kinds struct {
	// own refer to a Tailnet. gateway are those of Gateway API, and there are none unless it is switched on.
	own, gateway []string
	// openShift means that the cluster has OpenShift's security context constraints.
	openShift bool
}

// awaitKinds is installedKinds, but waits for an API server that is down or
// starting. A leader that lost its lease to such an outage is restarted into
// it, and each further exit would double the kubelet's backoff.
func awaitKinds(ctx context.Context, cluster *rest.Config, gateways bool, logger *slog.Logger) (kinds, error) {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for warned := false; ; warned = true {
		installed, err := installedKinds(cluster, gateways)
		_, unreachable := errors.AsType[*net.OpError](err)
		if !unreachable && !utilnet.IsTimeout(err) && !apierrors.IsServiceUnavailable(err) &&
			!apierrors.IsTooManyRequests(err) {
			return installed, err
		}
		if !warned {
			logger.Warn("waiting for the API server", "for", startTimeout.String(), "error", err)
		}
		select {
		case <-ctx.Done():
			return kinds{}, err
		case <-time.After(startRetry):
		}
	}
}

// installedKinds requires the CRDs of Tailnets, ingresses and egresses. All others are optional.
func installedKinds(cluster *rest.Config, gateways bool) (kinds, error) {
	own, err := served(cluster, v1alpha1.GroupVersion.String(), v1alpha1.KindTailnet, v1alpha1.KindTailnetIngress,
		v1alpha1.KindTailnetEgress, v1alpha1.KindTailnetSite, v1alpha1.KindTailnetGateway, v1alpha1.KindTailnetGrant)
	if err != nil {
		return kinds{}, err
	}
	for _, kind := range []string{v1alpha1.KindTailnet, v1alpha1.KindTailnetIngress, v1alpha1.KindTailnetEgress} {
		if !slices.Contains(own, kind) {
			return kinds{}, fmt.Errorf("the CRD of %s in %s is not installed; install the chart's CRDs",
				kind, v1alpha1.GroupVersion)
		}
	}
	installed := kinds{own: own[1:]}
	installed.openShift, err = hasGroup(cluster, "security.openshift.io")
	if err != nil || !gateways {
		return installed, err
	}
	standard, err := served(cluster, gwv1.GroupVersion.String(), slices.Sorted(maps.Keys(gatewayapi.Kinds))...)
	if slices.Contains(standard, gatewayapi.KindClass) && slices.Contains(standard, gatewayapi.KindGateway) {
		installed.gateway = standard
	}
	return installed, err
}

// hasGroup goes by the list of groups, which also has those whose own API server is down.
func hasGroup(cluster *rest.Config, name string) (bool, error) {
	client, err := discovery.NewDiscoveryClientForConfig(cluster)
	if err != nil {
		return false, err
	}
	list, err := client.ServerGroups()
	if err != nil {
		return false, fmt.Errorf("asking the API server which groups it has: %w", err)
	}
	return slices.ContainsFunc(list.Groups, func(group metav1.APIGroup) bool { return group.Name == name }), nil
}

// served returns those of the wanted kinds that the API server has, in their order.
func served(cluster *rest.Config, groupVersion string, wanted ...string) ([]string, error) {
	client, err := discovery.NewDiscoveryClientForConfig(cluster)
	if err != nil {
		return nil, err
	}
	resources, err := client.ServerResourcesForGroupVersion(groupVersion)
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("asking the API server which kinds it has: %w", err)
	}
	return slices.DeleteFunc(wanted, func(kind string) bool {
		return !slices.ContainsFunc(resources.APIResources, func(r metav1.APIResource) bool { return r.Kind == kind })
	}), nil
}

// watchKinds ends the controller when an optional CRD comes or goes, so that
// it is started again with the kinds that there are.
type watchKinds struct {
	cluster  *rest.Config
	gateways bool
	kinds    kinds
}

// NeedLeaderElection is false: a standby that took over without a kind would
// write a policy without its objects.
func (watchKinds) NeedLeaderElection() bool { return false }

// Start implements manager.Runnable.
func (w watchKinds) Start(ctx context.Context) error {
	for tick := time.Tick(kindsInterval); ; {
		if now, err := installedKinds(w.cluster, w.gateways); err == nil && !reflect.DeepEqual(now, w.kinds) {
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
