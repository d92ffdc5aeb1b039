package router

import (
	"context"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
)

const (
	kindSecret      = "Secret"
	kindConfigMap   = "ConfigMap"
	kindService     = "Service"
	kindRoleBinding = "RoleBinding"
	kindBudget      = "PodDisruptionBudget"
	kindStatefulSet = "StatefulSet"
)

// kinds has what a router is made of. The controller may not list those that
// have no list here, and they have the name of a replica's workload.
var kinds = map[string]struct {
	object client.Object
	list   client.ObjectList
}{
	kindSecret:       {&corev1.Secret{}, &corev1.SecretList{}},
	"ServiceAccount": {&corev1.ServiceAccount{}, &corev1.ServiceAccountList{}},
	"Role":           {&rbacv1.Role{}, &rbacv1.RoleList{}},
	kindRoleBinding:  {&rbacv1.RoleBinding{}, &rbacv1.RoleBindingList{}},
	kindBudget:       {object: &policyv1.PodDisruptionBudget{}},
	kindService:      {&corev1.Service{}, &corev1.ServiceList{}},
	kindConfigMap:    {&corev1.ConfigMap{}, &corev1.ConfigMapList{}},
	kindStatefulSet:  {object: &appsv1.StatefulSet{}},
}

// A child names an object in the controller's namespace.
type child struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
}

func (c child) String() string { return c.Kind + " " + c.Name }

func childOf(planned plan.Object) child {
	return child{Kind: planned.GetObjectKind().GroupVersionKind().Kind, Name: planned.GetName()}
}

func madeFor(object client.Object, routerUID types.UID) bool {
	return object.GetLabels()[plan.LabelRouterUID] == string(routerUID)
}

// taken is the Problem of names that are someone else's.
func taken(what []string) plan.Problem {
	return condition.Becausef(v1alpha1.ReasonFreshBlocked,
		"a gateway adopts nothing, and these were not made for it: %s. Remove them, or choose other names",
		strings.Join(what, ", "))
}

// get returns the object that has a child's name, whoever made it, or nil.
func (p *pass) get(ctx context.Context, c child) (client.Object, error) {
	object := kinds[c.Kind].object.DeepCopyObject().(client.Object)
	err := p.Cluster.Live.Get(ctx, client.ObjectKey{Namespace: p.Cluster.Namespace, Name: c.Name}, object)
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("reading the %s: %w", c, err)
	}
	return object, nil
}

// ours returns a child that was made for the replica, or nil.
func ours[T client.Object](r *replica, kind, name string) T {
	object, _ := r.children[child{kind, name}].(T)
	return object
}

// write replaces a child by a changed copy, unless it has changed since it was read.
func (r *replica) write(ctx context.Context, kind string, changed client.Object) error {
	c := child{kind, changed.GetName()}
	if err := r.Cluster.Update(ctx, changed); err != nil {
		return fmt.Errorf("updating the %s: %w", c, err)
	}
	r.children[c] = changed
	return nil
}
