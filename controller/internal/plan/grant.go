package plan

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
	"github.com/tailmoor/tailmoor/controller/internal/texts"
)

// Grant is the plan for a TailnetGrant. Its one condition is Ready.
type Grant struct {
	Part
	// ExpiresAt is zero for a permanent grant.
	ExpiresAt time.Time
}

// Status sums the grant up. One that has expired did as it was meant to, so it
// is accepted, under that reason.
func (g *Grant) Status() Status {
	status := g.Part.Status()
	status.Accepted = status.Accepted || status.Reason == v1alpha1.ReasonExpired
	return status
}

type grant struct {
	*Grant
	object *v1alpha1.TailnetGrant
	// ingress is the one that has the target's tag.
	ingress *ingress
	// unresolved names the sources that admit nobody.
	unresolved Problem
}

// entry returns the grant as the policy would have it, for these of its sources.
func (g *grant) entry(sources []string) policy.Grant {
	spec := g.object.Spec
	entry := policy.Grant{Src: sources, Dst: texts.Of(parsePrefixes(spec.Target.Prefixes...))}
	if spec.Target.Tag != "" {
		entry.Dst = []string{spec.Target.Tag}
	}
	entry.IP = texts.Of(g.ports())
	return entry
}

func (g *grant) ports() (ports []policy.Port) {
	for _, port := range slices.Compact(slices.Sorted(slices.Values(g.object.Spec.Ports))) {
		ports = append(ports, policyPort(v1alpha1.ProtocolTCP, port))
	}
	return ports
}

// admitGrants withdraws the grants that let nobody in just now.
func (p *planner) admitGrants() {
	for _, g := range p.grants {
		expiry := g.object.Spec.ExpiresAt
		if expiry != nil {
			g.ExpiresAt = expiry.UTC()
		}
		switch {
		case g.Withdrawn:
			continue
		case expiry != nil && !p.now.Before(g.ExpiresAt):
			g.withdraw(problemf(v1alpha1.ReasonExpired,
				"it expired at %s; delete it, or set a later spec.expiresAt", g.ExpiresAt.Format(time.RFC3339)))
			continue
		case expiry != nil && (p.result.NextChange.IsZero() || g.ExpiresAt.Before(p.result.NextChange)):
			p.result.NextChange = g.ExpiresAt
		}
		if problem := p.findTarget(g); problem.Exists() {
			g.withdraw(problem)
		}
	}
}

// notWriter keeps grants out of a render that we do not write: in a copy made
// by hand they would never expire. An ingress's agent obeys its grants all the same.
func (p *planner) notWriter() Problem {
	why := "Headscale's version or policy mode allows no write; see the Tailnet's conditions"
	switch {
	case p.enforced:
		return Problem{}
	case p.result.Policy == nil:
		why = "its policy is off; set spec.policy.baseConfigMap, and spec.policy.mode to Apply"
	case p.result.Policy.WriteProblem.Exists():
		why = p.result.Policy.WriteProblem.Message
	}
	return problemf(v1alpha1.ReasonNotPolicyWriter,
		"the grant needs an entry in the policy, which the Tailnet %s does not write: %s", p.tailnet.Name, why)
}

func (p *planner) findTarget(g *grant) Problem {
	target := g.object.Spec.Target
	if target.Tag == "" {
		return cmp.Or(p.notWriter(), p.outsideSites(parsePrefixes(target.Prefixes...)))
	}
	i := slices.IndexFunc(p.ingresses, func(in *ingress) bool { return in.Tag == target.Tag })
	if i < 0 {
		return problemf(v1alpha1.ReasonTargetUnknown,
			"no accepted TailnetIngress of this Tailnet has %s; set spec.target.tag to the status.tag of one",
			target.Tag)
	}
	g.ingress = p.ingresses[i]
	if g.ingress.refusesAll() {
		return problemf(v1alpha1.ReasonTargetUnknown, "%s refuses everyone just now; see its conditions", g.ingress.Ref)
	}
	if other := another(g.ingress.Ref, p.tagHolders[target.Tag]); other != "" {
		return problemf(v1alpha1.ReasonTargetUnknown,
			"%s would still lead to %s, which had it before %s; wait until that node is removed",
			target.Tag, other, g.ingress.Ref)
	}
	return Problem{}
}

