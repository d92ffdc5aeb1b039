package agents

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/ca"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/rootca"
	"github.com/tailmoor/tailmoor/controller/internal/status/agentstatus"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
)

// renewLeaves returns what the built-in CA signs for the ingress. stored is the data of its Secret of files.
func (in *ingress) renewLeaves(
	ctx context.Context, rc *reconciliation, stored map[string][]byte,
) (map[string]agentstatus.Leaf, error) {
	if !in.part.UsesCA() {
		return nil, nil
	}
	tailnet := rc.entry.Tailnet
	root, err := rootca.Load(ctx, rc.Cluster, tailnet.Name)
	if err != nil {
		return nil, err
	}
	leaves := map[string]agentstatus.Leaf{}
	for _, c := range in.part.Certificates {
		if !c.BuiltIn {
			continue
		}
		host := c.Names[0]
		chainEntry, keyEntry := c.Entries()
		leaf := agentstatus.Leaf{Pair: ca.Pair{Chain: stored[chainEntry], Key: stored[keyEntry]}}
		switch {
		case root == nil || !root.Permits(host):
			leaf.NotRenewed = condition.Becausef(v1alpha1.ReasonTLSCertificatePending,
				"the built-in CA has no root for %s yet; see the condition CAReady of the Tailnet %s", host, tailnet.Name)
		case c.Unconfirmed:
			leaf.NotRenewed = condition.Becausef(v1alpha1.ReasonTLSCertificatePending,
				"the built-in CA signs %s once Headscale is seen to give the node that name", host)
		default:
			leaf.Pair, err = root.Renew(host, leaf.Pair, plan.CAOverlap(tailnet), time.Now())
			if err != nil {
				return nil, err
			}
		}
		leaves[c.Name] = leaf
	}
	if root != nil {
		rc.requeueWithin(time.Until(root.OverlapEnds(plan.CAOverlap(tailnet))))
	}
	return leaves, nil
}

// usersOfRoot leads from the Secret of a Tailnet's root to the ingresses that it signs for.
func (s *Services) usersOfRoot(_ context.Context, secret client.Object) (requests []reconcile.Request) {
	planned := s.Store.Plan(rootca.TailnetOf(secret, s.Cluster.Namespace))
	if planned.Result == nil {
		return nil
	}
	for _, in := range planned.Ingresses {
		if in.UsesCA() {
			name := types.NamespacedName{Namespace: in.Ref.Namespace, Name: in.Ref.Name}
			requests = append(requests, reconcile.Request{NamespacedName: name})
		}
	}
	return requests
}
