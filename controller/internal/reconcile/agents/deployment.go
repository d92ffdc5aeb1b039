package agents

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/agents/retire"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
	"github.com/tailmoor/tailmoor/envelope"
)

// drainInterval is how often a retirement looks at ReplicaSets, which are not watched.
const drainInterval = time.Second

// pingTimeout is short, since other retirements may be waiting for the worker.
const pingTimeout = 3 * time.Second

// stopIfOutdated is the first step of a retirement. Every replica takes it
// before any takes the next.
func (r *replica) stopIfOutdated(ctx context.Context) error {
	if err := r.readDeployment(ctx); err != nil {
		return err
	}
	state := retire.State{Wanted: r.agent.Markers, Running: r.running(), Have: r.presentMarkers()}
	if retire.Next(state) != retire.ScaleDown {
		return nil
	}
	return r.blockedAt(retire.ScaleDown, r.take(ctx, retire.ScaleDown, &state))
}

// blockedAt notes the error of a step, if there is one, and returns it.
func (r *replica) blockedAt(step retire.Step, err error) error {
	if err != nil && r.deployment.UID != "" && step != retire.CheckDependencies {
		r.transition = condition.Becausef(v1alpha1.ReasonHTTPTransitionBlocked,
			"the step %s of replacing the agent failed: %v", step, err)
	}
	return err
}

// deploy takes the Deployment through the steps that package retire asks for.
func (r *replica) deploy(ctx context.Context) error {
	state := retire.State{Wanted: r.agent.Markers}
	for {
		state.Running = r.running()
		state.Have = r.presentMarkers()
		switch step := retire.Next(state); step {
		case retire.Serve:
			return r.serve(ctx)
		case retire.Wait:
			r.wait(state)
			return nil
		default:
			if err := r.take(ctx, step, &state); err != nil {
				return r.blockedAt(step, err)
			}
		}
	}
}

func (r *replica) readDeployment(ctx context.Context) (err error) {
	ours := &appsv1.Deployment{
		TypeMeta:   metav1.TypeMeta{APIVersion: appsv1.SchemeGroupVersion.String(), Kind: "Deployment"},
		ObjectMeta: r.planned.Ref.ChildMeta(r.agent.UID, r.planned.Ref.Namespace, r.planned.Ref.WorkloadName()),
	}
	r.deployment, err = kube.Current(ctx, r.Cluster, ours)
	if err != nil || r.deployment.UID == "" || r.running() {
		return err
	}
	// The cache may not have seen the replicas restored, and the successor
	// would then be taken for a predecessor.
	live := &appsv1.Deployment{}
	if err := r.Cluster.Live.Get(ctx, client.ObjectKeyFromObject(ours), live); client.IgnoreNotFound(err) != nil {
		return err
	}
	if live.UID != r.deployment.UID || live.Generation != r.deployment.Generation {
		return kube.ErrStale
	}
	r.deployment = live
	return nil
}

func (r *replica) presentMarkers() envelope.Markers {
	return r.agent.PresentMarkers(r.deployment.Spec.Template.Annotations)
}

func (r *replica) running() bool {
	replicas := r.deployment.Spec.Replicas
	return replicas != nil && *replicas > 0
}

func (r *replica) take(ctx context.Context, step retire.Step, state *retire.State) (err error) {
	switch step {
	case retire.ScaleDown:
		patch := kube.IfUnchanged(r.deployment)
		r.deployment.Spec.Replicas = new(int32(0))
		return r.Cluster.Patch(ctx, r.deployment, patch)
	case retire.CheckDrained:
		r.transition, err = r.undrained(ctx)
		state.Drained = retire.AnswerOf(!r.transition.Exists())
	case retire.CheckDependencies:
		r.transition, err = r.missingDependency(ctx)
		state.Dependencies = retire.AnswerOf(!r.transition.Exists())
	case retire.Install:
		state.Installed = true
		if r.deployment.UID == "" {
			return r.install(ctx, 1) // There is no template to bring a predecessor back from.
		}
		return r.install(ctx, 0)
	case retire.Restore:
		err = r.install(ctx, 1)
		if err == nil && !r.running() {
			err = fmt.Errorf("the Deployment %s is kept at zero by something else", r.deployment.Name)
		}
	}
	return err
}

// wait ends a reconciliation at zero.
func (r *replica) wait(state retire.State) {
	if state.Installed {
		r.transition = condition.Because(v1alpha1.ReasonHTTPTransitionBlocked,
			"something, such as a webhook, changes the tsunaro.io annotations of the Deployment's Pod template")
	}
	if state.Drained == retire.No {
		r.requeueWithin(drainInterval)
	}
}

