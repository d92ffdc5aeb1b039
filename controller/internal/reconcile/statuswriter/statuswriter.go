package statuswriter

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
	"github.com/tailmoor/tailmoor/controller/internal/store"
	"github.com/tailmoor/tailmoor/controller/internal/texts"
)

// Reconcilers reconcile those of the two kinds that are installed.
type Reconcilers struct {
	Cluster *kube.Cluster
	Store   *store.Store
}

// Register has the manager run them.
func (r *Reconcilers) Register(mgr manager.Manager) error {
	subjects := map[string]func() subject{v1alpha1.KindTailnetSite: newSite, v1alpha1.KindTailnetGrant: newGrant}
	for kind, read := range subjects {
		trigger := r.Store.Trigger(kind)
		if trigger == nil {
			continue
		}
		err := builder.ControllerManagedBy(mgr).For(read().object).WithOptions(kube.Workers(2)).
			WatchesRawSource(trigger).
			Complete(reconcile.Func(func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
				return kube.Finish(0, r.report(ctx, kind, request, read()))
			}))
		if err != nil {
			return err
		}
	}
	return nil
}

// A subject is an empty object of one kind, and the way to its fields.
type subject struct {
	object             client.Object
	tailnet            *string
	observedGeneration *int64
	conditions         *[]metav1.Condition
	// fill sets the kind's own status fields, and returns its conditions.
	fill func(store.Entry) condition.List
}

func newSite() subject {
	site := &v1alpha1.TailnetSite{}
	status := &site.Status
	fill := func(entry store.Entry) condition.List {
		if entry.Tailnet != nil {
			status.Tailnet = entry.Tailnet.Name
			status.Prefixes = texts.Of(entry.Site.Prefixes)
		}
		if entry.Site.Observed {
			status.RoutesAdvertised = texts.Of(entry.Site.Advertised)
			status.RoutesApproved = texts.Of(entry.Site.Approved)
		}
		return entry.Site.Conditions
	}
	return subject{site, &site.Spec.TailnetRef.Name, &status.ObservedGeneration, &status.Conditions, fill}
}

func newGrant() subject {
	grant := &v1alpha1.TailnetGrant{}
	status := &grant.Status
	fill := func(entry store.Entry) condition.List {
		if entry.Tailnet != nil {
			status.Hosts = entry.Grant.Hosts
		}
		return entry.Grant.Conditions
	}
	return subject{grant, &grant.Spec.TailnetRef.Name, &status.ObservedGeneration, &status.Conditions, fill}
}

func (r *Reconcilers) report(ctx context.Context, kind string, request reconcile.Request, s subject) error {
	if err := r.Cluster.Get(ctx, request.NamespacedName, s.object); err != nil {
		return client.IgnoreNotFound(err)
	}
	generation := s.object.GetGeneration()
	entry, planned := r.Store.Entry(*s.tailnet, kind, s.object)
	if !planned || entry.Pending() && *s.observedGeneration == generation {
		return nil
	}
	before := s.object.DeepCopyObject().(client.Object)
	old := *s.conditions
	*s.observedGeneration = generation
	*s.conditions = s.fill(entry).Replacing(old, generation)
	if err := r.Cluster.WriteStatus(ctx, before, s.object); err != nil {
		return err
	}
	r.Cluster.Announce(ctx, s.object, old, *s.conditions, v1alpha1.ConditionReady)
	return nil
}
