package doctor

import (
	"context"
	"errors"
	"fmt"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/translator"
)

// A snapshot is what was read of a cluster.
type snapshot struct {
	tailnets  v1alpha1.TailnetList
	routers   v1alpha1.TailnetGatewayList
	sites     v1alpha1.TailnetSiteList
	ingresses v1alpha1.TailnetIngressList
	egresses  v1alpha1.TailnetEgressList
	grants    v1alpha1.TailnetGrantList
	leases    coordinationv1.LeaseList
	// leasesListed is false if the user may not list Leases.
	leasesListed bool
	// translations are those of plain Ingresses and Services.
	translations []translator.Translation
	// services has the backends of ingresses that can't reach one.
	services map[client.ObjectKey]service
	upgrade  upgrade
	// hidden has the kinds that the user may not list, and namespace the only one that was read.
	hidden    []string
	namespace string
}

// A service has no object if there is none of that name.
type service struct {
	object    *corev1.Service
	endpoints []discoveryv1.EndpointSlice
}

type listing struct {
	name string
	list client.ObjectList
}

func read(ctx context.Context, cluster client.Reader, options Options) (*snapshot, error) {
	s := &snapshot{namespace: options.Namespace, services: map[client.ObjectKey]service{}}
	err := cluster.List(ctx, &s.ingresses, client.InNamespace(s.namespace))
	if apierrors.IsForbidden(err) && s.namespace == "" {
		s.namespace = options.HomeNamespace
		err = cluster.List(ctx, &s.ingresses, client.InNamespace(s.namespace))
	}
	if meta.IsNoMatchError(err) {
		return nil, errors.New("this cluster does not have Tailmoor's CRDs; " +
			"install the chart, or choose another --context")
	} else if err != nil {
		return nil, fmt.Errorf("listing ingresses: %w", err)
	}
	for _, kind := range []listing{
		{v1alpha1.KindTailnet, &s.tailnets},
		{v1alpha1.KindTailnetGateway, &s.routers},
		{v1alpha1.KindTailnetSite, &s.sites},
		{v1alpha1.KindTailnetEgress, &s.egresses},
		{v1alpha1.KindTailnetGrant, &s.grants},
	} {
		if err := cluster.List(ctx, kind.list, client.InNamespace(s.namespace)); apierrors.IsForbidden(err) {
			s.hidden = append(s.hidden, kind.name)
		} else if err != nil && !meta.IsNoMatchError(err) {
			return nil, fmt.Errorf("listing each %s: %w", kind.name, err)
		}
	}
	err = cluster.List(ctx, &s.leases, client.MatchingFields{"metadata.name": kube.LeaderLease})
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, fmt.Errorf("looking for the controller's Lease: %w", err)
	}
	s.leasesListed = err == nil
	return s, errors.Join(
		s.readBackends(ctx, cluster),
		s.translateSources(ctx, cluster),
		s.readUpgrade(ctx, cluster, options.Tailnet),
	)
}

func (s *snapshot) readBackends(ctx context.Context, cluster client.Reader) error {
	for i := range s.ingresses.Items {
		for _, backend := range unreachableBackends(&s.ingresses.Items[i]) {
			if _, known := s.services[backend.ObjectKey]; known {
				continue
			}
			object := &corev1.Service{}
			endpoints := &discoveryv1.EndpointSliceList{}
			err := cluster.Get(ctx, backend.ObjectKey, object)
			if err == nil {
				ofService := client.MatchingLabels{discoveryv1.LabelServiceName: backend.Name}
				err = cluster.List(ctx, endpoints, client.InNamespace(backend.Namespace), ofService)
			}
			switch {
			case err == nil:
				s.services[backend.ObjectKey] = service{object: object, endpoints: endpoints.Items}
			case apierrors.IsNotFound(err):
				s.services[backend.ObjectKey] = service{}
			case !apierrors.IsForbidden(err):
				return fmt.Errorf("reading the Service %s: %w", backend.ObjectKey, err)
			}
		}
	}
	return nil
}
