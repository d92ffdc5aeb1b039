package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
)

// Plan decides what the objects of one Tailnet come to.
func Plan(objects Objects, observed Observed, now time.Time) *Result {
	p := newPlanner(objects, observed, now)
	if p.tailnet == nil {
		p.freeze()
		p.result.FormerPolicy = formerPolicy(objects, observed, now)
		return p.result
	}
	p.admit()

	p.resolveEgressTargets()
	p.chooseRouterRoutes()
	p.renderPolicy()
	p.resolveCallers()

	p.setAgentConditions()
	p.setSiteConditions()
	p.setRouterConditions()
	p.setGrantConditions()
	p.explainHold()

	images := p.rollOutImage()
	p.buildIngresses(images)
	p.buildEgresses(images)
	p.listHosts()
	p.buildRouters()
	return p.result
}

// DNSData is [Result.DNSData] without the rest of a plan. It is nil without a Tailnet.
func DNSData(objects Objects, observed Observed, now time.Time) map[string]string {
	p := newPlanner(objects, observed, now)
	if p.tailnet == nil {
		return nil
	}
	p.admit()
	p.listHosts()
	return p.result.DNSData()
}

// admit decides which objects are accepted, and which names each holds.
func (p *planner) admit() {
	p.reservations = reservations(p.tailnet.Spec.ReservedNetworks)
	p.chooseBase()
	p.recoverClaims()
	p.reserveTags()
	p.admitRouters()
	p.admitEgresses()
	p.admitIngresses()
	p.keepRestoredClaims()
	p.enforceSizeQuotas()
	p.arbitrateNames()
	p.dropLostRoutes()
	p.nameNodes()
	p.arbitrateSites()
	p.admitGrants()
}

// formerPolicy renders the policy of a Tailnet that is being deleted as if it were not.
func formerPolicy(objects Objects, observed Observed, now time.Time) *Policy {
	i := slices.IndexFunc(objects.Tailnets, func(t *v1alpha1.Tailnet) bool { return t.Name == objects.TailnetName })
	if i < 0 {
		return nil
	}
	objects.Tailnets = slices.Clone(objects.Tailnets)
	objects.Tailnets[i] = objects.Tailnets[i].DeepCopy()
	objects.Tailnets[i].DeletionTimestamp = nil
	return Plan(objects, observed, now).Policy
}

// planner carries one run of Plan. Each list has the oldest object first, and
// pairs an object with its part of the result.
type planner struct {
	objects  Objects
	settings Settings
	observed Observed
	now      time.Time
	result   *Result

	tailnet   *v1alpha1.Tailnet
	ingresses []*ingress
	egresses  []*egress
	sites     []*site
	routers   []*router
	grants    []*grant

	// nodes and live are nil when they were not observed.
	nodes []headscale.Node
	live  *policy.Document
	// resolver is set once the callers are resolved.
	resolver *Resolver
	// enforced means that the render is written to Headscale.
	enforced bool
	// tagHolders and hostnameHolders say who may still have a key or a node. A tag
	// is an object's, and a hostname one replica's.
	tagHolders, hostnameHolders map[string][]Ref
	// siblingTags say who holds each tag in the other Tailnets on the server.
	siblingTags map[string][]Ref
	// tagNamespaces say which namespace each tag is kept for.
	tagNamespaces map[string]string
	foreign       foreignNodes
	// offLimits are the tags that give power, each with who has it.
	offLimits    map[string]string
	reservations []reservation
	// routeApprovers are those that the render names for the routes of each site and router.
	routeApprovers map[*Part][]string
	// liveRules and renderedRules are filled in when first needed.
	liveRules, renderedRules map[string][]string
}

func newPlanner(objects Objects, observed Observed, now time.Time) *planner {
	p := &planner{
		objects: objects, settings: objects.Settings, observed: observed, now: now, result: &Result{},
		tagHolders: map[string][]Ref{}, hostnameHolders: map[string][]Ref{},
	}
	for _, tailnet := range objects.Tailnets {
		if tailnet.Name == objects.TailnetName && tailnet.DeletionTimestamp == nil {
			p.tailnet = tailnet
			p.result.Tailnet = tailnet
		}
	}
	if observed.Headscale != nil {
		p.nodes = observed.Headscale.Nodes
		p.live = observed.Headscale.Policy
	}
	for ref, enrollment := range observed.Enrollments {
		p.tagHolders[enrollment.Tag] = append(p.tagHolders[enrollment.Tag], ref.Object())
		p.hostnameHolders[enrollment.Hostname] = append(p.hostnameHolders[enrollment.Hostname], ref)
	}
	p.foreign = p.indexForeignNodes()
	p.collect()
	return p
}

