package router

import (
	"cmp"
	"context"
	"fmt"
	"reflect"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/router/receipt"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/router/routerstate"
)

// kinds has what a router is made of. The controller may not list those that
// have no list here, and they have the name of a replica's workload.
var kinds = map[string]struct {
	object client.Object
	list   client.ObjectList
}{
	receipt.KindSecret:         {&corev1.Secret{}, &corev1.SecretList{}},
	receipt.KindServiceAccount: {&corev1.ServiceAccount{}, &corev1.ServiceAccountList{}},
	receipt.KindRole:           {&rbacv1.Role{}, &rbacv1.RoleList{}},
	receipt.KindRoleBinding:    {&rbacv1.RoleBinding{}, &rbacv1.RoleBindingList{}},
	receipt.KindBudget:         {object: &policyv1.PodDisruptionBudget{}},
	receipt.KindService:        {&corev1.Service{}, &corev1.ServiceList{}},
	receipt.KindConfigMap:      {&corev1.ConfigMap{}, &corev1.ConfigMapList{}},
	receipt.KindStatefulSet:    {object: &appsv1.StatefulSet{}},
}

// discover finds the objects of each replica, and with them the router's identity.
func (c *reconciliation) discover(ctx context.Context) error {
	for _, r := range c.router.Replicas {
		c.memory.replicas[r.Number] = cmp.Or(c.memory.replicas[r.Number], &replicaMemory{})
		stored, err := c.get(ctx, r.ReceiptChild())
		if err != nil {
			return err
		}
		r.SetReceipt(stored)
		if r.Receipt != nil {
			err = c.findReceipted(ctx, r)
		} else {
			err = c.findLabelled(ctx, r)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *reconciliation) findReceipted(ctx context.Context, r *routerstate.Replica) error {
	found := map[receipt.Child]plan.Object{}
	for _, item := range r.Receipt.Objects {
		object, err := c.get(ctx, item.Child)
		if err != nil {
			return err
		}
		found[item.Child] = object
	}
	r.SetReceipted(found)
	return nil
}

func (c *reconciliation) findLabelled(ctx context.Context, r *routerstate.Replica) error {
	uid := c.router.Object.UID
	found := map[receipt.Child]plan.Object{}
	for name, kind := range kinds {
		if kind.list == nil {
			child := receipt.Child{Kind: name, Name: r.Names.Workload}
			object, err := c.get(ctx, child)
			if err != nil {
				return err
			}
			if object != nil && receipt.MadeFor(object, uid) {
				found[child] = object
			}
			continue
		}
		objects, err := kube.Items(ctx, c.Cluster.Live, kind.list.DeepCopyObject().(client.ObjectList),
			client.InNamespace(c.Cluster.Namespace), client.MatchingLabels{plan.LabelRouterUID: string(uid)})
		if err != nil {
			return fmt.Errorf("listing the kind %s: %w", name, err)
		}
		for _, object := range objects {
			if of, _ := plan.ReplicaOf(object); of.Replica == r.Ref().Replica {
				found[receipt.Child{Kind: name, Name: object.GetName()}] = object
			}
		}
	}
	r.SetLabelled(found)
	return nil
}

// get returns the object that has a child's name, whoever made it, or nil.
func (c *reconciliation) get(ctx context.Context, child receipt.Child) (client.Object, error) {
	object := kinds[child.Kind].object.DeepCopyObject().(client.Object)
	err := c.Cluster.Live.Get(ctx, client.ObjectKey{Namespace: c.Cluster.Namespace, Name: child.Name}, object)
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("reading the %s: %w", child, err)
	}
	return object, nil
}

// write replaces a child by a changed copy, unless it has changed since it was read. With a nil
// pointer for the copy, it does nothing.
func (c *reconciliation) write(ctx context.Context, r *routerstate.Replica, kind string, changed client.Object) error {
	if reflect.ValueOf(changed).IsNil() {
		return nil
	}
	child := receipt.Child{Kind: kind, Name: changed.GetName()}
	if err := c.Cluster.Update(ctx, changed); err != nil {
		return fmt.Errorf("updating the %s: %w", child, err)
	}
	r.Children[child] = changed
	return nil
}
