package agents

import (
	"context"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/ca"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/rootca"
	"github.com/tailmoor/tailmoor/controller/internal/status/agentstatus"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
)

// renewLeaves returns what the built-in CA signs of the certificates. stored is the data of the Secret of files.
func (rc *reconciliation) renewLeaves(
	ctx context.Context, certificates []plan.Certificate, stored map[string][]byte,
) (map[string]agentstatus.Leaf, error) {
	certificates = slices.DeleteFunc(slices.Clone(certificates), func(c plan.Certificate) bool { return !c.BuiltIn })
	if len(certificates) == 0 {
		return nil, nil
	}
	tailnet := rc.entry.Tailnet
	root, err := rootca.Load(ctx, rc.Cluster, tailnet)
	if err != nil {
		return nil, err
	}
	leaves := map[string]agentstatus.Leaf{}
	for _, c := range certificates {
		host := c.Names[0]
		chainEntry, keyEntry := c.Entries()
		leaf := agentstatus.Leaf{Pair: ca.Pair{Chain: stored[chainEntry], Key: stored[keyEntry]}}
		switch {
		case root == nil || !root.Permits(host):
			leaf.NotRenewed = condition.Becausef(v1alpha1.ReasonTLSCertificatePending,
				"the built-in CA has no root for %s yet; see the condition CAReady of the Tailnet %s",
				host, tailnet.Name)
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

// unprepared renews the leaves that the agents have, since those may go on serving for months.
func (in *ingress) unprepared(ctx context.Context, rc *reconciliation) error {
	stored, err := in.cachedFiles(ctx, rc)
	if err != nil || stored == nil {
		return err
	}
	allowed := slices.Concat(in.part.Certificates, in.part.KeptLeaves)
	present := slices.DeleteFunc(allowed, func(c plan.Certificate) bool {
		chainEntry, _ := c.Entries()
		return !c.BuiltIn || stored.Data[chainEntry] == nil
	})
	leaves, err := rc.renewLeaves(ctx, present, stored.Data)
	if err != nil || len(leaves) == 0 {
		return err
	}
	desired := in.part.EmptyFiles()
	desired.Data = maps.Clone(stored.Data)
	for _, c := range present {
		chainEntry, keyEntry := c.Entries()
		desired.Data[chainEntry] = leaves[c.Name].Chain
		desired.Data[keyEntry] = leaves[c.Name].Key
	}
	_, err = kube.ApplyOver(ctx, rc.Cluster, desired, stored)
	return err
}

// usersOfRoot leads from the Secret of a Tailnet's root to the ingresses that it signs for.
func (s *Services) usersOfRoot(_ context.Context, secret client.Object) (requests []reconcile.Request) {
	planned := s.Store.Plan(rootca.TailnetOf(secret, s.Cluster.Namespace))
	if planned.Result == nil {
		return nil
	}
	for _, in := range planned.Ingresses {
		if in.UsesCA() || len(in.KeptLeaves) > 0 {
			name := types.NamespacedName{Namespace: in.Ref.Namespace, Name: in.Ref.Name}
			requests = append(requests, reconcile.Request{NamespacedName: name})
		}
	}
	return requests
}
