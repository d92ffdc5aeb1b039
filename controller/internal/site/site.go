// Package site writes the status of a TailnetSite. A site has no children: the
// plan judges it, and its Tailnet's reconciler approves its routes.
package site

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/planner"
)

// Reconciler reconciles TailnetSites.
type Reconciler struct {
	Cluster *kube.Cluster
	Planner *planner.Planner
}

// Register has the manager run the Reconciler.
func (r *Reconciler) Register(mgr manager.Manager) error {
	return builder.ControllerManagedBy(mgr).For(&v1alpha1.TailnetSite{}).WithOptions(kube.Workers(2)).
		WatchesRawSource(r.Planner.Trigger(v1alpha1.KindTailnetSite)).Complete(r)
}

// Reconcile implements reconcile.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	before := &v1alpha1.TailnetSite{}
	if err := r.Cluster.Get(ctx, request.NamespacedName, before); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	entry, planned := r.Planner.Entry(before.Spec.TailnetRef.Name, v1alpha1.KindTailnetSite, before)
	if !planned || entry.Pending() && before.Status.ObservedGeneration == before.Generation {
		return reconcile.Result{}, nil
	}
	after := before.DeepCopy()
	status := &after.Status
	status.ObservedGeneration = after.Generation
	status.Conditions = kube.Conditions(entry.Site.Conditions).Replacing(status.Conditions, after.Generation)
	if entry.Tailnet != nil {
		status.Tailnet, status.Prefixes = entry.Tailnet.Name, kube.Texts(entry.Site.Prefixes)
	}
	if entry.Site.Observed {
		status.RoutesAdvertised, status.RoutesApproved = kube.Texts(entry.Site.Advertised), kube.Texts(entry.Site.Approved)
	}
	err := r.Cluster.WriteStatus(ctx, before, after)
	if err == nil {
		r.Cluster.Announce(ctx, after, before.Status.Conditions, after.Status.Conditions, v1alpha1.ConditionReady)
	}
	return kube.Finish(0, err)
}
