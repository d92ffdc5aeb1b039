package doctor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/cli/doctor/diagnosis"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/manifest"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/translator"
	"github.com/tailmoor/tailmoor/controller/internal/translator/gatewayapi"
)

type listing struct {
	name string
	list client.ObjectList
}

func read(ctx context.Context, cluster client.Reader, options Options) (*diagnosis.Snapshot, error) {
	s := &diagnosis.Snapshot{Namespace: options.Namespace, Services: map[client.ObjectKey]diagnosis.Service{}}
	err := cluster.List(ctx, &s.Ingresses, client.InNamespace(s.Namespace))
	if apierrors.IsForbidden(err) && s.Namespace == "" {
		s.Namespace = options.HomeNamespace
		err = cluster.List(ctx, &s.Ingresses, client.InNamespace(s.Namespace))
	}
	if meta.IsNoMatchError(err) {
		return nil, errors.New("this cluster does not have Tailmoor's CRDs; " +
			"install the chart, or choose another --context")
	} else if err != nil {
		return nil, fmt.Errorf("listing ingresses: %w", err)
	}
	for _, kind := range []listing{
		{v1alpha1.KindTailnet, &s.Tailnets},
		{v1alpha1.KindTailnetGateway, &s.Routers},
		{v1alpha1.KindTailnetSite, &s.Sites},
		{v1alpha1.KindTailnetEgress, &s.Egresses},
		{v1alpha1.KindTailnetGrant, &s.Grants},
	} {
		if err := cluster.List(ctx, kind.list, client.InNamespace(s.Namespace)); apierrors.IsForbidden(err) {
			s.Hidden = append(s.Hidden, kind.name)
		} else if err != nil && !meta.IsNoMatchError(err) {
			return nil, fmt.Errorf("listing each %s: %w", kind.name, err)
		}
	}
	err = cluster.List(ctx, &s.Leases, client.MatchingFields{"metadata.name": kube.LeaderLease})
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, fmt.Errorf("looking for the controller's Lease: %w", err)
	}
	s.LeasesListed = err == nil
	return s, errors.Join(
		translateSources(ctx, cluster, s),
		readBackends(ctx, cluster, s),
		readUpgrade(ctx, cluster, s, options.Tailnet),
	)
}

func readBackends(ctx context.Context, cluster client.Reader, s *diagnosis.Snapshot) error {
	for i := range s.Ingresses.Items {
		for _, backend := range s.UnreachableBackends(&s.Ingresses.Items[i]) {
			if _, known := s.Services[backend.NamespacedName]; known {
				continue
			}
			object := &corev1.Service{}
			endpoints := &discoveryv1.EndpointSliceList{}
			err := cluster.Get(ctx, backend.NamespacedName, object)
			if err == nil {
				ofService := client.MatchingLabels{discoveryv1.LabelServiceName: backend.Name}
				err = cluster.List(ctx, endpoints, client.InNamespace(backend.Namespace), ofService)
			}
			switch {
			case err == nil:
				s.Services[backend.NamespacedName] = diagnosis.Service{Object: object, Endpoints: endpoints.Items}
			case apierrors.IsNotFound(err):
				s.Services[backend.NamespacedName] = diagnosis.Service{}
			case !apierrors.IsForbidden(err):
				return fmt.Errorf("reading the Service %s: %w", backend.NamespacedName, err)
			}
		}
	}
	return nil
}

// translateSources does what the controller does with plain Ingresses and Services, which have no
// conditions to read. It does nothing if a kind is hidden, since all of that would seem to be missing.
func translateSources(ctx context.Context, cluster client.Reader, s *diagnosis.Snapshot) error {
	if slices.Contains(s.Hidden, v1alpha1.KindTailnet) {
		return nil
	}
	var objects []manifest.Object
	for i := range s.Tailnets.Items {
		objects = append(objects, &s.Tailnets.Items[i])
	}
	for i := range s.Ingresses.Items {
		objects = append(objects, &s.Ingresses.Items[i])
	}
	for _, kind := range []listing{
		{"IngressClass", &networkingv1.IngressClassList{}},
		{plan.KindIngress, &networkingv1.IngressList{}},
		{plan.KindService, &corev1.ServiceList{}},
	} {
		items, err := kube.Items(ctx, cluster, kind.list, client.InNamespace(s.Namespace))
		if apierrors.IsForbidden(err) {
			s.Hidden = append(s.Hidden, kind.name)
			return nil
		} else if err != nil {
			return fmt.Errorf("listing each %s: %w", kind.name, err)
		}
		for _, item := range items {
			objects = append(objects, item)
		}
	}
	if err := readGatewayObjects(ctx, cluster, s); err != nil {
		return err
	}
	objects = append(objects, s.GatewayObjects...)
	s.Translated = translator.Translate(objects, translator.Options{WholeCluster: true, FilesUnseen: true})
	return nil
}

// readGatewayObjects reads nothing from a cluster without Gateway API's CRDs.
func readGatewayObjects(ctx context.Context, cluster client.Reader, s *diagnosis.Snapshot) error {
	var listings []listing
	for _, kind := range slices.Sorted(maps.Keys(gatewayapi.Kinds)) {
		listings = append(listings, listing{kind, gatewayapi.Kinds[kind].List()})
	}
	for _, kind := range append(listings, listing{"Namespace", &corev1.NamespaceList{}}) {
		items, err := kube.Items(ctx, cluster, kind.list, client.InNamespace(s.Namespace))
		switch {
		case apierrors.IsForbidden(err):
			s.GatewaysHidden = true
		case err != nil && !meta.IsNoMatchError(err):
			return fmt.Errorf("listing each %s: %w", kind.name, err)
		}
		for _, item := range items {
			s.GatewayObjects = append(s.GatewayObjects, item)
		}
	}
	return nil
}
