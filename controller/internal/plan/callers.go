package plan

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
	"github.com/tailmoor/tailmoor/envelope"
)

// Access is who may use an ingress or an egress, as its agent is told.
type Access struct {
	Callers []envelope.Callers
	// Targets has an entry for each expose that admits anybody, by its name.
	Targets map[string]TargetAccess
	// ConsumerNamespaces are an egress's.
	ConsumerNamespaces []string
}

// TargetAccess is who may use one expose.
type TargetAccess struct {
	envelope.Access
	Port       policy.Port
	Restricted bool
}

// Guard returns the envelope with this access in place of any that it had. The envelope may be of an
// earlier spec: a target that the present one lacks then admits nobody.
func (a Access) Guard(e envelope.Envelope) envelope.Envelope {
	e.Callers = a.Callers
	e.Targets = slices.Clone(e.Targets)
	for i := range e.Targets {
		target := &e.Targets[i]
		target.Access = &envelope.Access{}
		if planned := a.Targets[target.Name]; planned.Port == portOfTarget(*target) {
			target.Access = &planned.Access
			target.Restricted = planned.Restricted
		}
	}
	if e.Egress != nil {
		e.Egress = &envelope.Egress{Targets: e.Egress.Targets, ConsumerNamespaces: a.ConsumerNamespaces}
	}
	return e
}

func portOfTarget(target envelope.Target) policy.Port {
	if target.Mode == envelope.ModeUDP {
		return policyPort(v1alpha1.ProtocolUDP, int32(target.Port))
	}
	return policyPort(v1alpha1.ProtocolTCP, int32(target.Port))
}

// An admission lets one source use an expose.
type admission struct {
	source string
	// until is zero unless it comes from a grant that expires.
	until time.Time
}

// name is that of its set of callers.
func (a admission) name() string {
	if a.until.IsZero() {
		return a.source
	}
	return a.source + " until " + a.until.Format(time.RFC3339)
}

// resolveCallers works out whom each agent admits.
func (p *planner) resolveCallers() {
	declarations := p.live
	if p.enforced && p.base() != nil {
		declarations = p.base()
	}
	resolver := NewResolver(declarations, p.observed.Headscale)
	for _, in := range p.ingresses {
		in.refusesAll = in.Stopped || in.object.Suspended()
		if !in.Withdrawn && !in.refusesAll {
			p.resolveCallersOf(in, resolver)
		}
	}
	for _, g := range p.grants {
		g.unresolved = unresolved(resolver, g.object.Spec.Sources)
	}
	for _, eg := range p.egresses {
		eg.Access.ConsumerNamespaces = ConsumerNamespaces(eg.object.Spec)
	}
}

func (p *planner) resolveCallersOf(in *ingress, resolver *Resolver) {
	sets := map[string]envelope.Callers{}
	namesOf := func(admissions []admission) (names []string) {
		for _, a := range admissions {
			sets[a.name()] = p.callersFor(in, a, resolver)
			names = append(names, a.name())
		}
		return sorted(names)
	}
	in.Access.Targets = map[string]TargetAccess{}
	for _, expose := range in.object.Spec.Exposes {
		target := TargetAccess{Port: policyPort(expose.Protocol, expose.Port), Restricted: len(expose.AllowFrom) > 0}
		target.Allow = namesOf(p.admissions(in, expose))
		target.RestrictedTo = namesOf(permanently(in.restrictedTo(expose.Name)))
		in.Access.Targets[expose.Name] = target
	}
	for _, name := range slices.Sorted(maps.Keys(sets)) {
		in.Access.Callers = append(in.Access.Callers, sets[name])
	}
	own := slices.Clone(in.sources)
	for _, host := range in.restricted {
		own = append(own, host.sources...)
	}
	in.unresolved = unresolved(resolver, own)
}

// callersFor falls back on the last answer while Headscale can't be read.
func (p *planner) callersFor(in *ingress, a admission, resolver *Resolver) envelope.Callers {
	callers, err := resolver.Resolve(a.source)
	if errors.Is(err, ErrNotObserved) {
		in.awaitsReading = true
		last := p.observed.Callers[in.Ref]
		if i := slices.IndexFunc(last, func(set envelope.Callers) bool { return set.Name == a.name() }); i >= 0 {
			callers = last[i]
		}
	}
	callers.Name = a.name()
	callers.Until = a.until
	return callers
}

// admissions lists all that lets somebody use an expose. The expose's own allowFrom narrows it.
func (p *planner) admissions(in *ingress, expose v1alpha1.Expose) []admission {
	port := policyPort(expose.Protocol, expose.Port)
	all := permanently(in.sources)
	if base := p.base(); base != nil {
		all = append(all, permanently(base.SourcesNaming(in.Tag, port))...)
	}
	for _, g := range p.grants {
		if g.Withdrawn || g.ingress != in || !slices.Contains(g.ports(), port) {
			continue
		}
		for _, source := range g.object.Spec.Sources {
			all = append(all, admission{source: source, until: g.ExpiresAt})
		}
	}
	for _, eg := range p.egresses {
		if p.targets(eg, in, expose) {
			all = append(all, admission{source: eg.Tag})
		}
	}
	return all
}

func permanently(sources []string) (all []admission) {
	for _, source := range sources {
		all = append(all, admission{source: source})
	}
	return all
}

// targets reports whether one of the egress's targets is the expose. A target that names the node
// and not a host stands for the ingress's main host.
func (p *planner) targets(eg *egress, in *ingress, expose v1alpha1.Expose) bool {
	for i, to := range eg.destinations {
		isNode := to.tag == in.Tag || to.literal.IsValid() && slices.Contains(p.addressesOf(&in.Agent), to.literal)
		if !isNode || to.port != policyPort(expose.Protocol, expose.Port) {
			continue
		}
		host := eg.object.Spec.Targets[i].Address
		if !slices.Contains(in.Names, host) {
			host = in.DNSName
		}
		names := exposeNames(in.object, expose, p.tailnet.Spec.DNS)
		if !isHTTP(expose) || host == names.DNSName || slices.Contains(names.DNSAliases, host) {
			// The last holder of the egress's tag may still have a node.
			return !predecessor(eg.Ref, p.tagHolders[eg.Tag]).Exists()
		}
	}
	return false
}

// unresolved names the first few sources that do not admit whom they seem to.
func unresolved(resolver *Resolver, sources []string) Problem {
	const most = 8
	var causes []string
	for _, source := range sorted(sources) {
		if _, err := resolver.Resolve(source); err != nil && !errors.Is(err, ErrNotObserved) && len(causes) < most {
			causes = append(causes, fmt.Sprintf("%s (%v)", source, err))
		}
	}
	if len(causes) == 0 {
		return Problem{}
	}
	return problemf(v1alpha1.ReasonSourceUnresolved,
		"what can't be resolved admits nobody: %s", strings.Join(causes, ", "))
}

// setAccessEnforced says whether the agent keeps everybody else out.
func (p *planner) setAccessEnforced(in *ingress) {
	if p.hasUnguarded(&in.Agent) {
		in.set(v1alpha1.ConditionAccessEnforced, metav1.ConditionFalse, problemf(v1alpha1.ReasonUpgradePending,
			"until it is given a newer image, the agent admits all whom the live policy lets connect, "+
				"whatever spec.allowFrom says"))
		return
	}
	in.set(v1alpha1.ConditionAccessEnforced, metav1.ConditionTrue, cmp.Or(in.unresolved,
		problemf(v1alpha1.ReasonRestricted, "the agent checks every caller, whatever the policy allows")))
}
