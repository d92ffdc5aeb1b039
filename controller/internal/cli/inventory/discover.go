package inventory

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/pager"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
)

// supportedKinds are the kinds that the legacy group had.
var supportedKinds = []string{v1alpha1.KindTailnet, v1alpha1.KindTailnetEgress, v1alpha1.KindTailnetIngress}

// ownableKinds are searched for owner references, by group. Searching every kind would take the right
// to list a whole cluster, and fail with any broken extension of its API.
var ownableKinds = map[string][]string{
	"":                          {"ConfigMap", "PersistentVolumeClaim", "Pod", "Secret", "Service", "ServiceAccount"},
	"apps":                      {"DaemonSet", "Deployment", "StatefulSet"},
	"cert-manager.io":           {"Certificate"},
	"networking.k8s.io":         {"NetworkPolicy"},
	"policy":                    {"PodDisruptionBudget"},
	"rbac.authorization.k8s.io": {"ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding"},
}

// resource is a kind that the cluster serves, in one of its versions.
type resource struct {
	schema.GroupVersionResource
	kind string
}

func (r resource) inOurGroups() bool {
	return r.Group == v1alpha1.Group || r.Group == v1alpha1.LegacyGroup
}

func (r resource) ownable() bool {
	return r.inOurGroups() || slices.Contains(ownableKinds[r.Group], r.kind)
}

// discover returns the resources of our two groups and of those with ownable kinds. It reads every
// version of a group, since a kind need not be in the preferred one.
func discover(ctx context.Context, api *discovery.DiscoveryClient) ([]resource, error) {
	// The aggregated document leaves out a version that is failing, which must stop the inventory.
	api.UseLegacyDiscovery = true
	groups, err := api.ServerGroupsWithContext(ctx)
	if err != nil {
		return nil, fmt.Errorf("discover the cluster's API groups: %w", err)
	}
	var served []resource
	for _, group := range groups.Groups {
		if group.Name != v1alpha1.Group && group.Name != v1alpha1.LegacyGroup && ownableKinds[group.Name] == nil {
			continue
		}
		seen := map[string]bool{}
		for _, version := range group.Versions {
			list, err := api.ServerResourcesForGroupVersionWithContext(ctx, version.GroupVersion)
			if err != nil {
				return nil, fmt.Errorf("discover the kinds of %s: %w", version.GroupVersion, err)
			}
			for _, r := range list.APIResources {
				if !strings.Contains(r.Name, "/") && !seen[r.Name] {
					seen[r.Name] = true
					gvr := schema.GroupVersionResource{Group: group.Name, Version: version.Version, Resource: r.Name}
					served = append(served, resource{gvr, r.Kind})
				}
			}
		}
	}
	return served, nil
}

// guard refuses a cluster with a kind that the handover does not cover, whether or not it has objects.
func guard(served []resource) error {
	var others []string
	for _, r := range served {
		if r.inOurGroups() && !slices.Contains(supportedKinds, r.kind) {
			others = append(others, r.kind+"."+r.Group)
		}
	}
	if len(others) == 0 {
		return nil
	}
	slices.Sort(others)
	return fmt.Errorf("refusing to take an inventory: the cluster has the CRD of %s, "+
		"and the handover covers only %s. It has to be finished before any other CRD is installed. "+
		"Do not delete a CRD to get past this: that deletes its objects",
		strings.Join(others, ", "), strings.Join(supportedKinds, ", "))
}

// each visits the metadata of every object of the resource, in all namespaces, a page at a time.
func (r resource) each(
	ctx context.Context, lister metadata.Interface, visit func(reference, *metav1.PartialObjectMetadata),
) error {
	pages := pager.New(func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
		return lister.Resource(r.GroupVersionResource).List(ctx, opts)
	})
	err := pages.EachListItem(ctx, metav1.ListOptions{}, func(o runtime.Object) error {
		m, ok := o.(*metav1.PartialObjectMetadata)
		if !ok {
			return fmt.Errorf("got a %T, not metadata", o)
		}
		visit(reference{APIVersion: r.GroupVersion().String(), Kind: r.kind, Namespace: m.Namespace, Name: m.Name}, m)
		return nil
	})
	if err != nil {
		return fmt.Errorf("list %s in all namespaces: %w", r.GroupResource(), err)
	}
	return nil
}
