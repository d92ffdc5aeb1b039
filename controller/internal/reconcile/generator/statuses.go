package generator

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/status/sourcestatus"
	"github.com/tailmoor/tailmoor/controller/internal/translator/gatewayapi"
)

// registerStatuses runs one reconciler for all kinds of Gateway API. The names of its requests are Kind/name.
func (r *Reconcilers) registerStatuses(mgr manager.Manager) error {
	requestsFor := func(refs ...plan.Ref) (requests []reconcile.Request) {
		for _, ref := range refs {
			if r.Store.Status(ref) != nil {
				name := types.NamespacedName{Namespace: ref.Namespace, Name: ref.Kind + "/" + ref.Name}
				requests = append(requests, reconcile.Request{NamespacedName: name})
			}
		}
		return requests
	}
	itself := func(_ context.Context, object client.Object) []reconcile.Request {
		return requestsFor(gatewayapi.RefOf(object))
	}
	sourcesOf := func(_ context.Context, generated client.Object) []reconcile.Request {
		node, _ := r.Store.Node(client.ObjectKeyFromObject(generated))
		return requestsFor(node.Sources...)
	}
	b := builder.ControllerManagedBy(mgr).Named("gateway-status").WithOptions(kube.Workers(4)).
		WatchesRawSource(&r.Store.ForStatuses).
		Watches(&v1alpha1.TailnetIngress{}, handler.EnqueueRequestsFromMapFunc(sourcesOf))
	for _, kind := range r.GatewayKinds {
		b = b.Watches(gatewayapi.Kinds[kind].Object(), handler.EnqueueRequestsFromMapFunc(itself))
	}
	return b.Complete(reconcile.Func(r.reconcileStatus))
}

func (r *Reconcilers) reconcileStatus(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	kind, name, _ := strings.Cut(request.Name, "/")
	status := r.Store.Status(plan.Ref{Kind: kind, Namespace: request.Namespace, Name: name})
	object := gatewayapi.Kinds[kind].Object()
	err := r.Cluster.Get(ctx, types.NamespacedName{Namespace: request.Namespace, Name: name}, object)
	if err != nil || status == nil || object.GetUID() != status.UID || object.GetGeneration() != status.Generation {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	// Just after a start there is no plan yet, and what the last one said must not be taken back.
	awaitsPlan := false
	after := object.DeepCopyObject().(client.Object)
	status.Write(after, func(gateway types.NamespacedName) gatewayapi.Node {
		t, _ := r.Store.Source(plan.Ref{Kind: plan.KindGateway, Namespace: gateway.Namespace, Name: gateway.Name})
		nodes, readErr := r.nodesOf(ctx, t)
		err = errors.Join(err, readErr)
		awaitsPlan = awaitsPlan || slices.ContainsFunc(nodes, func(node sourcestatus.Node) bool {
			return node.Object.UID != "" && node.Plan == nil
		})
		return sourcestatus.OfGateway(t, nodes)
	})
	if err != nil || awaitsPlan {
		return kube.Finish(time.Second/4, err)
	}
	return kube.Finish(0, r.Cluster.WriteStatus(ctx, object, after))
}
