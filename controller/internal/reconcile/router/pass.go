package router

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/source/headscalecache"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
	"github.com/tailmoor/tailmoor/controller/internal/store"
)

// A pass is one reconcile of one router. Its steps leave what they find here.
type pass struct {
	*Reconciler
	ref plan.Ref
	// router is the object as the pass found it, and stored as it last wrote it.
	router, stored *v1alpha1.TailnetGateway
	status         *v1alpha1.TailnetGatewayStatus
	memory         *memory

	// entry is empty for a router whose spec names another Tailnet than the one that it is in.
	entry    store.Entry
	snapshot headscalecache.Snapshot
	// identity is nil until something has been created.
	identity *identity
	// replicas are those that are wanted or on record, by rising number.
	replicas []*replica
	again    time.Duration
}

// requeueWithin has the router reconciled again after d at the latest.
func (p *pass) requeueWithin(d time.Duration) {
	if d > 0 && (p.again == 0 || d < p.again) {
		p.again = d
	}
}

func (p *pass) reconcile(ctx context.Context) error {
	if err := p.discover(ctx); err != nil {
		return err
	}
	// Retain needs the finalizer too: the policy may be changed a moment before the deletion.
	if p.begun() || p.router.Spec.DeletionPolicy == v1alpha1.DeletionPolicyDelete {
		if err := p.Cluster.SetFinalizer(ctx, p.stored, true); err != nil {
			return err
		}
	}
	if done, err := p.leaveTailnet(ctx); done || err != nil {
		return err
	}
	tailnet := p.router.Spec.TailnetRef.Name
	if p.identity == nil || p.identity.Tailnet == tailnet {
		var planned bool
		p.entry, planned = p.Store.Entry(tailnet, v1alpha1.KindTailnetGateway, p.router)
		if !planned {
			return nil
		}
	}
	p.snapshot = p.currentSnapshot()
	var changed plan.Problem
	if p.identity != nil {
		changed = p.identity.against(p.wanted())
	}
	frozen := p.frozen(changed)
	var failures error
	for _, r := range p.replicas {
		if err := r.observe(ctx, changed); err != nil {
			return err
		}
		blocker, err := r.converge(ctx, frozen)
		if kube.Raced(err) {
			return err
		}
		if err != nil {
			blocker = cmp.Or(blocker, condition.Because(v1alpha1.ReasonWorkloadBlocked, err.Error()))
		}
		r.setConditions(blocker)
		failures = errors.Join(failures, err)
	}
	return errors.Join(p.writeStatus(ctx), failures)
}

// discover finds the replicas and their resources, and puts into the status the claims that they come to.
func (p *pass) discover(ctx context.Context) error {
	for _, number := range replicaNumbers(p.router) {
		r := p.newReplica(number)
		if err := r.discover(ctx); err != nil {
			return err
		}
		p.replicas = append(p.replicas, r)
	}
	p.claim()
	return nil
}

// first also holds what the replicas share: the Services, the DNS data and the PodDisruptionBudget.
func (p *pass) first() *replica { return p.replicas[0] }

func (p *pass) begun() bool { return slices.ContainsFunc(p.replicas, (*replica).begun) }

// frozen returns what stops every write, if anything does.
func (p *pass) frozen(changed plan.Problem) plan.Problem {
	switch {
	case p.router.Spec.Suspended() && p.begun():
		return condition.Because(v1alpha1.ReasonSuspended,
			"spec.suspend is true: what runs keeps running, and its routes and DNS data are not updated")
	case p.router.Spec.Suspended():
		return condition.Because(v1alpha1.ReasonSuspended, "nothing is created until spec.suspend is false")
	case p.first().receiptProblem.Exists() || changed.Exists():
		return cmp.Or(p.first().receiptProblem, changed)
	case p.entry.Router.Workload == nil:
		return cmp.Or(p.entry.Router.Problem,
			condition.Because(v1alpha1.ReasonProvisioning, "the gateway has not been planned yet"))
	}
	return plan.Problem{}
}

// wanted is the identity that the spec asks for now. Without a Tailnet, nothing
// says that the server has changed.
func (p *pass) wanted() identity {
	if p.entry.Tailnet == nil {
		return identityOf(p.router, p.identity.Server)
	}
	return identityOf(p.router, p.entry.Tailnet.Spec.Server)
}

// currentSnapshot is that of the server which the router is on, or would join.
func (p *pass) currentSnapshot() headscalecache.Snapshot {
	if p.entry.Router != nil && p.entry.Tailnet == nil {
		return headscalecache.Snapshot{Problem: p.entry.Router.Problem}
	}
	if p.identity == nil {
		return p.Headscale.Get(p.entry.Tailnet.Name).Of(p.entry.Tailnet.Spec.Server)
	}
	snapshot := p.Headscale.Get(p.identity.Tailnet)
	if snapshot.Server != "" && p.identity.Server != "" && serverOf(snapshot.Server) != p.identity.Server {
		return headscalecache.Snapshot{
			Problem: condition.Becausef(v1alpha1.ReasonNotObserved, "the Tailnet no longer leads to %s",
				p.identity.Server),
		}
	}
	return snapshot
}
