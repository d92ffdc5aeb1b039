package doctor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/cli/doctor/diagnosis"
	"github.com/tailmoor/tailmoor/controller/internal/cli/inquiry"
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
	s := &diagnosis.Snapshot{Services: map[client.ObjectKey]*inquiry.Service{}}
	s.Namespace = options.Namespace
	if err := s.Read(ctx, cluster, options.HomeNamespace); err != nil {
		return nil, err
	}
	err := errors.Join(
		s.List(ctx, cluster, v1alpha1.KindTailnetSite, &s.Sites),
		s.List(ctx, cluster, v1alpha1.KindTailnetEgress, &s.Egresses),
		ignoreForbidden(cluster.List(ctx, &s.Controllers, client.MatchingLabels(plan.ControllerLabels())),
			"looking for the controller's Deployment"),
	)
	if err != nil {
		return nil, err
	}
	err = cluster.List(ctx, &s.Leases, client.MatchingFields{"metadata.name": kube.LeaderLease})
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, fmt.Errorf("looking for the controller's Lease: %w", err)
	}
	s.LeasesListed = err == nil
	return s, errors.Join(
		translateSources(ctx, cluster, s),
		readBackends(ctx, cluster, s),
		readAccess(ctx, cluster, s, options.Tailnet),
		readUpgrade(ctx, cluster, s, options.Tailnet),
	)
}

func readBackends(ctx context.Context, cluster client.Reader, s *diagnosis.Snapshot) error {
	for i := range s.Ingresses.Items {
		for _, backend := range s.UnreachableBackends(&s.Ingresses.Items[i]) {
			if _, known := s.Services[backend.NamespacedName]; known {
				continue
			}
			service, err := inquiry.ReadService(ctx, cluster, backend.NamespacedName)
			if err != nil {
				return err
			}
			s.Services[backend.NamespacedName] = service
		}
	}
	return nil
}

// readAccess reads what the agents were given, and what the controller last saw of Headscale.
func readAccess(ctx context.Context, cluster client.Reader, s *diagnosis.Snapshot, only string) error {
	s.Access = s.ByTailnet(only, time.Now())
	for _, t := range s.Access {
		if err := t.ReadCopy(ctx, cluster); err != nil {
			return err
		}
	}
	err := inquiry.ReadEnvelopes(ctx, cluster, s.Namespace, s.Access)
	if apierrors.IsForbidden(err) {
		s.Hidden = append(s.Hidden, "ConfigMap")
		return nil
	}
	return err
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
