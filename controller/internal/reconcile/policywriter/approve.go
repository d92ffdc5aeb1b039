package policywriter

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
)

// approve gives nodes the approvals that they are owed, once for each reading.
func (w *Writer) approve(ctx context.Context, owed []plan.Approval) {
	if len(owed) == 0 || w.approvedAt.Equal(w.Session.Snapshot().ReadAt) {
		return
	}
	w.approvedAt = w.Session.Snapshot().ReadAt
	for _, approval := range owed {
		if err := w.approveNode(ctx, approval); err != nil && !errors.Is(err, headscale.ErrNotFound) {
			w.Cluster.Event(ctx, w.tailnet, corev1.EventTypeWarning,
				condition.Because(v1alpha1.ReasonNotApproved, "node "+approval.NodeID+": "+err.Error()))
		}
	}
}

// approveNode starts from a live read, because the call replaces all of the
// node's approvals.
func (w *Writer) approveNode(ctx context.Context, approval plan.Approval) error {
	node, err := w.Session.Client().Node(ctx, approval.NodeID)
	if err != nil {
		return err
	}
	asPlanned := slices.ContainsFunc(w.Session.Snapshot().Nodes(), func(seen headscale.Node) bool {
		return seen.ID == node.ID && slices.Equal(seen.Tags, node.Tags)
	})
	routes := slices.Clone(node.ApprovedRoutes)
	for _, route := range approval.Routes {
		if asPlanned && slices.Contains(node.AvailableRoutes, route) && !slices.Contains(routes, route) {
			routes = append(routes, route)
		}
	}
	if len(routes) > len(node.ApprovedRoutes) {
		if _, err := w.Session.Client().ApproveRoutes(ctx, node.ID, routes); err != nil {
			return err
		}
	}
	w.Session.Refresh()
	return nil
}
