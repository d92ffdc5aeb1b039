package agents

import (
	"cmp"
	"context"
	"errors"

	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/tailmoor/tailmoor/controller/internal/kube"
)

// applySupport writes the children that come before the key. It stops writing
// at a name that is someone else's.
func (p *pass) applySupport(ctx context.Context) error {
	var taken error
	// A RoleBinding goes by names. It must not come to join someone else's
	// ServiceAccount, Role or Secret to ours.
	unbind := false
	for _, child := range p.agent.Workload.Support {
		live, err := kube.Current(ctx, p.Cluster, child)
		_, binding := child.(*rbacv1.RoleBinding)
		switch {
		case notOwned(err):
			_, harmless := child.(*networkingv1.NetworkPolicy)
			taken, unbind, err = cmp.Or(taken, err), unbind || !harmless, nil
		case err != nil:
		case taken == nil:
			_, err = kube.ApplyOver(ctx, p.Cluster, child, live)
		case binding && unbind && live.GetUID() != "":
			err = p.Cluster.Remove(ctx, live)
		}
		if err != nil {
			return err
		}
	}
	if taken != nil {
		return taken
	}
	// No key is minted for an agent that could not be given its envelope.
	_, err := kube.Current(ctx, p.Cluster, p.agent.Workload.ConfigMap)
	return err
}

func notOwned(err error) bool {
	_, foreign := errors.AsType[*kube.NotOwnedError](err)
	return foreign
}
