package controller

import (
	"maps"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

// cacheOptions keep the cache to our own kinds, what carries our label, and
// the ConfigMaps and Services of the controller's namespace.
func cacheOptions(namespace string) cache.Options {
	labelled := labels.SelectorFromSet(labels.Set{plan.LabelManagedBy: plan.ManagedBy})
	ours := cache.ByObject{Label: labelled}
	return cache.Options{
		DefaultTransform: cache.TransformStripManagedFields(),
		ByObject: map[client.Object]cache.ByObject{
			&appsv1.Deployment{}:            ours,
			&corev1.Pod{}:                   ours,
			&corev1.ServiceAccount{}:        ours,
			&rbacv1.Role{}:                  ours,
			&rbacv1.RoleBinding{}:           ours,
			&networkingv1.NetworkPolicy{}:   ours,
			&policyv1.PodDisruptionBudget{}: ours,

			&corev1.Secret{}:  {Label: labelled, Transform: keepOnlyAuthKeys},
			&corev1.Service{}: {Namespaces: map[string]cache.Config{namespace: {}}},
			&corev1.ConfigMap{}: {Namespaces: map[string]cache.Config{
				namespace:           {LabelSelector: labels.Everything()},
				cache.AllNamespaces: {LabelSelector: labelled},
			}},
		},
	}
}

// keepOnlyAuthKeys keeps the identities of nodes, and API keys, out of the cache.
func keepOnlyAuthKeys(item any) (any, error) {
	if secret, ok := item.(*corev1.Secret); ok {
		secret.ManagedFields = nil
		maps.DeleteFunc(secret.Data, func(entry string, _ []byte) bool {
			return !strings.HasSuffix(secret.Name, "-key") || !strings.HasPrefix(entry, plan.KeyAuthKey)
		})
	}
	return item, nil
}
