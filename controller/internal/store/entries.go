package store

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/source/objects"
)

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

// entries shares a plan out. An entry has all that its reconciler acts on, and
// no more, so that it changes just when there may be something to do.
func entries(result *plan.Result, input objects.Input) map[plan.Ref]Entry {
	common := Entry{Headscale: input.Snapshot.Problem}
	if t := result.Tailnet; t != nil {
		common.Tailnet = &v1alpha1.Tailnet{
			ObjectMeta: metav1.ObjectMeta{Name: t.Name, UID: t.UID, Generation: t.Generation},
			Spec:       t.Spec,
		}
	}
	tagged := map[string][]headscale.Node{}
	for _, node := range input.Snapshot.Nodes() {
		for _, tag := range node.Tags {
			tagged[tag] = append(tagged[tag], node)
		}
	}
	all := map[plan.Ref]Entry{}
	add := func(entry Entry, part *plan.Part, tags ...string) {
		entry.Tailnet = common.Tailnet
		entry.Headscale = common.Headscale
		entry.part = part
		for _, tag := range tags {
			entry.Nodes = append(entry.Nodes, tagged[tag]...)
		}
		all[part.Ref] = entry
	}
	for _, in := range result.Ingresses {
		add(Entry{Ingress: in}, &in.Part, in.Tag)
	}
	for _, eg := range result.Egresses {
		add(Entry{Egress: eg}, &eg.Part, eg.Tag)
	}
	for _, s := range result.Sites {
		add(Entry{Site: s}, &s.Part)
	}
	for _, router := range result.Routers {
		add(Entry{Router: router}, &router.Part, router.Tags...)
	}
	for _, g := range result.Grants {
		add(Entry{Grant: g}, &g.Part)
	}
	return all
}
