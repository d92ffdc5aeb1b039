package generator

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/status/sourcestatus"
)

// A sourceReconciler tells the Ingresses or the Services what has become of them.
type sourceReconciler struct {
	*Reconcilers
	kind    kind
	history eventHistory
}

// Reconcile implements reconcile.Reconciler.
func (r *sourceReconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	t, translated := r.Store.Source(plan.Ref{Kind: r.kind.name, Namespace: request.Namespace, Name: request.Name})
	source := r.kind.object()
	err := r.Cluster.Get(ctx, request.NamespacedName, source)
	if err != nil || !translated || source.GetUID() != t.UID {
		r.history.forget(request.NamespacedName)
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	var nodes []sourcestatus.Node
	for _, name := range t.Nodes {
		node := sourcestatus.Node{Object: &v1alpha1.TailnetIngress{}, WriteFailure: r.failure(name)}
		if err := r.Cluster.Get(ctx, name, node.Object); client.IgnoreNotFound(err) != nil {
			return reconcile.Result{}, err
		}
		if entry, planned := r.Store.Entry(node.Object.Spec.TailnetRef.Name, v1alpha1.KindTailnetIngress,
			node.Object); planned {
			node.Plan = entry.Ingress
		}
		nodes = append(nodes, node)
	}
	status := sourcestatus.Of(t, nodes)
	again := r.emitEvents(ctx, source, status)
	// The status of what is no longer ours may be another controller's by now.
	if source.GetResourceVersion() != t.Version || !t.Claimed && len(t.Listed) == 0 {
		return kube.Finish(again, nil)
	}
	after := source.DeepCopyObject().(client.Object)
	r.kind.setAddresses(after, status.Addresses)
	return kube.Finish(again, r.Cluster.WriteStatus(ctx, source, after))
}
