package plan

import (
	"fmt"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
)

// GrantEntries returns what a TailnetGrant has in the policy while all is well with it. Without a render, that is
// only what its spec spells out.
func GrantEntries(object *v1alpha1.TailnetGrant, rendered *Policy) []policy.Grant {
	if rendered != nil {
		for _, g := range rendered.planner.grants {
			if g.Ref.Name == object.Name {
				return rendered.planner.entriesOf(g, object.Spec.Sources)
			}
		}
	}
	return (&grant{object: object}).entries(object.Spec.Sources)
}

// explainHold tells the objects that wait for the policy why their Tailnet, though it is in Apply,
// writes none. What the live policy has is not for tenants to read, so that stays on the Tailnet.
func (p *planner) explainHold() {
	var cause string
	switch p.observed.Held {
	case v1alpha1.ReasonOverwriteHeld:
		cause = "holds its first write until spec.policy.overwriteHash is set"
	case v1alpha1.ReasonNotPolicyWriter:
		cause = "does not write the policy, because another Tailnet does"
	default:
		return
	}
	explain := func(reason string, message *string) {
		switch reason {
		case v1alpha1.ReasonPolicyPending, v1alpha1.ReasonTagUnknown, v1alpha1.ReasonNoGrant:
			*message = fmt.Sprintf("the Tailnet %s %s (PolicyApplied=False/%s): %s",
				p.tailnet.Name, cause, p.observed.Held, *message)
		}
	}
	var parts []*Part
	for _, a := range p.result.agents() {
		parts = append(parts, &a.Part)
		for _, r := range a.Replicas {
			explain(r.KeyProblem.Reason, &r.KeyProblem.Message)
		}
	}
	for _, g := range p.result.Grants {
		parts = append(parts, &g.Part)
	}
	for _, part := range parts {
		for i := range part.Conditions {
			explain(part.Conditions[i].Reason, &part.Conditions[i].Message)
		}
	}
}
