package gatewayapi

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"k8s.io/utils/ptr"
	gwv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/envelope"
)

// A record is what each namespace had on a Gateway at the last translation. Age alone would let an edit of an
// old route take a name or the room of a newer one.
type record map[string]share

type share struct {
	KiB int `json:"kib,omitempty"`
	// Hosts has the digests of the names that others might have had too.
	Hosts []string `json:"hosts,omitempty"`
}

// parseRecord takes text that it can't read for an empty record.
func parseRecord(text string) record {
	r := record{}
	if json.Unmarshal([]byte(text), &r) != nil {
		return record{}
	}
	return r
}

func (r record) String() string {
	text, _ := json.Marshal(r) // These types always encode.
	return string(text)
}

// findWanted notes who asks for each name, so that a holder that still does keeps it.
func (g *gateway) findWanted() {
	g.wanted = map[string][]string{}
	want := func(namespace, host string) {
		if !slices.Contains(g.wanted[host], namespace) {
			g.wanted[host] = append(g.wanted[host], namespace)
		}
	}
	wantRoutes := func(parent plan.Ref, listeners []*gwv1.Hostname) {
		for _, r := range g.routes[parent] {
			for _, host := range r.hostnames {
				want(r.ref.Namespace, string(host))
			}
			for _, own := range listeners {
				takes := func(host gwv1.Hostname) bool { return covers(string(host), string(*own)) }
				if own != nil && (len(r.hostnames) == 0 || slices.ContainsFunc(r.hostnames, takes)) {
					want(r.ref.Namespace, string(*own))
				}
			}
		}
	}
	var own []*gwv1.Hostname
	for _, l := range g.Gateway.Spec.Listeners {
		own = append(own, l.Hostname)
	}
	wantRoutes(g.ref, own)
	for _, s := range g.sets[g.ref] {
		own = nil
		for _, l := range s.Spec.Listeners {
			own = append(own, l.Hostname)
			want(s.Namespace, string(ptr.Deref(l.Hostname, "")))
		}
		wantRoutes(RefOf(s), own)
	}
	for _, guest := range g.Guests {
		want(guest.Oldest.Namespace, guest.Host)
	}
}

// claim returns why a namespace's routes may not have a host, if so. Otherwise the name is the namespace's from
// now on, unless nobody can hold it. The Gateway's own namespace may have routes for any name.
func (g *gateway) claim(namespace, host string) plan.Problem {
	trusted := namespace == g.ref.Namespace
	switch {
	case !plan.IsHost(host):
		return problemf(gwv1.RouteReasonUnsupportedValue, "the hostname %.80q is not a lower-case DNS name", host)
	case !plan.MayUse(g.DNS, namespace, host) && (trusted || !plan.CanBeHeld(g.DNS, host)):
		return plan.Problem{}
	case !plan.MayUse(g.DNS, namespace, host):
		return problemf(v1alpha1.ReasonHostOutsideTemplates,
			"the Tailnet gives no name %s to the namespace %s; choose another, or ask for an entry in its dns.domains",
			host, namespace)
	}
	holder := cmp.Or(g.holders[host], g.lastHolder(host), namespace)
	if holder == g.ref.Namespace && !trusted && !g.namesItself(host) {
		// A redirect for all of a listener's requests must not keep the tenants from its name.
		holder = namespace
	}
	if holder == namespace {
		g.holders[host] = namespace
		return plan.Problem{}
	}
	if trusted || plan.Shares(g.DNS, holder, namespace, host) {
		return plan.Problem{}
	}
	return problemf(v1alpha1.ReasonDNSNameConflict, "the name %s belongs to the namespace %s; choose another",
		host, holder)
}

// lastHolder returns the namespace that had a name, if it still wants it and may have it.
func (g *gateway) lastHolder(host string) string {
	recorded := digest(host)
	for _, namespace := range g.wanted[host] {
		if slices.Contains(g.last[namespace].Hosts, recorded) && plan.MayUse(g.DNS, namespace, host) {
			return namespace
		}
	}
	return ""
}

// namesItself reports whether the Gateway's own namespace serves a host, and does not just have it from a listener
// or redirect it.
func (g *gateway) namesItself(host string) bool {
	hasBackends := func(rule gwv1.HTTPRouteRule) bool { return len(rule.BackendRefs) > 0 }
	serves := func(r *route) bool {
		return r.ref.Namespace == g.ref.Namespace && slices.ContainsFunc(r.rules, hasBackends) &&
			(len(r.hostnames) == 0 || slices.Contains(r.hostnames, gwv1.Hostname(host)))
	}
	onSet := func(set *gwv1.ListenerSet) bool { return slices.ContainsFunc(g.routes[RefOf(set)], serves) }
	if slices.ContainsFunc(g.routes[g.ref], serves) || slices.ContainsFunc(g.sets[g.ref], onSet) {
		return true
	}
	return slices.ContainsFunc(g.Guests, func(guest *Guest) bool {
		return guest.Oldest.Namespace == g.ref.Namespace && guest.Host == host
	})
}

// publish lists the held names that have routes.
func (g *gateway) publish(routes []plan.Route) {
	byNamespace := map[string][]string{}
	seen := map[string]bool{}
	for _, r := range routes {
		for _, host := range r.Hosts {
			if holder := g.holders[host]; holder != "" && !seen[host] {
				seen[host] = true
				byNamespace[holder] = append(byNamespace[holder], host)
			}
		}
	}
	g.routing.Hosts = slices.Sorted(maps.Keys(seen))
	for _, namespace := range slices.Sorted(maps.Keys(byNamespace)) {
		hosts := slices.Sorted(slices.Values(byNamespace[namespace]))
		g.routing.Holders = append(g.routing.Holders, envelope.Holder{Namespace: namespace, Hosts: hosts})
	}
}

// noteHolders puts in the record the names that others might want. A name stays its holder's for as long as that
// asks for it, even while a mistake keeps it from being served.
func (g *gateway) noteHolders(next record) {
	template := g.DNS.IngressNameTemplate
	for _, host := range slices.Sorted(maps.Keys(g.wanted)) {
		holder := g.lastHolder(host)
		if _, published := slices.BinarySearch(g.routing.Hosts, host); published {
			holder = g.holders[host]
		}
		if holder != "" && (!strings.Contains(template, "{namespace}") || plan.LabelIn(template, holder, host) == "") {
			own := next[holder]
			own.Hosts = append(own.Hosts, digest(host))
			next[holder] = own
		}
	}
}