// collect gives each object of this Tailnet an empty part.
func (p *planner) collect() {
	name := p.objects.TailnetName
	r := p.result
	for _, o := range oldestFirst(p.objects.Ingresses) {
		if p.tailnetOf(o) == name {
			part := &Ingress{Agent: newAgent(newPart(v1alpha1.KindTailnetIngress, o), o.Spec.Replicas)}
			part.Source, _ = SourceOf(o)
			r.Ingresses = append(r.Ingresses, part)
			p.ingresses = append(p.ingresses, &ingress{Ingress: part, object: o})
		}
	}
	for _, o := range oldestFirst(p.objects.Egresses) {
		if o.Spec.TailnetRef.Name == name {
			part := &Egress{Agent: newAgent(newPart(v1alpha1.KindTailnetEgress, o), o.Spec.Replicas)}
			r.Egresses = append(r.Egresses, part)
			p.egresses = append(p.egresses, &egress{Egress: part, object: o})
		}
	}
	for _, o := range oldestFirst(p.objects.Sites) {
		if o.Spec.TailnetRef.Name == name {
			part := &Site{Part: newPart(v1alpha1.KindTailnetSite, o)}
			r.Sites = append(r.Sites, part)
			p.sites = append(p.sites, &site{Site: part, object: o})
		}
	}
	for _, o := range oldestFirst(p.objects.Routers) {
		// One that was created stays in its Tailnet, whatever its spec says since.
		if cmp.Or(o.Status.Tailnet, o.Spec.TailnetRef.Name) == name {
			part := &Router{Part: newPart(v1alpha1.KindTailnetGateway, o)}
			r.Routers = append(r.Routers, part)
			p.routers = append(p.routers, &router{Router: part, object: o})
		}
	}
	for _, o := range oldestFirst(p.objects.Grants) {
		if o.Spec.TailnetRef.Name == name {
			part := &Grant{Part: newPart(v1alpha1.KindTailnetGrant, o)}
			r.Grants = append(r.Grants, part)
			p.grants = append(p.grants, &grant{Grant: part, object: o})
		}
	}
}

func newPart(kind string, object metav1.Object) Part {
	part := Part{
		Ref: Ref{Kind: kind, Namespace: object.GetNamespace(), Name: object.GetName()},
		UID: object.GetUID(), Generation: object.GetGeneration(),
	}
	if object.GetDeletionTimestamp() != nil {
		part.withdraw(problemf(v1alpha1.ReasonDeleting, "the object is being deleted"))
	}
	return part
}

// freeze plans without a Tailnet, so nothing is made. One that is only missing may
// return, and nothing is withdrawn. One that is being deleted withdraws its
// ingresses and egresses, since nothing could remove their nodes afterwards.
func (p *planner) freeze() {
	name := p.objects.TailnetName
	missing := noTailnet(name)
	deleting := slices.ContainsFunc(p.objects.Tailnets, func(t *v1alpha1.Tailnet) bool { return t.Name == name })
	if deleting {
		missing.Message = fmt.Sprintf("the Tailnet %q is being deleted, and takes its nodes and policy entries with it",
			name)
	}
	for _, a := range p.result.agents() {
		a.Problem = missing
		if deleting {
			a.withdraw(missing)
			a.Replicas = nil
		}
	}
	for _, in := range p.ingresses {
		in.setMarkers(nil)
	}
	for _, s := range p.sites {
		s.Problem = missing
		s.set(v1alpha1.ConditionReady, metav1.ConditionFalse, missing)
	}
	for _, rt := range p.routers {
		rt.Problem = missing
	}
	for _, g := range p.grants {
		g.Problem = missing
		g.set(v1alpha1.ConditionReady, metav1.ConditionFalse, missing)
	}
}

func oldestFirst[T metav1.Object](objects []T) []T {
	return slices.SortedFunc(slices.Values(objects), func(a, b T) int { return compareAge(a, b) })
}

func compareAge(a, b metav1.Object) int {
	return cmp.Or(
		a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time),
		cmp.Compare(a.GetNamespace(), b.GetNamespace()),
		cmp.Compare(a.GetName(), b.GetName()),
	)
}

// sorted returns the distinct values in order.
func sorted(values []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(values)))
}

func hasAny(have, wanted []string) bool {
	return slices.ContainsFunc(have, func(value string) bool { return slices.Contains(wanted, value) })
}
