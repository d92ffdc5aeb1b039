package agents

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/retire"
	"github.com/tailmoor/tailmoor/controller/plan"
)

// drainInterval is how often a retirement looks at ReplicaSets, which are not watched.
const drainInterval = time.Second

// pingTimeout is short, since other retirements may be waiting for the worker.
const pingTimeout = 3 * time.Second

// converge takes the Deployment through the steps that package retire asks for.
func (p *pass) converge(ctx context.Context) error {
	if err := p.readDeployment(ctx); err != nil {
		return err
	}
	state := retire.State{Wanted: p.markers}
	for {
		state.Running, state.Have = p.running(), plan.MarkersOf(p.deployment.Spec.Template.Annotations)
		switch step := retire.Next(state); step {
		case retire.Serve:
			return p.serve(ctx)
		case retire.Wait:
			p.wait(state)
			return nil
		default:
			if err := p.take(ctx, step, &state); err != nil {
				if p.deployment.UID != "" && step != retire.CheckDependencies {
					p.transition = because(v1alpha1.ReasonHTTPTransitionBlocked, fmt.Sprintf("the step %s of replacing the agent failed: %v", step, err))
				}
				return err
			}
		}
	}
}

func (p *pass) readDeployment(ctx context.Context) (err error) {
	ours := &appsv1.Deployment{
		TypeMeta:   metav1.TypeMeta{APIVersion: appsv1.SchemeGroupVersion.String(), Kind: "Deployment"},
		ObjectMeta: p.ref.ChildMeta(p.agent.UID, p.ref.Namespace, p.ref.WorkloadName()),
	}
	if p.deployment, err = kube.Current(ctx, p.Cluster, ours); err != nil || p.deployment.UID == "" || p.running() {
		return err
	}
	// The cache may not have seen the replicas restored, and the successor
	// would then be taken for a predecessor.
	live := &appsv1.Deployment{}
	if err := p.Cluster.Live.Get(ctx, client.ObjectKeyFromObject(ours), live); client.IgnoreNotFound(err) != nil {
		return err
	}
	if live.UID != p.deployment.UID || live.Generation != p.deployment.Generation {
		return kube.ErrStale
	}
	p.deployment = live
	return nil
}

func (p *pass) running() bool {
	replicas := p.deployment.Spec.Replicas
	return replicas != nil && *replicas > 0
}

func (p *pass) take(ctx context.Context, step retire.Step, state *retire.State) (err error) {
	switch step {
	case retire.ScaleDown:
		patch := kube.IfUnchanged(p.deployment)
		p.deployment.Spec.Replicas = new(int32(0))
		return p.Cluster.Patch(ctx, p.deployment, patch)
	case retire.CheckDrained:
		p.transition, err = p.undrained(ctx)
		state.Drained = retire.AnswerOf(!p.transition.Exists())
	case retire.CheckDependencies:
		p.transition, err = p.missingDependency(ctx)
		state.Dependencies = retire.AnswerOf(!p.transition.Exists())
	case retire.Install:
		if state.Installed = true; p.deployment.UID == "" {
			return p.install(ctx, 1) // There is no template to bring a predecessor back from.
		}
		return p.install(ctx, 0)
	case retire.Restore:
		if err = p.install(ctx, 1); err == nil && !p.running() {
			err = fmt.Errorf("the Deployment %s is kept at zero by something else", p.deployment.Name)
		}
	}
	return err
}

// wait ends a pass at zero.
func (p *pass) wait(state retire.State) {
	if state.Installed {
		p.transition = because(v1alpha1.ReasonHTTPTransitionBlocked, "something, such as a webhook, changes the tsunaro.io annotations of the Deployment's Pod template")
	}
	if state.Drained == retire.No {
		p.within(drainInterval)
	}
}

// undrained says what is left of the predecessor. It trusts no cache.
func (p *pass) undrained(ctx context.Context) (plan.Problem, error) {
	retiring := func(format string, args ...any) (plan.Problem, error) {
		return because(v1alpha1.ReasonRetiring, "the previous agent is being stopped: "+fmt.Sprintf(format, args...)), nil
	}
	if d := p.deployment; d.Status.ObservedGeneration < d.Generation {
		return retiring("the Deployment %s has not observed zero replicas yet", d.Name)
	}
	ours := []client.ListOption{client.InNamespace(p.ref.Namespace), client.MatchingLabels(p.ref.Labels())}
	var sets appsv1.ReplicaSetList
	if err := p.Cluster.Live.List(ctx, &sets, ours...); err != nil {
		return plan.Problem{}, err
	}
	for _, set := range sets.Items {
		if set.Spec.Replicas == nil || *set.Spec.Replicas > 0 || set.Status.ObservedGeneration < set.Generation {
			return retiring("the ReplicaSet %s has not observed zero replicas yet", set.Name)
		}
	}
	var pods corev1.PodList
	if err := p.Cluster.Live.List(ctx, &pods, ours...); err != nil {
		return plan.Problem{}, err
	}
	for _, pod := range pods.Items {
		switch deadline := pod.DeletionTimestamp; {
		case deadline == nil && ended(&pod):
			// The remains of an eviction. Nothing runs there, and nothing removes them.
		case deadline != nil && time.Now().After(deadline.Time):
			return because(v1alpha1.ReasonHTTPTransitionBlocked, fmt.Sprintf(
				"the Pod %s is still terminating after its grace period, and is not force-deleted; look at its node and its finalizers", pod.Name)), nil
		default:
			return retiring("the Pod %s has not gone yet", pod.Name)
		}
	}
	return plan.Problem{}, nil
}