// missingDependency says what a new agent would lack.
func (r *replica) missingDependency(ctx context.Context) (plan.Problem, error) {
	if r.entry.Pending() {
		// The first reading may yet withdraw the object, so nothing is made for it.
		return r.entry.Headscale, nil
	}
	if err := r.prepare(ctx); err != nil {
		return plan.Problem{}, err
	}
	if missing := cmp.Or(r.agent.Problem, r.entry.Headscale, r.enrolled.Problem, r.needs.missing); missing.Exists() {
		return missing, nil
	}
	if !r.planHasKey() {
		return condition.Because(v1alpha1.ReasonJoining, "the agent is being given its key"), nil
	}
	// The last reading may be seconds old.
	snapshot := r.Headscale.Get(r.entry.Tailnet.Name)
	if snapshot.Problem.Exists() {
		return snapshot.Problem, nil
	}
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	if err := snapshot.Client.Ping(ctx); err != nil {
		r.Headscale.Refresh(r.entry.Tailnet.Name)
		r.requeueWithin(drainInterval)
		return condition.Because(v1alpha1.ReasonAPIUnreachable, "Headscale does not answer: "+err.Error()), nil
	}
	return plan.Problem{}, nil
}

// serve updates a running agent in place.
func (r *replica) serve(ctx context.Context) error {
	err := r.prepare(ctx)
	if !r.prepared {
		return err
	}
	if err == nil && !r.current && r.planHasKey() && !r.needs.hold {
		err = r.install(ctx, 1)
	}
	if !r.current && !kube.Raced(err) {
		err = errors.Join(err, r.updateAccess(ctx))
	}
	if kube.Raced(err) {
		return err
	}
	return errors.Join(err, r.nudge(ctx))
}

// install writes the envelope, and then the Deployment.
func (r *replica) install(ctx context.Context, replicas int32) error {
	w := r.planned.Workload
	files, err := kube.Current(ctx, r.Cluster, w.ConfigMap)
	if err != nil {
		return err
	}
	desired := w.Deployment.DeepCopy()
	desired.Spec.Replicas = &replicas
	r.keepStoredImage(desired)
	// A queued replica gets the envelope all the same, which may take access away.
	queued := r.planned.Queued && r.running()
	r.files = w.ConfigMap
	if queued {
		r.files, err = w.KeepingNode(files)
		if err != nil {
			return err
		}
	}
	keeps := queued || r.asRequested(desired)
	if !kube.Applied(r.files, files) || !keeps {
		// Both were read before this, and are written only if they are unchanged
		// since. So a reconciliation that is out of date can't put an older spec back.
		if err := r.confirmSpec(ctx); err != nil {
			return err
		}
		if _, err := kube.ApplyOver(ctx, r.Cluster, r.files, files); err != nil {
			return err
		}
		if !keeps {
			next := atGeneration(desired, r.deployment.Generation+1)
			r.deployment, err = kube.ApplyOver(ctx, r.Cluster, next, r.deployment)
			if err != nil {
				return err
			}
		}
	}
	if err := r.removeLeftovers(ctx, desired); err != nil || replicas == 0 {
		return err
	}
	r.current = true
	if r.roleInstalled {
		return nil
	}
	r.roleInstalled = true
	return r.role.installed(ctx, r.reconciliation)
}

// confirmSpec fails if the object or its Tailnet has changed since it was planned.
func (rc *reconciliation) confirmSpec(ctx context.Context) error {
	objects := []client.Object{rc.role.object()}
	if rc.entry.Tailnet != nil {
		objects = append(objects, rc.entry.Tailnet)
	}
	for _, planned := range objects {
		live := planned.DeepCopyObject().(client.Object)
		err := rc.Cluster.Live.Get(ctx, client.ObjectKeyFromObject(planned), live)
		if client.IgnoreNotFound(err) != nil {
			return err
		}
		if err != nil || live.GetUID() != planned.GetUID() || live.GetGeneration() != planned.GetGeneration() {
			return kube.ErrStale
		}
	}
	return nil
}

// removeLeftovers takes out what someone else wrote and an apply leaves: surplus
// markers, and a pause, under which replicas would go to the old ReplicaSet.
func (r *replica) removeLeftovers(ctx context.Context, desired *appsv1.Deployment) error {
	have := r.deployment.Spec.Template.Annotations
	patch := kube.IfUnchanged(r.deployment)
	markers := []string{
		v1alpha1.AnnotationAgentConfigProtocol, v1alpha1.AnnotationAgentHTTPConfig, v1alpha1.AnnotationAgentTLSSource,
	}
	surplus := slices.DeleteFunc(markers, func(marker string) bool {
		return have[marker] == "" || desired.Spec.Template.Annotations[marker] != ""
	})
	if len(surplus) == 0 && !r.deployment.Spec.Paused {
		return nil
	}
	r.deployment.Spec.Paused = false
	for _, marker := range surplus {
		delete(have, marker)
	}
	return r.Cluster.Patch(ctx, r.deployment, patch)
}
