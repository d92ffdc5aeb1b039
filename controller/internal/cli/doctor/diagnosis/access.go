package diagnosis

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/cli/inquiry"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
)

// These are the things that keep people out while every object is ready.

// The kinds of the report's objects that are Headscale's.
const (
	kindGroup = "Group"
	kindUser  = "User"
)

// accessFindings has the faults of ready objects, and the warnings, by the object that each is shown with.
type accessFindings struct {
	faults, warnings map[plan.Ref][]finding
}

func (s *Snapshot) accessFindings() accessFindings {
	f := accessFindings{faults: map[plan.Ref][]finding{}, warnings: map[plan.Ref][]finding{}}
	for _, t := range s.Access {
		f.checkDNS(t)
		if t.Policy() == nil {
			continue
		}
		for _, node := range t.Nodes {
			f.checkRoutes(t, node)
		}
		for _, router := range t.Routers {
			f.checkNetworks(t, routerRef(router), approved(router.Spec.Routes.LAN, router.Status.RoutesApproved))
		}
		for _, site := range s.Sites.Items {
			if site.Spec.TailnetRef.Name == t.Object.Name {
				ref := plan.Ref{Kind: v1alpha1.KindTailnetSite, Name: site.Name}
				f.checkNetworks(t, ref, site.Status.RoutesApproved)
			}
		}
	}
	return f
}

func routerRef(router *v1alpha1.TailnetGateway) plan.Ref {
	return plan.Ref{Kind: v1alpha1.KindTailnetGateway, Name: router.Name}
}

func approved(routes, approvals []string) []string {
	unapproved := func(route string) bool { return !slices.Contains(approvals, route) }
	return slices.DeleteFunc(slices.Clone(routes), unapproved)
}

// checkDNS finds the routers that have published names, and that no device asks or may ask.
func (f accessFindings) checkDNS(t *inquiry.Tailnet) {
	for _, name := range t.Names() {
		lookup := t.Lookup(name)
		if lookup.Router == nil || len(f.faults[routerRef(lookup.Router)]) > 0 {
			continue
		}
		ref := routerRef(lookup.Router)
		observed := meta.FindStatusCondition(lookup.Router.Status.Conditions, v1alpha1.ConditionSplitDNSObserved)
		switch {
		case lookup.State == inquiry.StateMissing:
			f.faults[ref] = []finding{
				{Link: LinkDNS, Reason: v1alpha1.ReasonNotConfigured, Message: lookup.Detail, Fix: lookup.Fix},
			}
		case observed != nil && observed.Reason == v1alpha1.ReasonNoGrant:
			f.faults[ref] = []finding{findingOf(ref.Kind, observed.Reason, observed.Message)}
		}
	}
}

// checkRoutes finds the routes of an ingress whose lists have people, none of whom gets in.
func (f accessFindings) checkRoutes(t *inquiry.Tailnet, node *inquiry.Node) {
	ref := ingressRef(node.Ingress)
	for _, end := range t.DeadEnds(node) {
		found := finding{
			Link: LinkSpec, Reason: reasonNobodyAdmitted,
			Message: fmt.Sprintf("nobody can use %s, of %s: its own list has nobody who is in the node's list too",
				end.URL, end.Source),
			Fix: "A caller must be in both lists. Add these people to the node's list, or correct the other.",
		}
		if end.ByPolicy {
			found.Link = LinkPolicy
			found.Message = fmt.Sprintf(
				"nobody can use %s, of %s: no rule of the policy lets those in its list connect",
				end.URL, end.Source)
			found.Fix = "Add the rule that the condition `PolicyGranted` of " + ref.Title() + " asks for."
		}
		f.faults[ref] = append(f.faults[ref], found)
	}
}

// checkNetworks finds the approved routes into which no rule leads. A router's DNS address is not what a route is
// for, unless it is all of it.
func (f accessFindings) checkNetworks(t *inquiry.Tailnet, ref plan.Ref, routes []string) {
	var dns []netip.Prefix
	for _, router := range t.Routers {
		for _, text := range router.Status.DNSAddresses {
			if addr, err := netip.ParseAddr(text); err == nil {
				dns = append(dns, netip.PrefixFrom(addr, addr.BitLen()))
			}
		}
	}
	for _, text := range routes {
		route, err := netip.ParsePrefix(text)
		if err != nil || slices.Contains(dns, route) || t.Policy().LeadsInto(route, dns) {
			continue
		}
		found := finding{
			Link: LinkPolicy, Reason: reasonRouteUnused,
			Message: fmt.Sprintf("the route %s is approved, but no rule of the policy lets anyone use it", route),
			Fix:     "A route grants nothing by itself. Add a rule for it to the policy, or make a TailnetGrant.",
		}
		if slices.ContainsFunc(t.Grants, func(g *v1alpha1.TailnetGrant) bool { return leadsInto(g, route) }) {
			// It is opened now and then.
			f.warnings[ref] = append(f.warnings[ref], found)
		} else {
			f.faults[ref] = append(f.faults[ref], found)
		}
	}
}

