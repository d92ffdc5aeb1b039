package diagnosis

import "github.com/tailmoor/tailmoor/controller/api/v1alpha1"

// sources returns the Ingresses and Services of which there is something to say. With a name, it
// keeps to those that have a generated TailnetIngress in that Tailnet.
func (s *Snapshot) sources(only string) []object {
	var all []object
	for _, t := range s.Translations {
		if only != "" && (t.Generated == nil || t.Generated.Spec.TailnetRef.Name != only) {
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