func ended(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
}

// missingDependency says what a new agent would lack.
func (p *pass) missingDependency(ctx context.Context) (plan.Problem, error) {
	if p.entry.Pending() {
		// The first reading may yet withdraw the object, so nothing is made for it.
		return p.entry.Headscale, nil
	}
	if err := p.prepare(ctx); err != nil {
		return plan.Problem{}, err
	}
	if missing := cmp.Or(p.agent.Problem, p.entry.Headscale, p.enrolled.Problem, p.needs.missing); missing.Exists() {
		return missing, nil
	}
	if !p.keyed() {
		return because(v1alpha1.ReasonJoining, "the agent is being given its key"), nil
	}
	// The last reading may be seconds old.
	view := p.Views.Get(p.entry.Tailnet.Name)
	if view.Problem.Exists() {
		return view.Problem, nil
	}
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	if err := view.Client.Ping(ctx); err != nil {
		p.Views.Refresh(p.entry.Tailnet.Name)
		p.within(drainInterval)
		return because(v1alpha1.ReasonAPIUnreachable, "Headscale does not answer: "+err.Error()), nil
	}
	return plan.Problem{}, nil
}

// serve updates a running agent in place.
func (p *pass) serve(ctx context.Context) error {
	if err := p.prepare(ctx); err != nil {
		return err
	}
	if !p.prepared {
		return nil
	}
	if !p.current && p.keyed() && !p.needs.hold {
		if err := p.install(ctx, 1); err != nil {
			return err
		}
	}
	return p.nudge(ctx)
}

// install writes the envelope, and then the Deployment.
func (p *pass) install(ctx context.Context, replicas int32) error {
	w := p.agent.Workload
	files, err := kube.Current(ctx, p.Cluster, w.ConfigMap)
	if err != nil {
		return err
	}
	desired := w.Deployment.DeepCopy()
	desired.Spec.Replicas = &replicas
	if !kube.Applied(w.ConfigMap, files) || !kube.Applied(desired, p.deployment) {
		// Both were read before this, and are written only if they are unchanged
		// since. So a pass that is out of date can't put an older spec back.
		if err := p.confirmSpec(ctx); err != nil {
			return err
		}
		if _, err := kube.ApplyOver(ctx, p.Cluster, w.ConfigMap, files); err != nil {
			return err
		}
		if p.deployment, err = kube.ApplyOver(ctx, p.Cluster, desired, p.deployment); err != nil {
			return err
		}
	}
	if err := p.removeLeftovers(ctx, desired); err != nil || replicas == 0 {
		return err
	}
	p.current = true
	return p.role.installed(ctx, p)
}

// confirmSpec fails if the object or its Tailnet has changed since it was planned.
func (p *pass) confirmSpec(ctx context.Context) error {
	for _, planned := range []client.Object{p.role.object(), p.entry.Tailnet} {
		live := planned.DeepCopyObject().(client.Object)
		err := p.Cluster.Live.Get(ctx, client.ObjectKeyFromObject(planned), live)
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
func (p *pass) removeLeftovers(ctx context.Context, desired *appsv1.Deployment) error {
	have, patch := p.deployment.Spec.Template.Annotations, kube.IfUnchanged(p.deployment)
	surplus := slices.DeleteFunc(
		[]string{v1alpha1.AnnotationAgentConfigProtocol, v1alpha1.AnnotationAgentHTTPConfig, v1alpha1.AnnotationAgentTLSSource},
		func(marker string) bool { return have[marker] == "" || desired.Spec.Template.Annotations[marker] != "" })
	if len(surplus) == 0 && !p.deployment.Spec.Paused {
		return nil
	}
	p.deployment.Spec.Paused = false
	for _, marker := range surplus {
		delete(have, marker)
	}
	return p.Cluster.Patch(ctx, p.deployment, patch)
}
