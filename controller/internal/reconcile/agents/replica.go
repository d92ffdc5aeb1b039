package agents

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/noderecord"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/enroll"
	"github.com/tailmoor/tailmoor/controller/internal/source/poller"
	"github.com/tailmoor/tailmoor/controller/internal/status/agentstatus"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
	"github.com/tailmoor/tailmoor/envelope"
)

// A replica is one node's share of a reconciliation.
type replica struct {
	*reconciliation
	planned *plan.Replica
	// err is the failure of a step, after which it takes no other.
	err error

	// deployment has no UID if there is none.
	deployment *appsv1.Deployment
	// pod is the one that should be serving, if it exists.
	pod      *corev1.Pod
	report   poller.Report
	enrolled enroll.Outcome
	// awaited is why its record or state may still come from a backup.
	awaited  plan.Problem
	prepared bool
	// ensured means that enrolled tells of the node, or that there is none.
	ensured bool

	// transition is why the Deployment is not at its replicas, or not updated.
	transition plan.Problem
	// current means that the planned envelope and template are in place, or
	// that the template is queued.
	current bool
	// files is the ConfigMap that is in place, if current.
	files *corev1.ConfigMap
}

func (r *replica) converge(ctx context.Context) error {
	err := r.err
	if err == nil {
		err = r.deploy(ctx)
	}
	if kube.Raced(err) {
		return err
	}
	if r.pod == nil {
		r.Poller.Forget(r.planned.Ref)
	}
	if !r.prepared {
		// A node must not outlast its tag because its Deployment is stuck, or
		// because its object now names a Tailnet that does not exist.
		err = errors.Join(err, r.release(ctx))
	}
	err = errors.Join(err, r.applyGuard(ctx))
	if err != nil {
		r.transition = cmp.Or(r.transition, condition.Because(v1alpha1.ReasonWorkloadBlocked, err.Error()))
	}
	return err
}

// prepare does all that an agent needs before it can run, once in a reconciliation. It
// is the first step that looks at Headscale, keys, certificates or CAs.
func (r *replica) prepare(ctx context.Context) error {
	if r.prepared || r.entry.Tailnet == nil {
		return nil
	}
	r.prepared = true
	err := r.release(ctx)
	if err != nil || r.planned.Workload == nil {
		return err
	}
	request := enroll.Request{Tailnet: r.entry.Tailnet, Tag: r.agent.Tag, Names: r.agent.Names, Agent: r.planned}
	if egress, ok := r.role.object().(*v1alpha1.TailnetEgress); ok {
		request.MayShareTag = egress.Spec.Tag != ""
	}
	r.awaited, err = r.Enroller.Awaited(ctx, request)
	if err != nil {
		return err
	}
	if err := r.applySupport(ctx); err != nil {
		return err
	}
	if err := r.prepareRole(ctx); err != nil {
		return err
	}
	if err := r.observePod(ctx); err != nil || r.enrolled.Again > 0 {
		return err
	}
	if r.awaited.Exists() {
		r.enrolled.Problem = r.awaited
		return nil
	}
	request.Report = r.report
	r.enrolled, err = r.Enroller.Ensure(ctx, request)
	r.ensured = err == nil
	r.requeueWithin(r.enrolled.Again)
	if r.enrolled.Replaced {
		replaced := condition.Because(v1alpha1.ReasonNodeReplaced,
			"the node was deleted, had expired or had lost its state; it joins anew, with a new address")
		r.Cluster.Event(ctx, r.role.object(), corev1.EventTypeWarning, agentstatus.Named(r.agent, r.planned, replaced))
	}
	return err
}

// release gives up a key and node that are for another tag, server or Tailnet.
func (r *replica) release(ctx context.Context) (err error) {
	if r.awaitsNewServer(ctx) {
		// The agent is started on the new server, and says why if it can't reach that.
		r.enrolled = enroll.Outcome{Again: 5 * time.Second}
		if w := r.planned.Workload; w != nil {
			r.enrolled.Registration = w.Envelope.Node.Registration
		}
	} else {
		r.enrolled, err = r.Enroller.Release(ctx, r.Cluster, r.planned.Ref, r.holding())
	}
	r.requeueWithin(r.enrolled.Again)
	return err
}

// awaitsNewServer reports whether an ingress has a node from another spec.server, and the present one
// may be a typo. With spec.apiUrl, Headscale answers the controller whatever spec.server says, so only
// the agent can tell.
func (r *replica) awaitsNewServer(ctx context.Context) bool {
	tailnet := r.entry.Tailnet
	if tailnet == nil || tailnet.Spec.APIURL == "" || r.ref.Kind != v1alpha1.KindTailnetIngress {
		return false
	}
	reported := r.Poller.Last(r.planned.Ref).Status
	if reported != nil && reported.Node.State == envelope.NodeNeedsKey {
		return false
	}
	return slices.ContainsFunc(r.Enroller.Records(ctx, r.ref), func(record *noderecord.Record) bool {
		same := record.Owner == r.planned.Ref && record.Tailnet == tailnet.Name && record.Tag == r.agent.Tag
		return same && len(record.Nodes) > 0 && !noderecord.SameServer(record.Server, tailnet.Spec.Server)
	})
}

// planHasKey reports whether the plan has the node's current registration. It lags a new
// key by one run.
func (r *replica) planHasKey() bool {
	w := r.planned.Workload
	return w != nil && r.enrolled.Registration != "" && w.Envelope.Node.Registration == r.enrolled.Registration
}
