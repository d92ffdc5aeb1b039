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
	"github.com/tailmoor/tailmoor/controller/internal/translator"
	"github.com/tailmoor/tailmoor/controller/internal/translator/gatewayapi"
)

// cacheOptions keep the cache to our own kinds, what carries our label, the ConfigMaps of the
// controller's namespace, and a little of each Service. Ingresses are in it only if they are switched on.
func cacheOptions(namespace string) cache.Options {
	labelled := labels.SelectorFromSet(labels.Set{plan.LabelManagedBy: plan.ManagedBy})
	ours := cache.ByObject{Label: labelled}
	return cache.Options{
		DefaultTransform: trim,
		ByObject: map[client.Object]cache.ByObject{
			&appsv1.Deployment{}:            ours,
			&corev1.Pod{}:                   ours,
			&corev1.ServiceAccount{}:        ours,
			&rbacv1.Role{}:                  ours,
			&rbacv1.RoleBinding{}:           ours,
			&networkingv1.NetworkPolicy{}:   ours,
			&policyv1.PodDisruptionBudget{}: ours,

			&corev1.Secret{}:  {Label: labelled, Transform: keepOnlyAuthKeys},
			&corev1.Service{}: {Transform: trimServices(namespace)},
			&corev1.ConfigMap{}: {Namespaces: map[string]cache.Config{
				namespace:           {LabelSelector: labels.Everything()},
				cache.AllNamespaces: {LabelSelector: labelled},
			}},
		},
	}
}

// trim drops what is large and never read. Our own kinds keep their annotations, since they are patched.
func trim(item any) (any, error) {
	if object, ok := item.(client.Object); ok {
		object.SetManagedFields(nil)
		if _, isIngress := object.(*networkingv1.Ingress); isIngress || gatewayapi.RefOf(object).Kind != "" {
			delete(object.GetAnnotations(), corev1.LastAppliedConfigAnnotation)
		}
	}
	return item, nil
}

// trimServices keeps of most Services only what a route to them depends on.
func trimServices(namespace string) func(any) (any, error) {
	return func(item any) (any, error) {
		service, ok := item.(*corev1.Service)
		if ok && service.Namespace != namespace && !translator.Concerns(service) {
			return translator.AsBackend(service), nil
		}
		return trim(item)
	}
}

// keepOnlyAuthKeys keeps the identities of nodes, and API keys, out of the cache. The copies of
// certificates stay, so that they can be compared, and so do the roots that sign some of them.
func keepOnlyAuthKeys(item any) (any, error) {
	secret, ok := item.(*corev1.Secret)
	if !ok {
		return item, nil
	}
	owner, _ := plan.OwnerOf(secret)
	if secret.Name != owner.FilesSecretName() && secret.Labels[plan.LabelRole] != plan.RoleCA {
		maps.DeleteFunc(secret.Data, func(entry string, _ []byte) bool {
			return !strings.HasSuffix(secret.Name, "-key") || !strings.HasPrefix(entry, plan.KeyAuthKey)
		})
	}
	return trim(item)
}
