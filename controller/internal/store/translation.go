package store

import (
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/translator"
	"github.com/tailmoor/tailmoor/controller/internal/translator/gatewayapi"
)

// translation is a [translator.Result] by name.
type translation struct {
	sources  map[plan.Ref]translator.Translation
	nodes    map[types.NamespacedName]translator.Node
	routings map[plan.Ref]*plan.Routing
	statuses map[plan.Ref]*gatewayapi.Status
}

func (s *Store) lastTranslation() translation {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.translation
}

// Routings is nil until the first translation.
func (s *Store) Routings() map[plan.Ref]*plan.Routing { return s.lastTranslation().routings }

// Source returns what an Ingress, a Service or a Gateway comes to, if it concerns us.
func (s *Store) Source(ref plan.Ref) (translator.Translation, bool) {
	t, ok := s.lastTranslation().sources[ref]
	return t, ok
}

// Node returns what is to become of a generated ingress.
func (s *Store) Node(name types.NamespacedName) (translator.Node, bool) {
	node, ok := s.lastTranslation().nodes[name]
	return node, ok
}

// Status is nil unless the object is one of Gateway API that concerns us.
func (s *Store) Status(ref plan.Ref) *gatewayapi.Status { return s.lastTranslation().statuses[ref] }

// WakeSource has an Ingress, a Service or an object of Gateway API reconciled.
func (s *Store) WakeSource(ref plan.Ref) {
	if trigger := s.ForSources[ref.Kind]; trigger != nil {
		trigger.Fire(ref.Namespace, ref.Name)
	}
	if s.Status(ref) != nil {
		s.ForStatuses.Fire(ref.Namespace, ref.Kind+"/"+ref.Name)
	}
}

// PublishTranslation replaces the translation. It returns the Tailnets whose routings have changed.
func (s *Store) PublishTranslation(result translator.Result) (tailnets []string) {
	next := translation{
		sources:  map[plan.Ref]translator.Translation{},
		nodes:    map[types.NamespacedName]translator.Node{},
		routings: result.Routings(),
		statuses: result.Statuses,
	}
	for _, t := range result.Sources {
		next.sources[t.Source] = t
	}
	for _, node := range result.Nodes {
		next.nodes[node.Name] = node
	}
	s.mu.Lock()
	last := s.translation
	s.translation = next
	s.mu.Unlock()
	for _, ref := range slices.Concat(differing(last.sources, next.sources), differing(last.statuses, next.statuses)) {
		s.WakeSource(ref)
	}
	for _, name := range differing(last.nodes, next.nodes) {
		s.ForNodes.Fire(name.Namespace, name.Name)
		if was, is := last.nodes[name], next.nodes[name]; !reflect.DeepEqual(was.Routing, is.Routing) {
			tailnets = slices.Concat(tailnets, was.Tailnets(), is.Tailnets())
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(tailnets)))
}

// differing returns the keys that only one map has, or that have another value in each.
func differing[K comparable, V any](before, after map[K]V) (keys []K) {
	for key, value := range after {
		if !reflect.DeepEqual(before[key], value) {
			keys = append(keys, key)
		}
	}
	for key := range before {
		if _, stays := after[key]; !stays {
			keys = append(keys, key)
		}
	}
	return keys
}