func (p *planner) outsideSites(prefixes []netip.Prefix) Problem {
	for _, prefix := range prefixes {
		holds := func(held netip.Prefix) bool { return held.Bits() <= prefix.Bits() && held.Contains(prefix.Addr()) }
		if !slices.ContainsFunc(p.sites, func(s *site) bool { return slices.ContainsFunc(s.Prefixes, holds) }) {
			return problemf(v1alpha1.ReasonTargetOutsideSites,
				"%s lies inside no prefix of a TailnetSite that is free of conflicts; narrow it, or declare the site",
				prefix)
		}
	}
	return Problem{}
}

func (r *render) grantEntries(g *grant, e *PolicyEntries) {
	if !r.enforced {
		return
	}
	if g.ingress != nil && !r.declared[g.ingress.Tag] {
		r.problems[&g.Part] = problemf(v1alpha1.ReasonTargetUnknown,
			"%s is left out of the policy; see its conditions", g.ingress.Ref)
		return
	}
	e.grant(g.entry(r.known(&g.Part, "spec.sources", g.object.Spec.Sources)))
}

// setGrantConditions sets the conditions of each grant from the live policy.
func (p *planner) setGrantConditions() {
	for _, g := range p.grants {
		switch problem := cmp.Or(g.Problem, g.PolicyProblem); {
		case problem.Reason == v1alpha1.ReasonExpired && p.lingers(g):
			g.set(v1alpha1.ConditionReady, metav1.ConditionFalse, problemf(v1alpha1.ReasonExpiryPending,
				"it expired at %s, but has not been seen to leave the live policy; "+
					"see the Tailnet's condition PolicyApplied", g.ExpiresAt.Format(time.RFC3339)))
		case problem.Exists():
			g.set(v1alpha1.ConditionReady, metav1.ConditionFalse, problem)
		case p.live == nil:
			g.set(v1alpha1.ConditionReady, metav1.ConditionUnknown, notObserved)
		case !p.enforced && !p.letsConnect(g):
			g.set(v1alpha1.ConditionReady, metav1.ConditionFalse, p.notWriter())
		case !p.enforced:
			g.set(v1alpha1.ConditionReady, metav1.ConditionTrue, cmp.Or(g.unresolved,
				problemf(v1alpha1.ReasonGranted,
					"the live policy lets the sources connect, and the agent admits them")))
		case !p.live.Says(g.entry(g.object.Spec.Sources)):
			g.set(v1alpha1.ConditionReady, metav1.ConditionFalse, policyPending)
		default:
			g.set(v1alpha1.ConditionReady, metav1.ConditionTrue, cmp.Or(g.unresolved,
				problemf(v1alpha1.ReasonGranted, "the live policy has the grant")))
		}
	}
}

// letsConnect reports whether the live policy lets all sources of a grant reach its ingress.
func (p *planner) letsConnect(g *grant) bool {
	node := policy.Destination{Tags: []string{g.ingress.Tag}, Addrs: p.addressesOf(&g.ingress.Agent)}
	for _, source := range g.object.Spec.Sources {
		for _, port := range g.ports() {
			if !p.live.Allows(source, node, port) {
				return false
			}
		}
	}
	return true
}

// lingers reports whether the live policy may have a piece of an expired grant
// that neither the base nor another object asks for.
func (p *planner) lingers(g *grant) bool {
	if p.live == nil {
		last := meta.FindStatusCondition(g.object.Status.Conditions, v1alpha1.ConditionReady)
		return last == nil || last.Reason != v1alpha1.ReasonExpired ||
			g.object.Status.ObservedGeneration != g.Generation
	}
	var rendered *policy.Document
	if p.result.Policy != nil {
		rendered = p.result.Policy.Document
	}
	if rendered != nil && rendered.Hash() == p.live.Hash() {
		return false
	}
	whole := g.entry(g.object.Spec.Sources)
	for src := range slices.Chunk(whole.Src, 1) {
		for dst := range slices.Chunk(whole.Dst, 1) {
			for ip := range slices.Chunk(whole.IP, 1) {
				piece := policy.Grant{Src: src, Dst: dst, IP: ip}
				if p.live.Says(piece) && (rendered == nil || !rendered.Says(piece)) {
					return true
				}
			}
		}
	}
	return false
}
