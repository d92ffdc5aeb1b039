package gatewayapi

import (
	"cmp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	gwv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

// An attachment is one route on one Gateway, or the paths that one namespace's Ingresses have on a host there.
type attachment struct {
	gateway *gateway
	source  plan.Ref
	object  metav1.Object
	// Exactly one of these is set.
	route *route
	guest *Guest

	// parents are the route's references to the Gateway and its ListenerSets.
	parents []parentOutcome
	// places has where it is served.
	places []place
	// entries are what it adds to the envelope, and certificate names a guest's own, if any.
	entries     []entry
	certificate string
	// services has those that it leads to, as service.namespace.
	services []string
	// refused, unresolved and partial are what the conditions of each parent say besides.
	refused, unresolved, partial plan.Problem
}

type parentOutcome struct {
	ref     gwv1.ParentReference
	refused plan.Problem
}

// A place is some listeners, on each of which a route has the same hosts. Without hosts it gets all of their requests.
type place struct {
	hosts     []string
	listeners []*listener
}

// attachAll returns the oldest first.
func (g *gateway) attachAll(sets []set) (all []*attachment) {
	byParent := map[plan.Ref][]*listener{g.ref: nil}
	for _, s := range sets {
		byParent[RefOf(s.ListenerSet)] = nil
	}
	for _, l := range g.listeners {
		byParent[l.owner] = append(byParent[l.owner], l)
	}
	seen := map[*route]bool{}
	for parent := range byParent {
		for _, r := range g.routes[parent] {
			if !seen[r] {
				seen[r] = true
				all = append(all, &attachment{gateway: g, source: r.ref, object: r.object, route: r})
			}
		}
	}
	for _, guest := range g.Guests {
		all = append(all, &attachment{gateway: g, source: guest.Oldest, object: guest.Object, guest: guest})
	}
	slices.SortStableFunc(all, func(a, b *attachment) int { return compareAge(a.object, b.object) })
	for _, a := range all {
		if a.guest != nil {
			a.attachGuest()
			continue
		}
		for _, ref := range a.route.parentRefs {
			if listeners, ours := byParent[parentOf(a.object, ref)]; ours {
				a.parents = append(a.parents, parentOutcome{ref: ref, refused: a.attach(ref, listeners)})
			}
		}
		a.translateRules()
	}
	return all
}

// attach returns why none of a parent's listeners takes the route, if so.
func (a *attachment) attach(ref gwv1.ParentReference, listeners []*listener) plan.Problem {
	why := problemf(gwv1.RouteReasonNoMatchingParent, "the parent has no listener with that sectionName and port")
	attached := false
	for _, l := range listeners {
		if ptr.Deref(ref.SectionName, l.Name) != l.Name || ptr.Deref(ref.Port, l.Port) != l.Port {
			continue
		}
		if !a.gateway.admits(l, a.source.Kind, a.source.Namespace) {
			if why.Reason == string(gwv1.RouteReasonNoMatchingParent) {
				why = problemf(gwv1.RouteReasonNotAllowedByListeners,
					"no listener allows the kind %s from this namespace; see their protocols and allowedRoutes",
					a.source.Kind)
			}
			continue
		}
		hosts, refusal := a.hostsOn(l, a.route.hostnames)
		if refusal.Exists() {
			why = refusal
			continue
		}
		attached = true
		l.attached[a.source] = true
		a.serveOn(l, hosts)
	}
	if attached {
		return plan.Problem{}
	}
	return why
}

// hostsOn returns the hosts that a listener and the route have in common, as far as its namespace may have them.
func (a *attachment) hostsOn(l *listener, hostnames []gwv1.Hostname) (hosts []string, refusal plan.Problem) {
	own := l.planned.Hostname
	if len(hostnames) == 0 && own == "" {
		return nil, plan.Problem{}
	}
	if len(hostnames) == 0 {
		hostnames = []gwv1.Hostname{gwv1.Hostname(own)}
	}
	refusal = problemf(gwv1.RouteReasonNoMatchingListenerHostname, "none of its hostnames fits a listener's")
	for _, hostname := range hostnames {
		host := string(hostname)
		if covers(host, own) {
			host = own
		} else if own != "" && !covers(own, host) {
			continue
		}
		if why := a.gateway.claim(a.source.Namespace, host); why.Exists() {
			refusal = why
			a.partial = cmp.Or(a.partial, why)
		} else {
			hosts = append(hosts, host)
		}
	}
	if len(hosts) == 0 {
		return nil, refusal
	}
	return slices.Compact(slices.Sorted(slices.Values(hosts))), plan.Problem{}
}

// covers reports whether all the names of the second host are names of the first.
func covers(wide, narrow string) bool {
	suffix, isWildcard := strings.CutPrefix(wide, "*")
	return wide == narrow || isWildcard && strings.HasSuffix(narrow, suffix)
}

func (a *attachment) serveOn(l *listener, hosts []string) {
	if !l.usable() {
		return
	}
	i := slices.IndexFunc(a.places, func(p place) bool { return slices.Equal(p.hosts, hosts) })
	switch {
	// A port without hosts has one route, so each may be taken by itself.
	case i < 0, !l.byHost() && !slices.ContainsFunc(a.places, func(p place) bool { return p.listeners[0] == l }):
		a.places = append(a.places, place{hosts: hosts, listeners: []*listener{l}})
	case l.byHost() && !slices.Contains(a.places[i].listeners, l):
		a.places[i].listeners = append(a.places[i].listeners, l)
	}
}

func namesOf(listeners []*listener) (names []string) {
	for _, l := range listeners {
		names = append(names, l.planned.Name)
	}
	return names
}

// report adds the route's status for this Gateway.
func (a *attachment) report() {
	if a.guest != nil {
		a.guest.Problem = cmp.Or(a.refused, a.unresolved, a.partial)
		a.guest.Served = !a.refused.Exists()
		return
	}
	status := a.gateway.statusOf(a.object)
	var hosts []string
	for _, p := range a.places {
		hosts = append(hosts, p.hosts...)
	}
	hosts = slices.Compact(slices.Sorted(slices.Values(hosts)))
	for _, parent := range a.parents {
		refused := cmp.Or(parent.refused, a.route.refusal, a.refused)
		conditions := []metav1.Condition{unless(typeAccepted, refused), unless(typeResolvedRefs, a.unresolved)}
		if a.partial.Exists() && !refused.Exists() {
			conditions = append(conditions, partiallyInvalid(a.partial))
		}
		status.Parents = append(status.Parents, ParentStatus{
			Ref:        parent.ref,
			Gateway:    keyOfRef(a.gateway.ref),
			Hosts:      len(hosts),
			Conditions: conditions,
		})
	}
}
