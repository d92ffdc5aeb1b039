package diagnosis

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/cli/inquiry"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

// The reasons of what an upgrade will do.
const (
	reasonImagePinned = "ImagePinned"
	reasonLosesAccess = "LosesAccess"
	reasonNotCompared = "AccessNotCompared"
)

// upgradeWarnings says what will happen when agents begin to check their callers. Pinned images come first.
func (s *Snapshot) upgradeWarnings(only string, now time.Time) []object {
	plans := map[string]*plan.Result{}
	for name, in := range s.Upgrade.Tailnets {
		plans[name] = plan.Plan(in.Objects, in.Observed, now)
	}
	all := s.pinnedImages(only)
	for _, in := range pointers(s.Ingresses.Items) {
		tailnet := in.Spec.TailnetRef.Name
		if !s.Upgrade.Pending[ingressRef(in)] || only != "" && tailnet != only {
			continue
		}
		if warnings := accessWarnings(in, s.Upgrade.Tailnets[tailnet], plans[tailnet]); len(warnings) > 0 {
			all = append(all, object{Ref: ingressRef(in), For: s.nodeFor(in).Sources, Warnings: warnings})
		}
	}
	return all
}

func (s *Snapshot) pinnedImages(only string) (pinned []object) {
	add := func(ref plan.Ref, field, image string) {
		if image == "" {
			return
		}
		pinned = append(pinned, object{Ref: ref, Warnings: []finding{{
			Link: LinkPod, Reason: reasonImagePinned,
			Message: fmt.Sprintf("%s is %s; an agent from an earlier release refuses the new envelope, "+
				"and stops serving", field, image),
			Fix: fmt.Sprintf("Before you upgrade the controller, remove `%s` or set it to the new release's image.",
				field),
		}}})
	}
	followsTailnet := map[string]bool{}
	note := func(ref plan.Ref, tailnet, image string) {
		if s.Upgrade.Pending[ref] && (only == "" || tailnet == only) {
			add(ref, "spec.image", image)
			followsTailnet[tailnet] = followsTailnet[tailnet] || image == ""
		}
	}
	for _, in := range pointers(s.Ingresses.Items) {
		note(ingressRef(in), in.Spec.TailnetRef.Name, in.Spec.Image)
	}
	for _, eg := range s.Egresses.Items {
		ref := plan.Ref{Kind: v1alpha1.KindTailnetEgress, Namespace: eg.Namespace, Name: eg.Name}
		note(ref, eg.Spec.TailnetRef.Name, eg.Spec.Image)
	}
	for _, t := range s.Tailnets.Items {
		if followsTailnet[t.Name] {
			add(plan.Ref{Kind: v1alpha1.KindTailnet, Name: t.Name}, "spec.proxy.image", t.Spec.Proxy.Image)
		}
	}
	return pinned
}

const keepAccess = "To keep someone, add them to `allowFrom`, give them a TailnetGrant, " +
	"or name the ingress's tag in a rule of the base policy."

// accessWarnings compares whom the policy lets connect today with whom the agent will admit. The
// result is nil if the Tailnet could not be planned.
func accessWarnings(in *v1alpha1.TailnetIngress, input TailnetInput, result *plan.Result) (warnings []finding) {
	notCompared := func(cause string) []finding {
		return []finding{{
			Link: LinkPolicy, Reason: reasonNotCompared, Fix: keepAccess,
			Message: fmt.Sprintf("whoever gets in today and is not in allowFrom (%s) will lose access; "+
				"they can't be listed, since %s", strings.Join(in.Spec.AllowFrom, ", "), cause),
		}}
	}
	if result == nil {
		return notCompared("you may not read the Tailnet and the controller's namespace")
	}
	i := slices.IndexFunc(result.Ingresses, func(p *plan.Ingress) bool { return p.Ref == ingressRef(in) })
	planned := result.Ingresses[i]
	if planned.Withdrawn || planned.Stopped {
		return []finding{{
			Link: LinkSpec, Reason: reasonLosesAccess, Message: "everyone will lose access: " + planned.Problem.Message,
			Fix: remedyFor(v1alpha1.KindTailnetIngress, planned.Problem.Reason).Fix,
		}}
	}
	today := comparison{reading: input.Observed.Headscale, node: (&inquiry.Node{Ingress: in}).Destination()}
	today.ingressTags = map[string]bool{}
	for _, other := range result.Ingresses {
		today.ingressTags[other.Tag] = true
	}
	switch rendered := result.Policy; {
	case today.reading != nil:
		today.policy = today.reading.Policy
	case rendered != nil && rendered.Document != nil && !rendered.WriteProblem.Exists():
		today.policy = rendered.Document
	default:
		return notCompared(fmt.Sprintf("Headscale could not be asked: %v", input.Unread))
	}
	for _, expose := range in.Spec.Exposes {
		if lost := today.lost(expose.Name, planned.Access); len(lost) > 0 {
			warnings = append(warnings, finding{
				Link: LinkPolicy, Reason: reasonLosesAccess, Fix: keepAccess,
				Message: fmt.Sprintf("these will lose access to the expose %s (%s): %s",
					expose.Name, cmp.Or(planned.Access.Routes[expose.Name].Ports...), strings.Join(lost, ", ")),
			})
		}
	}
	return warnings
}
