package store

import (
	"cmp"
	"reflect"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/source/objects"
)

// Plan is a Tailnet's whole plan, with what it was made from. Nothing in it may be changed.
type Plan struct {
	*plan.Result
	Input objects.Input

	entries map[plan.Ref]Entry
}

// Store is safe for concurrent use.
type Store struct {
	// ForPolicy and ForConfigMaps are fired for a Tailnet whenever it has a new Plan.
	ForPolicy, ForConfigMaps kube.Trigger
	// ForNodes is fired for each generated ingress whose Node has changed, and ForSources, by kind, for each
	// Ingress, Service and Gateway whose translation has.
	ForNodes   kube.Trigger
	ForSources map[string]*kube.Trigger
	// ForStatuses is fired for each object of Gateway API whose status may have changed. The name is Kind/name.
	ForStatuses kube.Trigger
	// triggers has an entry for each installed kind but Tailnet.
	triggers map[string]*kube.Trigger

	mu          sync.Mutex
	plans       map[string]Plan
	translation translation
}

// New returns a Store for the kinds that are installed besides Tailnet.
func New(kinds []string) *Store {
	s := &Store{triggers: map[string]*kube.Trigger{}, plans: map[string]Plan{}}
	s.ForSources = map[string]*kube.Trigger{plan.KindIngress: {}, plan.KindService: {}, plan.KindGateway: {}}
	for _, kind := range kinds {
		s.triggers[kind] = &kube.Trigger{}
	}
	return s
}

// Trigger is fired for each object of the kind whose Entry has changed. It is
// nil for a kind that is not installed.
func (s *Store) Trigger(kind string) *kube.Trigger { return s.triggers[kind] }

// Wake has an object reconciled.
func (s *Store) Wake(ref plan.Ref) { s.triggers[ref.Kind].Fire(ref.Namespace, ref.Name) }

// Plan returns a Tailnet's latest plan. Its Result is nil if there is none.
func (s *Store) Plan(tailnet string) Plan {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.plans[tailnet]
}

// Entry returns the plan for this very generation of an object. If there is
// none yet, the object is woken when there is.
func (s *Store) Entry(tailnet, kind string, object client.Object) (Entry, bool) {
	ref := plan.Ref{Kind: kind, Namespace: object.GetNamespace(), Name: object.GetName()}
	entry, ok := s.Plan(tailnet).entries[ref]
	return entry, ok && entry.part.UID == object.GetUID() && entry.part.Generation == object.GetGeneration()
}

// Publish replaces a Tailnet's plan.
func (s *Store) Publish(input objects.Input, result *plan.Result) {
	tailnet := input.Objects.TailnetName
	next := Plan{Result: result, Input: input, entries: entries(result, input)}
	s.mu.Lock()
	last := s.plans[tailnet]
	s.plans[tailnet] = next
	if len(next.entries) == 0 && input.Tailnet == nil {
		delete(s.plans, tailnet)
	}
	s.mu.Unlock()
	for ref, entry := range next.entries {
		if !reflect.DeepEqual(entry, last.entries[ref]) {
			s.Wake(ref)
			if entry.Ingress != nil {
				s.wakeSourcesOf(last.entries[ref].Ingress, entry.Ingress)
			}
		}
	}
	s.ForPolicy.Fire("", tailnet)
	s.ForConfigMaps.Fire("", tailnet)
}

// wakeSourcesOf is for a generated ingress, whose plan has problems of its sources.
func (s *Store) wakeSourcesOf(was, is *plan.Ingress) {
	node, _ := s.Node(types.NamespacedName{Namespace: is.Ref.Namespace, Name: is.Ref.Name})
	for _, source := range node.Sources {
		s.WakeSource(source)
	}
	if before := cmp.Or(was, &plan.Ingress{}).SourceProblems; !slices.Equal(before, is.SourceProblems) {
		for _, problem := range slices.Concat(before, is.SourceProblems) {
			s.WakeSource(problem.Source)
		}
	}
}
