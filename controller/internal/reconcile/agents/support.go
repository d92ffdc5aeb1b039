package agents

import (
	"cmp"
	"context"
	"errors"

	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
)

// applySupport writes the children that come before the key. It stops writing
// at a name that is someone else's.
func (r *replica) applySupport(ctx context.Context) error {
	var taken error
	// A RoleBinding goes by names. It must not come to join someone else's
	// ServiceAccount, Role or Secret to ours.
	unbind := false
	for _, child := range r.support() {
		live, err := kube.Current(ctx, r.Cluster, child)
		_, binding := child.(*rbacv1.RoleBinding)
		switch {
		case notOwned(err):
			_, harmless := child.(*networkingv1.NetworkPolicy)
			taken = cmp.Or(taken, err)
			unbind = unbind || !harmless
			err = nil
		case err != nil:
		case taken == nil:
			if policy, ok := child.(*networkingv1.NetworkPolicy); ok {
				child = r.narrowed(policy, live.(*networkingv1.NetworkPolicy))
			}
			_, err = kube.ApplyOver(ctx, r.Cluster, child, live)
		case binding && unbind && live.GetUID() != "":
			err = r.Cluster.Remove(ctx, live)
		}
		if err != nil {
			return err
		}
	}
	if taken != nil {
		return taken
	}
	// No key is minted for an agent that could not be given its envelope.
	_, err := kube.Current(ctx, r.Cluster, r.planned.Workload.ConfigMap)
	return err
}

// applyGuard updates the NetworkPolicy of a replica that is otherwise left as it is.
func (r *replica) applyGuard(ctx context.Context) error {
	if r.planned.Guard == nil {
		return nil
	}
	live, err := kube.Current(ctx, r.Cluster, r.planned.Guard)
	if err == nil && live.UID != "" {
		_, err = kube.ApplyOver(ctx, r.Cluster, r.narrowed(r.planned.Guard, live), live)
	}
	return err
}

// narrowed keeps UDP closed while an agent may still listen for a UDP target
// that has left the spec. The first rule is WireGuard's, which without such a
// target admits anyone to any UDP port.
func (r *replica) narrowed(desired, live *networkingv1.NetworkPolicy) *networkingv1.NetworkPolicy {
	anyPort := func(policy *networkingv1.NetworkPolicy) bool {
		rules := policy.Spec.Ingress
		return len(rules) == 0 || len(rules[0].Ports) == 0 || rules[0].Ports[0].Port == nil
	}
	if !anyPort(desired) || anyPort(live) || r.loaded() {
		return desired
	}
	desired = desired.DeepCopy()
	desired.Spec.Ingress[0].Ports = live.Spec.Ingress[0].Ports
	return desired
}

// loaded reports whether all replicas of an egress were seen on the present spec.
func (r *replica) loaded() bool {
	egress, isEgress := r.role.object().(*v1alpha1.TailnetEgress)
	return !isEgress || egress.Status.ServedGeneration == egress.Generation
}

func notOwned(err error) bool {
	_, foreign := errors.AsType[*kube.NotOwnedError](err)
	return foreign
}
