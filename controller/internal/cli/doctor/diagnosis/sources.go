package diagnosis

import (
	"slices"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/translator"
)

// nodeFor returns the translation of a generated ingress, or the zero value.
func (s *Snapshot) nodeFor(in *v1alpha1.TailnetIngress) translator.Node {
	if s.nodes == nil {
		s.nodes = map[plan.Ref]translator.Node{}
		for _, node := range s.Translated.Nodes {
			s.nodes[node.Ref()] = node
		}
	}
	return s.nodes[ingressRef(in)]
}

// sources returns the Ingresses and Services of which there is something to say. With a name, it
// keeps to those that have a generated TailnetIngress in that Tailnet.
func (s *Snapshot) sources(only string) []object {
	var all []object
	inTailnet := map[plan.Ref]bool{}
	for _, node := range s.Translated.Nodes {
		for _, source := range node.Sources {
			inTailnet[source] = inTailnet[source] || slices.Contains(node.Tailnets(), only)
		}
	}
	for _, t := range s.Translated.Sources {
		if only != "" && !inTailnet[t.Source] {
			continue
		}
		o := object{Ref: t.Source}
		if status := t.Status(); !status.Accepted {
			o.Problem = new(findingOf(o.Kind, status.Reason, status.Message))
		}
		for _, warning := range t.Warnings {
			found := findingOf(o.Kind, warning.Reason, warning.Message)
			if warning.Reason == v1alpha1.ReasonNodePortsOpen {
				found.Fix = t.CloseNodePorts
			}
			o.Warnings = append(o.Warnings, found)
		}
		if o.Problem != nil || len(o.Warnings) > 0 {
			all = append(all, o)
		}
	}
	return all
}
