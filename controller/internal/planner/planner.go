package planner

import (
	"context"
	"errors"
	"reflect"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/source/headscalecache"
)

// Planner holds the latest plan of each Tailnet.
type Planner struct {
	cluster  *kube.Cluster
	views    *headscalecache.Views
	settings plan.Settings
	// triggers has an entry for each installed kind but Tailnet.
	triggers map[string]*kube.Trigger

	mu    sync.Mutex
	plans map[string]*published
}

type published struct {
	entries map[plan.Ref]Entry
	// own is the Tailnet's own share of the plan.
	own tailnetShare
	// writeError is why the Tailnet's ConfigMaps could not be written.
	writeError string
	// throttledUntil is the earliest time for the next run. Only the Tailnet's runs use it.
	throttledUntil time.Time
}

// Entry is an object's share of a plan. One of its parts is set. Nothing
// in it may be changed.
type Entry struct {
	// Tailnet is nil if there is none. It has no status.
	Tailnet *v1alpha1.Tailnet
	Ingress *plan.Ingress
	Egress  *plan.Egress
	Site    *plan.Site
	Router  *plan.Router
	Grant   *plan.Grant
	// Headscale is why the server could not be used when the plan was made.
	Headscale plan.Problem
	// Nodes are those that had one of the object's tags.
	Nodes []headscale.Node

	part *plan.Part
}

// Pending reports whether the plan was made before Headscale had been tried.
// A status that was written from it would flap at each start of the controller.
func (e Entry) Pending() bool {
	return e.Tailnet != nil && e.Headscale.Reason == v1alpha1.ReasonNotObserved
}

// New returns a Planner for the kinds that are installed besides Tailnet.
func New(cluster *kube.Cluster, views *headscalecache.Views, settings plan.Settings, kinds []string) *Planner {
	p := &Planner{
		cluster:  cluster,
		views:    views,
		settings: settings,
		triggers: map[string]*kube.Trigger{},
		plans:    map[string]*published{},
	}
	for _, kind := range kinds {
		p.triggers[kind] = &kube.Trigger{}
	}
	return p
}

// Trigger is fired for each object of the kind whose Entry has changed. It is
// nil for a kind that is not installed.
func (p *Planner) Trigger(kind string) *kube.Trigger { return p.triggers[kind] }

// Wake has an object reconciled.
func (p *Planner) Wake(ref plan.Ref) { p.triggers[ref.Kind].Fire(ref.Namespace, ref.Name) }

// Entry returns the plan for this very generation of an object. If there is
// none yet, the object is woken when there is.
func (p *Planner) Entry(tailnet, kind string, object client.Object) (Entry, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.plans[tailnet] == nil {
		return Entry{}, false
	}
	ref := plan.Ref{Kind: kind, Namespace: object.GetNamespace(), Name: object.GetName()}
	entry, ok := p.plans[tailnet].entries[ref]
	return entry, ok && entry.part.UID == object.GetUID() && entry.part.Generation == object.GetGeneration()
}

// WriteError says why a Tailnet's hosts or rendered policy could not be written.
func (p *Planner) WriteError(tailnet string) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.plans[tailnet] == nil {
		return ""
	}
	return p.plans[tailnet].writeError
}

func (p *Planner) throttleLeft(tailnet string) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.plans[tailnet] == nil {
		return 0
	}
	return time.Until(p.plans[tailnet].throttledUntil)
}

// Reconcile plans the Tailnet that the request names, whether or not it exists.
func (p *Planner) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	name := request.Name
	started := time.Now()
	if wait := p.throttleLeft(name); wait > 0 {
		return reconcile.Result{RequeueAfter: wait}, nil
	}
	input, err := p.Read(ctx, name)
	if err != nil {
		return reconcile.Result{}, err
	}
	result := plan.Plan(input.Objects, input.Observed, time.Now())
	shares := entries(result, input)
	next := &published{entries: shares, own: shareOf(result, shares), writeError: p.WriteError(name)}
	p.publish(name, next)
	next.throttledUntil = ThrottleUntil(started, result)
	if result.Tailnet == nil {
		return reconcile.Result{}, nil
	}
	err = errors.Join(
		p.writeConfigMap(ctx, result.Tailnet, plan.RoleTags, result.TagsConfigMap),
		p.writeConfigMap(ctx, result.Tailnet, plan.RoleHosts, result.HostsConfigMap),
	)
	// Without a whole render there is nothing better to review than the last one.
	rendered := result.RenderedConfigMap
	if result.Policy == nil ||
		rendered != nil && (!input.Partial(result) || input.Objects.ConfigMaps[rendered.Name] == nil) {
		err = errors.Join(err, p.writeConfigMap(ctx, result.Tailnet, plan.RoleRendered, rendered))
	}
	if !kube.Raced(err) {
		p.noteWriteError(name, next, err)
	}
	return kube.Finish(0, err)
}

func (p *Planner) publish(tailnet string, next *published) {
	p.mu.Lock()
	last := p.plans[tailnet]
	p.plans[tailnet] = next
	if len(next.entries) == 0 && !next.own.exists {
		delete(p.plans, tailnet)
	}
	p.mu.Unlock()
	if last == nil {
		last = &published{}
	}
	for ref, entry := range next.entries {
		if !reflect.DeepEqual(entry, last.entries[ref]) {
			p.Wake(ref)
		}
	}
	if !reflect.DeepEqual(next.own, last.own) {
		p.views.Wanted.Fire("", tailnet)
	}
}

func (p *Planner) noteWriteError(tailnet string, current *published, err error) {
	text := ""
	if err != nil {
		text = err.Error()
	}
	p.mu.Lock()
	changed := current.writeError != text
	current.writeError = text
	p.mu.Unlock()
	if changed {
		p.views.Wanted.Fire("", tailnet)
	}
}

// writeConfigMap writes one of a Tailnet's ConfigMaps, which may be nil, and
// removes the others that have its role, unless one was made the base.
func (p *Planner) writeConfigMap(
	ctx context.Context, tailnet *v1alpha1.Tailnet, role string, desired *corev1.ConfigMap,
) error {
	if desired != nil {
		if _, err := kube.Apply(ctx, p.cluster, desired); err != nil {
			return err
		}
	}
	labels := plan.Ref{Kind: v1alpha1.KindTailnet, Name: tailnet.Name}.Labels()
	labels[plan.LabelRole] = role
	existing, err := kube.Items(ctx, p.cluster, &corev1.ConfigMapList{},
		client.InNamespace(p.cluster.Namespace), client.MatchingLabels(labels))
	for _, other := range existing {
		name := other.GetName()
		if name != tailnet.Spec.Policy.BaseConfigMap && (desired == nil || name != desired.Name) {
			err = errors.Join(err, p.cluster.Remove(ctx, other))
		}
	}
	return err
}
