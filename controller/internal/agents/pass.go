package agents

import (
	"cmp"
	"context"
	"errors"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/enroll"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/planner"
	"github.com/tailmoor/tailmoor/controller/internal/poller"
	"github.com/tailmoor/tailmoor/controller/plan"
	"github.com/tailmoor/tailmoor/envelope"
)

// A role is what differs between an ingress and an egress. It lives for one pass.
type role interface {
	// object is what the pass reads into, and writes the status of.
	object() client.Object
	tailnet() string
	status() commonStatus
	// take picks the role's part out of the plan.
	take(planner.Entry) (*plan.Agent, envelope.Markers)
	// prepare looks at what the agent needs besides a key.
	prepare(context.Context, *pass) (needs, error)
	// installed runs when the planned envelope is in place.
	installed(context.Context, *pass) error
	// withdraw removes the role's own children, and forgets the object.
	withdraw(ctx context.Context, p *pass, hadChildren bool) error
	// report fills in the role's own status and conditions, and returns what
	// they have against being ready. The agent's status is nil unless it runs
	// the planned configuration.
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
	entry planner.Entry

	agent   *plan.Agent
	markers envelope.Markers
	// deployment has no UID if there is none.
	deployment *appsv1.Deployment
	// pod is the one that should be serving, if it exists.
	pod      *corev1.Pod
	report   poller.Report
	enrolled enroll.Outcome
	needs    needs
	prepared bool
	// ensured means that enrolled tells of the node, or that there is none.
	ensured bool

	// transition is why the Deployment is not at its replicas, or not updated.
	transition plan.Problem
	// current means that the planned envelope and template are in place.
	current    bool
	conditions kube.Conditions
	again      time.Duration
}

func because(reason, message string) plan.Problem {
	return plan.Problem{Reason: reason, Message: message}
}

// within has the object reconciled again after d at the latest.
func (p *pass) within(d time.Duration) {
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
	p.agent, p.markers = p.role.take(p.entry)
	var err error
	if p.agent.Withdrawn {
		err = p.withdraw(ctx, p.Cluster)
	} else {
		err = p.converge(ctx)
	}
	if kube.Raced(err) {
		return err
	}
	if p.pod == nil {
		p.Poller.Forget(p.ref)
	}
	if !p.agent.Withdrawn && !p.prepared {
		// A node must not outlast its tag because its Deployment is stuck, or
		// because its object now names a Tailnet that does not exist.
		if err = errors.Join(err, p.release(ctx)); kube.Raced(err) {
			return err
		}
	}
	if err != nil {
		p.transition = cmp.Or(p.transition, because(v1alpha1.ReasonWorkloadBlocked, err.Error()))
	}
	return errors.Join(p.writeStatus(ctx, before), err)
}

// prepare does all that an agent needs before it can run, once in a pass. It
// is the first step that looks at Headscale, keys, certificates or CAs.
func (p *pass) prepare(ctx context.Context) error {
	if p.prepared || p.entry.Tailnet == nil {
		return nil
	}
	p.prepared = true
	tailnet := p.entry.Tailnet
	err := p.release(ctx)
	if err != nil || p.agent.Workload == nil {
		return err
	}
	if err := p.applySupport(ctx); err != nil {
		return err
	}
	if p.needs, err = p.role.prepare(ctx, p); err != nil {
		return err
	}
	if err := p.observePod(ctx); err != nil || p.enrolled.Again > 0 {
		return err
	}
	p.enrolled, err = p.Enroller.Ensure(ctx, enroll.Request{Tailnet: tailnet, Agent: p.agent, Report: p.report})
	p.ensured = err == nil
	p.within(p.enrolled.Again)
	if p.enrolled.Replaced {
		p.Cluster.Event(ctx, p.role.object(), corev1.EventTypeWarning, because(v1alpha1.ReasonNodeReplaced,
			"the node was deleted, had expired or had lost its state; it joins anew, with a new address"))
	}
	return err
}

// release gives up a key and node that are for another tag, server or Tailnet.
func (p *pass) release(ctx context.Context) (err error) {
	keep := enroll.Holding{Tailnet: p.role.tailnet()}
	if tailnet := p.entry.Tailnet; tailnet != nil {
		keep.Server, keep.Tag = tailnet.Spec.Server, p.agent.Tag
	}
	p.enrolled, err = p.Enroller.Release(ctx, p.Cluster, p.ref, keep)
	p.within(p.enrolled.Again)
	return err
}

// keyed reports whether the plan has the node's present life. It lags a new
// key by one run.
func (p *pass) keyed() bool {
	w := p.agent.Workload
	return w != nil && p.enrolled.Registration != "" && w.Envelope.Node.Registration == p.enrolled.Registration
}
