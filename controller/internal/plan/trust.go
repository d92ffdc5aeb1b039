package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
)

// A tenant can read their ingress's key, and join any client with it. That client may go wherever
// the policy lets the ingress's tag go.

// untrusted keeps the first key from an ingress whose tag would reach other nodes.
func (p *planner) untrusted(in *ingress, wildcards []policy.Wildcard) Problem {
	namespace := in.Ref.Namespace
	if len(wildcards) == 0 || p.trusts(namespace) || p.hasNode(in) {
		return Problem{}
	}
	cause := fmt.Sprintf("lets %s reach %s", wildcards[0].Source, wildcards[0].Destination)
	if p.live.Open() {
		cause = "allows everything"
	}
	return problemf(v1alpha1.ReasonNamespaceNotTrusted, "the live policy %s, so whoever can read this ingress's key "+
		"could reach other nodes with it; add %q to spec.trustedNamespaces of the Tailnet %s, or narrow the policy",
		cause, namespace, p.tailnet.Name)
}

func (p *planner) trusts(namespace string) bool {
	return namespace == p.settings.Namespace || matchAny(p.tailnet.Spec.TrustedNamespaces, namespace)
}

// wildcards returns those of the live policy, but for what an ingress or a router asks for. Those
// lead only to the object itself, and one tenant's allowFrom must not hold up the others' keys.
func (p *planner) wildcards() []policy.Wildcard {
	if p.live == nil {
		return nil
	}
	return slices.DeleteFunc(p.live.Wildcards(), func(w policy.Wildcard) bool {
		return p.result.Policy != nil && slices.ContainsFunc(p.result.Policy.Entries, func(e PolicyEntries) bool {
			return slices.ContainsFunc(e.Grants, w.In)
		})
	})
}

// refusesNewTag says why an ingress that has a node would get no key for another tag, in which case
// it must not give that node up.
func (p *planner) refusesNewTag(in *ingress) Problem {
	if _, enrolled := p.observed.Enrollments[in.Ref]; !enrolled || p.live == nil {
		return Problem{}
	}
	if p.enforced && p.base() != nil {
		return p.untrusted(in, p.base().Wildcards())
	}
	return cmp.Or(p.untrusted(in, p.live.Wildcards()), p.undeclared(in.Tag))
}
