package agents

import (
	"context"
	"errors"
	"slices"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/noderecord"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/status/agentstatus"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
	"github.com/tailmoor/tailmoor/controller/internal/store"
	"github.com/tailmoor/tailmoor/envelope"
)

// A role is what differs between an ingress and an egress. It lives for one reconciliation.
type role interface {
	// object is what the reconciliation reads into, and writes the status of.
	object() client.Object
	tailnet() string
	// claims and conditions are those of the status.
	claims() claims
	conditions() *[]metav1.Condition
	// setObserved says that the status describes the present spec.
	setObserved()
	fillStatus(*reconciliation, agentstatus.Facts)
	// take picks the role's part out of the plan.
	take(store.Entry) *plan.Agent
	// prepare looks at what the agent needs besides a key.
	prepare(context.Context, *reconciliation) (needs, error)
	// unprepared runs in place of prepare if no replica has got that far.
	unprepared(context.Context, *reconciliation) error
	// installed runs when the planned envelope is in place for some replica.
	installed(context.Context, *reconciliation) error
	// withdraw removes the role's own children, and forgets the object.
	withdraw(ctx context.Context, rc *reconciliation, hadChildren bool) error
}

// claims are what a status says that its object holds.
type claims struct {
	tailnet, tag, hostname string
	names                  []string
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

// A reconciliation is one run for one object. Its steps leave what they find here.
type reconciliation struct {
	*Services
	role  role
	ref   plan.Ref
	entry store.Entry

	agent    *plan.Agent
	replicas []*replica
	needs    needs
	// rolePrepared and roleInstalled keep those steps to once in a reconciliation.
	rolePrepared, roleInstalled bool
	// leftover is why a key or node that is no longer wanted has not gone.
	leftover plan.Problem

	again time.Duration
}

// requeueWithin has the object reconciled again after d at the latest.
func (rc *reconciliation) requeueWithin(d time.Duration) {
	if d > 0 && (rc.again == 0 || d < rc.again) {
		rc.again = d
	}
}

func (rc *reconciliation) key() client.ObjectKey {
	return client.ObjectKey{Namespace: rc.ref.Namespace, Name: rc.ref.Name}
}

func (rc *reconciliation) reconcile(ctx context.Context) error {
	object := rc.role.object()
	if err := rc.Cluster.SetFinalizer(ctx, object, true); err != nil {
		return err
	}
	before := object.DeepCopyObject().(client.Object)
	rc.agent = rc.role.take(rc.entry)
	var err error
	if rc.agent.Withdrawn {
		err = rc.withdraw(ctx, rc.Cluster)
	} else {
		err = rc.converge(ctx)
	}
	if kube.Raced(err) {
		return err
	}
	return errors.Join(rc.writeStatus(ctx, before), err)
}

// converge stops all that must not go on serving, and only then turns to what
// should. A replica that fails holds up no other.
func (rc *reconciliation) converge(ctx context.Context) error {
	earlyErr := errors.Join(rc.stopWithoutTailnet(ctx), rc.takeUpRecords(ctx))
	if kube.Raced(earlyErr) {
		return earlyErr
	}
	for _, planned := range rc.agent.Replicas {
		r := &replica{reconciliation: rc, planned: planned}
		r.err = r.stopIfOutdated(ctx)
		rc.replicas = append(rc.replicas, r)
	}
	surplus, err := rc.stopSurplus(ctx)
	err = errors.Join(earlyErr, err, rc.dismiss(ctx, rc.superseded))
	var errs []error
	for _, r := range rc.replicas {
		errs = append(errs, r.converge(ctx))
	}
	if !rc.rolePrepared {
		errs = append(errs, rc.role.unprepared(ctx, rc))
	}
	err = errors.Join(err, rc.removeSurplus(ctx, surplus), rc.applyBudget(ctx))
	if err != nil {
		rc.leftover = condition.Because(v1alpha1.ReasonWorkloadBlocked, err.Error())
		errs = append(errs, err)
	}
	if i := slices.IndexFunc(errs, kube.Raced); i >= 0 {
		return errs[i]
	}
	return errors.Join(errs...)
}

// prepareRole looks at what all replicas need, when the first of them gets that far.
func (rc *reconciliation) prepareRole(ctx context.Context) (err error) {
	if !rc.rolePrepared {
		rc.needs, err = rc.role.prepare(ctx, rc)
		rc.rolePrepared = err == nil
	}
	return err
}

// holding is what the object may keep in Headscale.
func (rc *reconciliation) holding() noderecord.Holding {
	if tailnet := rc.entry.Tailnet; tailnet != nil {
		return noderecord.Holding{Tailnet: tailnet.Name, Server: tailnet.Spec.Server, Tag: rc.agent.Tag}
	}
	return noderecord.Holding{Tailnet: rc.role.tailnet()}
}

// ours selects the children of all replicas.
func (rc *reconciliation) ours() []client.ListOption {
	return []client.ListOption{client.InNamespace(rc.ref.Namespace), client.MatchingLabels(rc.ref.Labels())}
}

// applyBudget writes the PodDisruptionBudget. One replica has none, which would block a drain.
func (rc *reconciliation) applyBudget(ctx context.Context) error {
	if rc.agent.Budget != nil && rc.rolePrepared {
		_, err := kube.Apply(ctx, rc.Cluster, rc.agent.Budget)
		return err
	}
	if rc.entry.Tailnet == nil {
		return nil
	}
	budgets, err := kube.Items(ctx, rc.Cluster, &policyv1.PodDisruptionBudgetList{}, rc.ours()...)
	// One that can't be updated just now stays, unless it would block every drain.
	budgets = slices.DeleteFunc(budgets, func(budget client.Object) bool {
		least := budget.(*policyv1.PodDisruptionBudget).Spec.MinAvailable
		return len(rc.replicas) > 1 && (least == nil || least.IntValue() < len(rc.replicas))
	})
	return errors.Join(err, rc.removeAll(ctx, budgets))
}
