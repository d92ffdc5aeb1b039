package plan

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
	"github.com/tailmoor/tailmoor/envelope"
)

// Access is who may use an ingress or an egress, as its agent is told.
type Access struct {
	Callers []envelope.Callers
	// Routes has an entry for each route that admits anybody, by its ID.
	Routes map[string]RouteAccess
	// ConsumerNamespaces are an egress's.
	ConsumerNamespaces []string
}

// RouteAccess is who may use one route.
type RouteAccess struct {
	envelope.Access
	Restricted bool
	// Ports and BackendTLS say which route it is meant for.
	Ports      []policy.Port
	BackendTLS []string
}

// Guard returns the envelope with this access in place of any that it had. The envelope may be of an
// earlier spec: a route that the present one lacks, or has with other TLS to its backends, admits nobody.
func (a Access) Guard(e envelope.Envelope) envelope.Envelope {
	e = e.LongForm()
	e.Callers = a.Callers
	e.Routes = slices.Clone(e.Routes)
	secured := backendTLS(e.Backends)
	for i := range e.Routes {
		route := &e.Routes[i]
		route.Access = &envelope.Access{}
		planned := a.Routes[route.ID]
		if slices.Equal(planned.Ports, portsOfRoute(e.Listeners, *route)) &&
			slices.Equal(planned.BackendTLS, secured.of(*route)) {
			route.Access = &planned.Access
			route.Restricted = planned.Restricted
		}
	}
	shareLongLists(&e)
	if e.Egress != nil {
		e.Egress = &envelope.Egress{Targets: e.Egress.Targets, ConsumerNamespaces: a.ConsumerNamespaces}
	}
	return e
}

// MaxListSize is the most bytes that a list of callers takes in each of the routes that have it.
const MaxListSize = 100

// manyRoutes is how many there may be before every list is shared that is longer than a shared one's name.
const manyRoutes = 256

func listName(text string) string { return "list " + shortDigest(text) }

// shareLongLists writes a longer list once, or each grant would grow every route.
func shareLongLists(e *envelope.Envelope) {
	e.Callers = slices.Clip(e.Callers)
	shared := map[string]bool{}
	longest := MaxListSize
	if len(e.Routes) > manyRoutes {
		longest = len(jsonText([]string{listName("")}))
	}
	share := func(list []string, longest int) []string {
		text := jsonText(list)
		if len(text) <= longest {
			return list
		}
		name := listName(text)
		if !shared[name] {
			shared[name] = true
			e.Callers = append(e.Callers, envelope.Callers{Name: name, Includes: list})
		}
		return []string{name}
	}
	uses := map[string]int{}
	for _, route := range e.Routes {
		if route.Restricted {
			uses[jsonText(route.Access.RestrictedTo)]++
		}
	}
	for i, route := range e.Routes {
		access := envelope.Access{Allow: share(route.Access.Allow, longest), RestrictedTo: route.Access.RestrictedTo}
		// A route has paid for its own list, and sharing one that no other has would only add to it.
		if route.Restricted && uses[jsonText(access.RestrictedTo)] > 1 {
			access.RestrictedTo = share(access.RestrictedTo, MaxListSize)
		}
		e.Routes[i].Access = &access
	}
}

// tlsByBackend has the backends that are spoken to in TLS, by name, each with its settings as text.
type tlsByBackend map[string]string

func backendTLS(backends []envelope.Backend) tlsByBackend {
	all := tlsByBackend{}
	for _, b := range backends {
		if b.TLS != nil {
			all[b.Name] = jsonText(b.TLS)
		}
	}
	return all
}

func (t tlsByBackend) of(route envelope.Route) (all []string) {
	for _, name := range BackendsOf(route) {
		if tls, secured := t[name]; secured {
			all = append(all, tls)
		}
	}
	return all
}