func leadsInto(g *v1alpha1.TailnetGrant, route netip.Prefix) bool {
	return slices.ContainsFunc(g.Spec.Target.Prefixes, func(text string) bool {
		prefix, err := netip.ParsePrefix(text)
		return err == nil && prefix.Overlaps(route)
	})
}

// people returns the groups and users of a tailnet that do not stand for whom they seem to.
func people(t *inquiry.Tailnet) []object {
	if t.NoCopy != nil {
		return nil
	}
	used := sourcesInUse(t)
	return append(groupsWithStrangers(t, used), namesakes(t, used)...)
}

// groupsWithStrangers has an entry for each group with a member whom Headscale does not know. It is only a warning
// if none of the objects names the group, but a rule of the policy does.
func groupsWithStrangers(t *inquiry.Tailnet, used []string) (all []object) {
	if t.Policy() == nil {
		return nil
	}
	for _, source := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(used, t.Policy().Sources())))) {
		unknown := unknownMembers(t, source)
		if len(unknown) == 0 {
			continue
		}
		found := finding{
			Link: LinkPolicy, Reason: reasonUserUnknown,
			Message: "Headscale has no user for these members, so they get in nowhere: " + condition.Some(unknown),
			Fix: "Spell each as `headscale users list` has its name or email, or take it out of the group. " +
				"Somebody who has yet to log in gets in once they have.",
		}
		all = append(all, objectWith(plan.Ref{Kind: kindGroup, Name: source}, found, slices.Contains(used, source)))
	}
	return all
}

// objectWith returns an object whose one finding either breaks it, or is a warning.
func objectWith(ref plan.Ref, found finding, broken bool) object {
	if broken {
		return object{Ref: ref, Problem: &found}
	}
	return object{Ref: ref, Warnings: []finding{found}}
}

// sourcesInUse returns those that the tailnet's objects name, in order.
func sourcesInUse(t *inquiry.Tailnet) []string {
	used := map[string]bool{}
	add := func(sources []string) {
		for _, source := range sources {
			used[source] = true
		}
	}
	for _, node := range t.Nodes {
		add(node.Sources())
	}
	for _, router := range t.Routers {
		add(router.Spec.DNS.AllowFrom)
	}
	for _, g := range t.Grants {
		if g.Spec.ExpiresAt == nil || g.Spec.ExpiresAt.After(t.Now) {
			add(g.Spec.Sources)
		}
	}
	return slices.Sorted(maps.Keys(used))
}

func unknownMembers(t *inquiry.Tailnet, source string) []string {
	members, err := policy.MembersOf(source, t.Policy())
	if err != nil || policy.IsUser(source) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(members.Users), func(name string) bool {
		_, err := t.Resolver().User(name)
		return !errors.Is(err, plan.ErrNoSuchUser)
	})
}

// namesakes has an entry for each name or email that several users have. It is broken once something uses it.
func namesakes(t *inquiry.Tailnet, used []string) (all []object) {
	shared := map[string]error{}
	for _, user := range t.Users() {
		for _, login := range []string{user.Name, user.Email} {
			if _, err := t.Resolver().User(login); err != nil && login != "" {
				shared[inquiry.Source(login)] = cmp.Or(shared[inquiry.Source(login)], err)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(shared)) {
		found := finding{
			Link: LinkPolicy, Reason: reasonUserAmbiguous,
			Message: fmt.Sprintf("it stands for nobody, since %v", shared[name]),
			Fix: "Rename or delete one of them with `headscale users`, " +
				"or name each by an email address or a provider id that is theirs alone.",
		}
		isName := func(source string) bool { return strings.TrimSuffix(source, "@") == strings.TrimSuffix(name, "@") }
		inUse := slices.ContainsFunc(used, isName) || t.Policy() != nil && t.Policy().Mentions(isName)
		all = append(all, objectWith(plan.Ref{Kind: kindUser, Name: name}, found, inUse))
	}
	return all
}
