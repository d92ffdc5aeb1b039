package generator

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/status/sourcestatus"
	"github.com/tailmoor/tailmoor/controller/internal/translator"
)

// A sourceReconciler tells the sources of one kind what has become of them.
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
	nodes, err := r.nodesOf(ctx, t)
	if err != nil {
		return reconcile.Result{}, err
	}
	status := sourcestatus.Of(t, nodes)
	again := r.emitEvents(ctx, source, status)
	// The status of what is no longer ours may be another controller's by now.
	if source.GetResourceVersion() != t.Version || !t.Claimed && len(t.Listed) == 0 || r.kind.setAddresses == nil {
		return kube.Finish(again, nil)
	}
	after := source.DeepCopyObject().(client.Object)
	r.kind.setAddresses(after, status.Addresses)
	return kube.Finish(again, r.Cluster.WriteStatus(ctx, source, after))
}

func (r *Reconcilers) nodesOf(ctx context.Context, t translator.Translation) (nodes []sourcestatus.Node, err error) {
	for _, name := range t.Nodes {
		node := sourcestatus.Node{Object: &v1alpha1.TailnetIngress{}, WriteFailure: r.failure(name)}
		// A Gateway's node lists thousands of names, and is read for each of its routes.
		err := r.Cluster.Get(ctx, name, node.Object, client.UnsafeDisableDeepCopy)
		if client.IgnoreNotFound(err) != nil {
			return nil, err
		}
		entry, planned := r.Store.Entry(node.Object.Spec.TailnetRef.Name, v1alpha1.KindTailnetIngress, node.Object)
		if planned {
			node.Plan = entry.Ingress
		}
		nodes = append(nodes, node)
	}
	return nodes, nil
}