// resolveCallers works out whom each agent admits.
func (p *planner) resolveCallers() {
	declarations := p.live
	if p.enforced && p.base() != nil {
		declarations = p.base()
	}
	resolver := NewResolver(declarations, p.observed.Headscale)
	p.resolver = resolver
	for _, in := range p.ingresses {
		in.needsGuard = in.needsGuard || in.refusesAll()
		if !in.Withdrawn && !in.refusesAll() {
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
	namesOf := func(admissions []Admission) (names []string) {
		for _, a := range admissions {
			if _, known := sets[a.name()]; !known {
				sets[a.name()] = p.callersFor(in, a, resolver)
			}
			names = append(names, a.name())
		}
		return sorted(names)
	}
	in.Access.Routes = map[string]RouteAccess{}
	secured := backendTLS(in.envelopeBackends())
	own := slices.Clone(in.sources)
	granted := map[policy.Port][]Admission{}
	for _, port := range in.ports() {
		granted[port] = p.granted(in, port)
	}
	for _, route := range in.routes {
		access := RouteAccess{
			Restricted: route.Restricted,
			Ports:      portsOfRoute(in.listeners, route.Route),
			BackendTLS: secured.of(route.Route),
		}
		byHost := in.byHostGrants[route.ID]
		access.Allow = namesOf(append(p.admissions(in, route, access.Ports, granted), byHost...))
		if route.Restricted {
			access.RestrictedTo = namesOf(append(permanently(route.HostAllowFrom, ""), byHost...))
		}
		in.Access.Routes[route.ID] = access
		own = append(own, route.HostAllowFrom...)
	}
	for _, name := range slices.Sorted(maps.Keys(sets)) {
		in.Access.Callers = append(in.Access.Callers, sets[name])
	}
	in.unresolved = unresolved(resolver, own)
	if ServesKubernetesAPI(in.object) {
		p.addSubjects(in, resolver)
	}
	if in.Gateway != nil && in.unresolved.Exists() {
		in.tellUnresolved(resolver)
	}
}

// callersFor falls back on the last answer while Headscale can't be read.
func (p *planner) callersFor(in *ingress, a Admission, resolver *Resolver) envelope.Callers {
	callers, err := resolver.Resolve(a.Source)
	if errors.Is(err, ErrNotObserved) {
		in.awaitsReading = true
		last := p.observed.Callers[in.Ref]
		if i := slices.IndexFunc(last, func(set envelope.Callers) bool { return set.Name == a.name() }); i >= 0 {
			callers = last[i]
		}
	}
	return a.limit(callers)
}

// admissions lists all but the grants by host that let somebody use a route on its ports.
// A host's own allowFrom narrows it.
func (p *planner) admissions(
	in *ingress, route Route, ports []policy.Port, granted map[policy.Port][]Admission,
) []Admission {
	all := permanently(route.AllowFrom, "")
	if route.Exclusive {
		return all
	}
	portsOf := map[Admission][]uint16{}
	for _, port := range ports {
		for _, a := range granted[port] {
			portsOf[a] = append(portsOf[a], port.Number)
		}
		for _, eg := range p.egresses {
			if a := (Admission{Source: eg.Tag, By: eg.Ref.String()}); p.targets(eg, in, route.Hosts, port) {
				portsOf[a] = append(portsOf[a], port.Number)
			}
		}
	}
	for a, numbers := range portsOf {
		numbers = slices.Compact(numbers)
		if len(numbers) == len(ports) {
			numbers = []uint16{0}
		}
		for _, number := range numbers {
			a.Port = number
			all = append(all, a)
		}
	}
	return all
}

// granted lists whom the base policy and the TailnetGrants admit to a port.
func (p *planner) granted(in *ingress, port policy.Port) (all []Admission) {
	if base := p.base(); base != nil {
		all = permanently(base.SourcesNaming(in.Tag, port), ByBasePolicy)
	}
	for _, g := range p.grants {
		if g.Withdrawn || g.ingress != in || !slices.Contains(g.ports(), port) {
			continue
		}
		for _, source := range g.object.Spec.Sources {
			all = append(all, Admission{Source: source, By: g.Ref.String(), Until: g.ExpiresAt})
		}
	}
	return all
}

// targets reports whether one of the egress's targets is that port of one of the hosts, or of any if
// there are none. A target that names the node and not a host stands for the ingress's main host.
func (p *planner) targets(eg *egress, in *ingress, hosts []string, port policy.Port) bool {
	if ServesKubernetesAPI(in.object) {
		return false // The API server could not be told which Pod calls.
	}
	for i, to := range eg.destinations {
		isNode := to.tag == in.Tag || to.literal.IsValid() && slices.Contains(p.addressesOf(&in.Agent), to.literal)
		if !isNode || to.port != port {
			continue
		}
		if len(hosts) == 0 || hasAny(hosts, in.hostsFor(eg.object.Spec.Targets[i])) {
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
