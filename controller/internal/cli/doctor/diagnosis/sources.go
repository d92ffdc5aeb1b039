package diagnosis

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/translator"
	"github.com/tailmoor/tailmoor/controller/internal/translator/gatewayapi"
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

// sources returns the objects of standard kinds of which there is something to say. With a name, it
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
		// What becomes of these depends on objects that may not have been read.
		unsure := t.Source.Kind == plan.KindGateway && t.Claimed ||
			t.OnGateway && (s.GatewaysHidden || s.Namespace != "")
		if only != "" && !inTailnet[t.Source] || unsure {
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
	return append(all, s.gatewayObjects(only)...)
}

// gatewayObjects returns those of Gateway API on which the controller has written that something is wrong.
func (s *Snapshot) gatewayObjects(only string) (all []object) {
	for _, stored := range s.GatewayObjects {
		o := object{Ref: gatewayapi.RefOf(stored)}
		problems := gatewayapi.Problems(stored)
		status := s.Translated.Statuses[o.Ref]
		if status == nil && !s.GatewaysHidden && s.Namespace == "" {
			problems = translator.Unattached(stored)
		}
		if len(problems) == 0 || only != "" && !s.isInTailnet(status, only) {
			continue
		}
		// A Gateway has the same conditions, whoever writes them.
		if status == nil && !strings.HasSuffix(o.Kind, "Route") {
			continue
		}
		for i, problem := range problems {
			found := finding{Link: LinkSpec, Reason: problem.Reason, Message: problem.Message,
				Fix: "Correct what the message names. The rest of the Gateway goes on serving."}
			if i == 0 {
				o.Problem = &found
			} else {
				o.Warnings = append(o.Warnings, found)
			}
		}
		all = append(all, o)
	}
	return all
}

// isInTailnet reports whether one of an object's Gateways has its node there. The status may be nil.
func (s *Snapshot) isInTailnet(status *gatewayapi.Status, tailnet string) bool {
	if status == nil {
		return false
	}
	gateways := []types.NamespacedName{status.Gateway}
	for _, parent := range status.Parents {
		gateways = append(gateways, parent.Gateway)
	}
	return slices.ContainsFunc(s.Ingresses.Items, func(in v1alpha1.TailnetIngress) bool {
		source, _ := plan.SourceOf(&in)
		return plan.IsGateway(&in) && in.Spec.TailnetRef.Name == tailnet &&
			slices.Contains(gateways, types.NamespacedName{Namespace: source.Namespace, Name: source.Name})
	})
}
