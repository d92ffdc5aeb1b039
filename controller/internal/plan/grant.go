package plan

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"sync"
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
	// Hosts tie the hosts of its target to namespaces.
	Hosts []v1alpha1.GrantedHost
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
	// hosts are those of its target that it opens.
	hosts []grantedHost
	// unresolved names the sources that admit nobody.
	unresolved Problem
}

// entries returns the rules that let these of its sources connect.
func (g *grant) entries(sources []string) (all []policy.Grant) {
	switch target := g.object.Spec.Target; {
	case target.Tag != "":
		return []policy.Grant{{Src: sources, Dst: []string{target.Tag}, IP: texts.Of(g.ports())}}
	case len(target.Prefixes) > 0:
		return []policy.Grant{{Src: sources, Dst: texts.Of(parsePrefixes(target.Prefixes...)), IP: texts.Of(g.ports())}}
	}
	ports := map[string][]policy.Port{}
	for _, host := range g.hosts {
		ports[host.ingress.Tag] = append(ports[host.ingress.Tag], host.ports...)
	}
	for _, tag := range slices.Sorted(maps.Keys(ports)) {
		all = append(all, policy.Grant{Src: sources, Dst: []string{tag}, IP: texts.Of(sortedPorts(ports[tag]))})
	}
	return all
}

// entriesOf returns all that a grant has in the policy for these of its sources.
func (p *planner) entriesOf(g *grant, sources []string) []policy.Grant {
	all := g.entries(sources)
	if len(all) == 0 {
		return nil
	}
	for _, rt := range p.resolversOf(g) {
		all = append(all, rt.dnsGrant(sources))
	}
	return all
}

// resolversOf returns the routers that answer a name of the grant's target. The names of a site's machines are
// not known, so any router may have them.
func (p *planner) resolversOf(g *grant) (all []*router) {
	names := g.object.Spec.Target.Hosts
	if g.ingress != nil {
		names = g.ingress.Names
	}
	for _, rt := range p.routers {
		zones := append(ZonesOf(rt.object), DomainNames(p.tailnet.Spec.DNS)...)
		answers := len(names) == 0 || len(OutsideZones(names, zones)) < len(names)
		if answers && rt.serving() && len(rt.DNSAddresses) > 0 {
			all = append(all, rt)
		}
	}
	return all
}

func (g *grant) ports() (ports []policy.Port) {
	for _, port := range slices.Compact(slices.Sorted(slices.Values(g.object.Spec.Ports))) {
		ports = append(ports, policyPort(v1alpha1.ProtocolTCP, port))
	}
	return ports
}

