package routerstate

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/router/receipt"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/router/routernode"
	"github.com/tailmoor/tailmoor/controller/internal/source/headscalecache"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
	"github.com/tailmoor/tailmoor/controller/internal/store"
)

// Router is what is known of a TailnetGateway.
type Router struct {
	// Object is the router as the reconciliation found it, and Stored as it last wrote it.
	Object, Stored *v1alpha1.TailnetGateway
	// Identity is nil until something has been created.
	Identity *receipt.Identity
	// Replicas are those that are wanted or on record, by rising number.
	Replicas []*Replica
	// Entry is empty for a router whose spec names another Tailnet than the one that it is in.
	Entry    store.Entry
	Snapshot headscalecache.Snapshot

	// found is the status as the reconciliation found it.
	found *v1alpha1.TailnetGatewayStatus
}

// New returns what the object alone tells.
func New(object *v1alpha1.TailnetGateway) *Router {
	router := &Router{Object: object, Stored: object, found: object.Status.DeepCopy()}
	for _, number := range replicaNumbers(object) {
		router.Replicas = append(router.Replicas, &Replica{
			Router:   router,
			Number:   number,
			Names:    plan.NamesOfReplica(object, number),
			Record:   router.found.Replica(number),
			Children: map[receipt.Child]plan.Object{},
		})
	}
	return router
}

// replicaNumbers returns those of the replicas that are wanted or on record.
func replicaNumbers(router *v1alpha1.TailnetGateway) []int32 {
	numbers := []int32{1}
	for number := range router.Spec.Replicas {
		numbers = append(numbers, number+1)
	}
	for _, record := range router.Status.Replicas {
		numbers = append(numbers, max(record.Number, 1))
	}
	slices.Sort(numbers)
	return slices.Compact(numbers)
}

// HasUnexpiredKey reports whether the status has a minted key that has yet to run out.
func HasUnexpiredKey(router *v1alpha1.TailnetGateway, now time.Time) bool {
	return slices.ContainsFunc(replicaNumbers(router), func(number int32) bool {
		return routernode.Unexpired(router.Status.Replica(number).MintedKey, now)
	})
}

// First also holds what the replicas share: the Services, the DNS data and the PodDisruptionBudget.
func (r *Router) First() *Replica { return r.Replicas[0] }

// Begun reports whether anything was ever made for the router.
func (r *Router) Begun() bool { return slices.ContainsFunc(r.Replicas, (*Replica).Begun) }

// Pinned returns the identity, which is empty if there is none.
func (r *Router) Pinned() receipt.Identity { return *cmp.Or(r.Identity, &receipt.Identity{}) }

// DNSData is read by all replicas, and is among the objects of the first.
func (r *Router) DNSData() *corev1.ConfigMap {
	return child[*corev1.ConfigMap](r.First(), receipt.KindConfigMap, r.First().Names.DNSData)
}

// Deletes reports whether the deletion policy is Delete.
func (r *Router) Deletes() bool { return r.Object.Spec.DeletionPolicy == v1alpha1.DeletionPolicyDelete }

// MayResume reports whether the admin has consented to going on with a creation.
func (r *Router) MayResume() bool {
	return r.Object.Annotations[v1alpha1.AnnotationResumeCreation] == string(r.Object.UID)
}

func (r *Router) resumeHint() string {
	return fmt.Sprintf("annotate the router with %s=%s", v1alpha1.AnnotationResumeCreation, r.Object.UID)
}

// Frozen returns what stops every write, if anything does.
func (r *Router) Frozen() plan.Problem {
	changed := r.changed()
	switch {
	case r.Object.Spec.Suspended() && r.Begun():
		return condition.Because(v1alpha1.ReasonSuspended,
			"spec.suspend is true: what runs keeps running, and its routes and DNS data are not updated")
	case r.Object.Spec.Suspended():
		return condition.Because(v1alpha1.ReasonSuspended, "nothing is created until spec.suspend is false")
	case r.First().ReceiptProblem.Exists() || changed.Exists():
		return cmp.Or(r.First().ReceiptProblem, changed)
	case r.Entry.Router.Workload == nil:
		return cmp.Or(r.Entry.Router.Problem,
			condition.Because(v1alpha1.ReasonProvisioning, "the router has not been planned yet"))
	}
	return plan.Problem{}
}

// changed says how the spec now differs from the identity. Without a Tailnet, nothing says that the
// server has changed.
func (r *Router) changed() plan.Problem {
	if r.Identity == nil {
		return plan.Problem{}
	}
	server := r.Identity.Server
	if r.Entry.Tailnet != nil {
		server = r.Entry.Tailnet.Spec.Server
	}
	return r.Identity.Against(receipt.IdentityOf(r.Object, server))
}

// TailnetName is that of the Tailnet which the router is in, or would join.
func (r *Router) TailnetName() string {
	return cmp.Or(r.Pinned().Tailnet, r.Object.Spec.TailnetRef.Name)
}

// Usable returns the latest snapshot of the router's Tailnet if it is of the right server, and else
// one that only has a problem.
func (r *Router) Usable(latest headscalecache.Snapshot) headscalecache.Snapshot {
	switch {
	case r.Entry.Router != nil && r.Entry.Tailnet == nil:
		return headscalecache.Snapshot{Problem: r.Entry.Router.Problem}
	case r.Identity == nil:
		return latest.Of(r.Entry.Tailnet.Spec.Server)
	case latest.Server != "" && r.Identity.OnOtherServer(latest.Server):
		return headscalecache.Snapshot{Problem: condition.Becausef(v1alpha1.ReasonNotObserved,
			"the Tailnet no longer leads to %s", r.Identity.Server)}
	}
	return latest
}
