package agents

import (
	"context"
	"errors"
	"slices"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/noderecord"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
	"github.com/tailmoor/tailmoor/controller/internal/store"
	"github.com/tailmoor/tailmoor/envelope"
)

// A role is what differs between an ingress and an egress. It lives for one pass.
type role interface {
	// object is what the pass reads into, and writes the status of.
	object() client.Object
	tailnet() string
	status() commonStatus
	// take picks the role's part out of the plan.
	take(store.Entry) *plan.Agent
	// prepare looks at what the agent needs besides a key.
	prepare(context.Context, *pass) (needs, error)
	// installed runs when the planned envelope is in place for some replica.
	installed(context.Context, *pass) error
	// withdraw removes the role's own children, and forgets the object.
	withdraw(ctx context.Context, p *pass, hadChildren bool) error
	// report fills in the role's own status and conditions, and returns what
	// they have against being ready. The agent's status is nil unless it runs
	// the planned configuration. A later call replaces what an earlier one set.
	report(*pass, *envelope.Status) plan.Problem
}

// needs is the state of what an agent needs besides a key.
type needs struct {
	// missing keeps an agent from starting.
	missing plan.Problem
	// hold keeps a running one on the envelope that it has.
	hold bool
	// files identifies the content of the files that it should have.
	files string
	// lags, if set, reports whether an agent has not seen them yet.
	lags func(*envelope.Status) bool
}

// A pass is one reconcile of one object. Its steps leave what they find here.
type pass struct {
	*Services
	role  role
	ref   plan.Ref
	entry store.Entry

	agent    *plan.Agent
	replicas []*replica
	needs    needs
	// rolePrepared and roleInstalled keep those steps to once in a pass.
	rolePrepared, roleInstalled bool
	// leftover is why a key or node that is no longer wanted has not gone.
	leftover plan.Problem

	conditions condition.List
	again      time.Duration
}

// requeueWithin has the object reconciled again after d at the latest.
func (p *pass) requeueWithin(d time.Duration) {
	if d > 0 && (p.again == 0 || d < p.again) {
		p.again = d
	}
}

func (p *pass) key() client.ObjectKey {
	return client.ObjectKey{Namespace: p.ref.Namespace, Name: p.ref.Name}
}

func (p *pass) reconcile(ctx context.Context) error {
	object := p.role.object()
	if err := p.Cluster.SetFinalizer(ctx, object, true); err != nil {
		return err
	}
	before := object.DeepCopyObject().(client.Object)
	p.agent = p.role.take(p.entry)
	var err error
	if p.agent.Withdrawn {
		err = p.withdraw(ctx, p.Cluster)
	} else {
		err = p.converge(ctx)
	}
	if kube.Raced(err) {
		return err
	}
	return errors.Join(p.writeStatus(ctx, before), err)
}

// converge stops all that must not go on serving, and only then turns to what
// should. A replica that fails holds up no other.
func (p *pass) converge(ctx context.Context) error {
	earlyErr := errors.Join(p.stopWithoutTailnet(ctx), p.takeUpRecords(ctx))
	if kube.Raced(earlyErr) {
		return earlyErr
	}
	for _, planned := range p.agent.Replicas {
		r := &replica{pass: p, planned: planned}
		r.err = r.stopIfOutdated(ctx)
		p.replicas = append(p.replicas, r)
	}
	surplus, err := p.stopSurplus(ctx)
	err = errors.Join(earlyErr, err, p.dismiss(ctx, p.superseded))
	var errs []error
	for _, r := range p.replicas {
		errs = append(errs, r.converge(ctx))
	}
	err = errors.Join(err, p.removeSurplus(ctx, surplus), p.applyBudget(ctx))
	if err != nil {
		p.leftover = condition.Because(v1alpha1.ReasonWorkloadBlocked, err.Error())
		errs = append(errs, err)
	}
	if i := slices.IndexFunc(errs, kube.Raced); i >= 0 {
		return errs[i]
	}
	return errors.Join(errs...)
}

// prepareRole looks at what all replicas need, when the first of them gets that far.
func (p *pass) prepareRole(ctx context.Context) (err error) {
	if !p.rolePrepared {
		p.needs, err = p.role.prepare(ctx, p)
		p.rolePrepared = err == nil
	}
	return err
}

// holding is what the object may keep in Headscale.
func (p *pass) holding() noderecord.Holding {
	if tailnet := p.entry.Tailnet; tailnet != nil {
		return noderecord.Holding{Tailnet: tailnet.Name, Server: tailnet.Spec.Server, Tag: p.agent.Tag}
	}
	return noderecord.Holding{Tailnet: p.role.tailnet()}
}

// ours selects the children of all replicas.
func (p *pass) ours() []client.ListOption {
	return []client.ListOption{client.InNamespace(p.ref.Namespace), client.MatchingLabels(p.ref.Labels())}
}

// applyBudget writes the PodDisruptionBudget. One replica has none, which would block a drain.
func (p *pass) applyBudget(ctx context.Context) error {
	if p.agent.Budget != nil && p.rolePrepared {
		_, err := kube.Apply(ctx, p.Cluster, p.agent.Budget)
		return err
	}
	if p.entry.Tailnet == nil {
		return nil
	}
	budgets, err := kube.Items(ctx, p.Cluster, &policyv1.PodDisruptionBudgetList{}, p.ours()...)
	// One that can't be updated just now stays, unless it would block every drain.
	budgets = slices.DeleteFunc(budgets, func(budget client.Object) bool {
		least := budget.(*policyv1.PodDisruptionBudget).Spec.MinAvailable
		return len(p.replicas) > 1 && (least == nil || least.IntValue() < len(p.replicas))
	})
	return errors.Join(err, p.removeAll(ctx, budgets))
}