// admitGrants withdraws the grants that let nobody in just now.
func (p *planner) admitGrants() {
	published := sync.OnceValue(p.publishedNames)
	for _, g := range p.grants {
		// An expired grant needs its hosts too, to tell whether it has left the policy.
		var closedHost Problem
		if len(g.object.Spec.Target.Hosts) > 0 {
			closedHost = p.findHosts(g, published())
		}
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
		if len(g.hosts) > 0 {
			// One host's trouble does not close the others.
			g.Problem = closedHost
			g.admitToHosts()
		} else if closedHost.Exists() {
			g.withdraw(closedHost)
		} else if problem := p.findTarget(g); problem.Exists() {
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
	return p.closedToGrants(g.ingress)
}

// closedToGrants says why no grant can lead to an ingress just now.
func (p *planner) closedToGrants(in *ingress) Problem {
	if in.refusesAll() {
		return problemf(v1alpha1.ReasonTargetUnknown, "%s refuses everyone just now; see its conditions", in.Ref)
	}
	if other := another(in.Ref, p.tagHolders[in.Tag]); other != "" {
		return problemf(v1alpha1.ReasonTargetUnknown,
			"%s would still lead to %s, which had it before %s; wait until that node is removed",
			in.Tag, other, in.Ref)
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
	leftOut := func(in *ingress) bool {
		if in == nil || r.declared[in.Tag] {
			return false
		}
		r.problems[&g.Part] = problemf(v1alpha1.ReasonTargetUnknown,
			"%s is left out of the policy; see its conditions", in.Ref)
		return true
	}
	if leftOut(g.ingress) {
		return
	}
	declared := *g
	declared.hosts = slices.DeleteFunc(slices.Clone(g.hosts), func(h grantedHost) bool { return leftOut(h.ingress) })
	for _, entry := range r.entriesOf(&declared, r.known(&g.Part, "spec.sources", g.object.Spec.Sources)) {
		e.grant(entry)
	}
}

// setGrantConditions sets the conditions of each grant from the live policy.
func (p *planner) setGrantConditions() {
	for _, g := range p.grants {
		switch problem := cmp.Or(g.Problem, g.PolicyProblem); {
		case problem.Reason == v1alpha1.ReasonExpired && !p.isLeftToAgents(g) && p.lingers(g):
			g.set(v1alpha1.ConditionReady, metav1.ConditionFalse, problemf(v1alpha1.ReasonExpiryPending,
				"it expired at %s, but has not been seen to leave the live policy; "+
					"see the Tailnet's condition PolicyApplied", g.ExpiresAt.Format(time.RFC3339)))
		case problem.Exists():
			g.set(v1alpha1.ConditionReady, metav1.ConditionFalse, problem)
		case p.live == nil:
			g.set(v1alpha1.ConditionReady, metav1.ConditionUnknown, notObserved)
		case !p.enforced:
			p.judgeByLivePolicy(g)
		case slices.ContainsFunc(p.entriesOf(g, g.object.Spec.Sources), p.liveLacks):
			g.set(v1alpha1.ConditionReady, metav1.ConditionFalse, policyPending)
		default:
			g.set(v1alpha1.ConditionReady, metav1.ConditionTrue, cmp.Or(g.unresolved,
				problemf(v1alpha1.ReasonGranted, "the live policy has the grant")))
		}
	}
}

func (p *planner) liveLacks(entry policy.Grant) bool { return !p.live.Says(entry) }

// judgeByLivePolicy sets the condition of a grant whose entries we do not write. It names those that are missing.
func (p *planner) judgeByLivePolicy(g *grant) {
	var connecting, resolving PolicyEntries
	if g.ingress != nil {
		connecting.grant(p.missingEntry(g, g.ingress, g.ports()))
	}
	for _, host := range g.hosts {
		connecting.grant(p.missingEntry(g, host.ingress, host.needed))
	}
	for _, rt := range p.resolversOf(g) {
		server := policy.Destination{Tags: rt.Tags, Addrs: rt.DNSAddresses}
		resolving.grant(rt.dnsGrant(p.keptOut(g, server, []policy.Port{PortDNS})))
	}
	switch {
	case len(connecting.Grants) > 0:
		problem := p.notWriter()
		problem.Message += "; or add it yourself: " + p.askFor(append(connecting.Grants, resolving.Grants...)).Message
		g.set(v1alpha1.ConditionReady, metav1.ConditionFalse, problem)
	case len(resolving.Grants) > 0:
		g.set(v1alpha1.ConditionReady, metav1.ConditionTrue, cmp.Or(g.unresolved, problemf(v1alpha1.ReasonDNSNotGranted,
			"the sources can connect, but can't ask the router for the names: %s", p.askFor(resolving.Grants).Message)))
	default:
		g.set(v1alpha1.ConditionReady, metav1.ConditionTrue, cmp.Or(g.unresolved,
			problemf(v1alpha1.ReasonGranted, "the live policy lets the sources connect, and the agent admits them")))
	}
}

// missingEntry has those of a grant's sources that the live policy keeps from one of the ports of an ingress.
func (p *planner) missingEntry(g *grant, in *ingress, ports []policy.Port) policy.Grant {
	node := policy.Destination{Tags: []string{in.Tag}, Addrs: p.addressesOf(&in.Agent)}
	return policy.Grant{Src: p.keptOut(g, node, ports), Dst: node.Tags, IP: texts.Of(ports)}
}

// keptOut returns those of a grant's sources that the live policy keeps from one of the ports.
func (p *planner) keptOut(g *grant, to policy.Destination, ports []policy.Port) []string {
	return slices.DeleteFunc(slices.Clone(g.object.Spec.Sources), func(source string) bool {
		return !slices.ContainsFunc(ports, func(port policy.Port) bool {
			return !p.live.AllowsAny(p.resolver.Spellings(source), to, port)
		})
	})
}

// isLeftToAgents reports whether the policy is its owner's to keep, and the agents alone end the grant.
func (p *planner) isLeftToAgents(g *grant) bool {
	target := g.object.Spec.Target
	unguarded := func(in *ingress) bool { return in.Tag == target.Tag && p.hasUnguarded(&in.Agent) }
	return p.tailnet.Spec.Policy.Mode != v1alpha1.PolicyModeApply && len(target.Prefixes) == 0 &&
		(target.Tag == "" || !slices.ContainsFunc(p.ingresses, unguarded))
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
	return slices.ContainsFunc(p.entriesOf(g, g.object.Spec.Sources), func(whole policy.Grant) bool {
		return hasPiece(whole, func(piece policy.Grant) bool {
			return p.live.Says(piece) && (rendered == nil || !rendered.Says(piece))
		})
	})
}

// hasPiece reports whether one source, destination and port of an entry is as wanted.
func hasPiece(whole policy.Grant, wanted func(policy.Grant) bool) bool {
	for src := range slices.Chunk(whole.Src, 1) {
		for dst := range slices.Chunk(whole.Dst, 1) {
			for ip := range slices.Chunk(whole.IP, 1) {
				if wanted(policy.Grant{Src: src, Dst: dst, IP: ip}) {
					return true
				}
			}
		}
	}
	return false
}
