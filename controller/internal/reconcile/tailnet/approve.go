package tailnet

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

// approve gives nodes the approvals that they are owed, once for each reading.
func (p *pass) approve(ctx context.Context, owed []plan.Approval) {
	if len(owed) == 0 || p.approvedAt.Equal(p.view.ReadAt) {
		return
	}
	p.approvedAt = p.view.ReadAt
	for _, approval := range owed {
		if err := p.approveNode(ctx, approval); err != nil && !errors.Is(err, headscale.ErrNotFound) {
			p.Cluster.Event(ctx, p.object, corev1.EventTypeWarning,
				kube.Because(v1alpha1.ReasonNotApproved, "node "+approval.NodeID+": "+err.Error()))
		}
	}
}

// approveNode starts from a live read, because the call replaces all of the
// node's approvals.
func (p *pass) approveNode(ctx context.Context, approval plan.Approval) error {
	node, err := p.api().Node(ctx, approval.NodeID)
	if err != nil {
		return err
	}
	asPlanned := slices.ContainsFunc(p.view.Nodes(), func(seen headscale.Node) bool {
		return seen.ID == node.ID && slices.Equal(seen.Tags, node.Tags)
	})
	routes := slices.Clone(node.ApprovedRoutes)
	for _, route := range approval.Routes {
		if asPlanned && slices.Contains(node.AvailableRoutes, route) && !slices.Contains(routes, route) {
			routes = append(routes, route)
		}
	}
	if len(routes) > len(node.ApprovedRoutes) {
		if _, err := p.api().ApproveRoutes(ctx, node.ID, routes); err != nil {
			return err
		}
	}
	p.Views.Refresh(p.object.Name)
	return nil
}
