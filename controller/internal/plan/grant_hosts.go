package plan

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
	"github.com/tailmoor/tailmoor/envelope"
)

// A grantedHost is what a grant opens for one of its hosts.
type grantedHost struct {
	name    string
	ingress *ingress
	routes  []grantedRoute
	// ports are those of all the routes. needed leaves out the ports that only redirect, unless all do.
	ports, needed []policy.Port
}

// A grantedRoute is a route, with those of its ports that are opened.
type grantedRoute struct {
	*Route
	ports []policy.Port
	// partly is set if it has other ports too.
	partly bool
	// byName is set if the agent learns the name that a caller asks for.
	byName bool
}

// PublishedAs returns the published name that serves a host, or "". That is the host itself or the nearest wildcard
// above it. Only on a Gateway does a star stand for several labels.
func PublishedAs(host string, lookUp func(name string) (published, onGateway bool)) string {
	if published, _ := lookUp(host); published {
		return host
	}
	for name := host; strings.Contains(name, "."); _, name, _ = strings.Cut(name, ".") {
		if published, onGateway := lookUp(WildcardOf(name)); published && (onGateway || name == host) {
			return WildcardOf(name)
		}
	}
	return ""
}

func (p *planner) publishedNames() map[string]*ingress {
	all := map[string]*ingress{}
	for _, in := range p.ingresses {
		for _, name := range in.Names {
			all[name] = in
		}
	}
	return all
}

// findHosts notes what the grant opens, and says why the first of its other hosts stays closed.
func (p *planner) findHosts(g *grant, published map[string]*ingress) (first Problem) {
	for _, host := range sorted(g.object.Spec.Target.Hosts) {
		name := PublishedAs(host, func(name string) (bool, bool) {
			return published[name] != nil, published[name] != nil && published[name].Gateway != nil
		})
		in := published[name]
		holder := in.holderOf(name)
		meant := g.recordOf(host)
		meant.Namespace = cmp.Or(meant.Namespace, holder)
		switch {
		case in == nil:
			first = cmp.Or(first, problemf(v1alpha1.ReasonTargetUnknown,
				"this Tailnet publishes no host %s; see `kubectl tailmoor list`", host))
		case holder != meant.Namespace:
			first = cmp.Or(first, problemf(v1alpha1.ReasonHolderChanged,
				"the grant is for %s in the namespace %s, but %s holds that host; if it is meant for that one too, "+
					"set spec.target.namespace to %[3]s", host, meant.Namespace, holder))
		default:
			routes := in.routesOf(host, name)
			meant.Web = meant.Web || slices.ContainsFunc(routes, func(route grantedRoute) bool { return route.byName })
			first = cmp.Or(first, p.openHost(g, in, meant, routes))
		}
		if meant.Namespace != "" {
			g.Hosts = append(g.Hosts, meant)
		}
	}
	return first
}

// recordOf returns what the grant was meant for. It has no namespace if that is still open.
func (g *grant) recordOf(host string) v1alpha1.GrantedHost {
	named := g.object.Spec.Target.Namespace
	for _, recorded := range g.object.Status.Hosts {
		if recorded.Name == host && (named == "" || named == recorded.Namespace) {
			return recorded
		}
	}
	return v1alpha1.GrantedHost{Name: host, Namespace: named}
}

// holderOf returns the namespace that holds one of the ingress's names. in may be nil.
func (in *ingress) holderOf(name string) string {
	switch {
	case in == nil:
		return ""
	case in.Gateway == nil:
		return in.Ref.Namespace
	}
	return HolderOf(in.Gateway.Holders, name, in.Ref.Namespace)
}

// HolderOf returns the namespace that holds a name on a node, which runs in the given one.
func HolderOf(holders []envelope.Holder, name, namespace string) string {
	for _, holder := range holders {
		if slices.Contains(holder.Hosts, name) {
			return holder.Namespace
		}
	}
	return namespace
}

// openHost adds some of a host's routes to what the grant opens.
func (p *planner) openHost(g *grant, in *ingress, meant v1alpha1.GrantedHost, all []grantedRoute) Problem {
	host := meant.Name
	if closed := p.closedToGrants(in); closed.Exists() {
		return closed
	}
	mayBeUnguarded := func(r *Replica) bool { return p.observed.Deployments[r.Ref].UnguardedImage != "" }
	if slices.ContainsFunc(in.Replicas, mayBeUnguarded) {
		return problemf(v1alpha1.ReasonUpgradePending,
			"%s stays closed until %s has a newer image, since its agent would open all of its hosts", host, in.Ref)
	}
	opened := grantedHost{name: host, ingress: in, routes: narrow(all, g.object.Spec.Ports, meant.Web)}
	for _, route := range opened.routes {
		opened.ports = append(opened.ports, route.ports...)
		if route.Filters.Redirect == nil {
			opened.needed = append(opened.needed, route.ports...)
		}
	}
	opened.ports = sortedPorts(opened.ports)
	opened.needed = sortedPorts(opened.needed)
	switch {
	case len(all) == 0:
		return problemf(v1alpha1.ReasonTargetUnknown,
			"%s has no route that can be opened just now; see the conditions and events of %s",
			host, cmp.Or(in.Source, in.Ref))
	case len(opened.routes) == 0 && len(g.object.Spec.Ports) == 0:
		return problemf(v1alpha1.ReasonTargetUnknown,
			"%s no longer has an HTTP or TLS route; to open its other ports, name them in spec.ports", host)
	case len(opened.routes) == 0:
		return problemf(v1alpha1.ReasonTargetUnknown, "%s has none of spec.ports; correct or remove that field", host)
	case len(opened.needed) == 0:
		opened.needed = opened.ports
	}
	g.hosts = append(g.hosts, opened)
	return Problem{}
}

// routesOf returns the routes that list a published name, but for those that refuse everyone over a mistake. Of the
// routes that would take the host only as one of many, it has the open redirects, as from HTTP to HTTPS.
func (in *ingress) routesOf(host, name string) (all []grantedRoute) {
	table := envelope.Envelope{Listeners: in.listeners}
	served := false
	for i := range in.routes {
		route := &in.routes[i]
		covers := func(listed string) bool { return envelope.Covers(listed, host) }
		redirects := in.Gateway != nil && route.Filters.Redirect != nil && !route.Restricted &&
			(len(route.Hosts) == 0 || slices.ContainsFunc(route.Hosts, covers))
		lists := slices.Contains(in.HostsOf(route.Route), name)
		if route.Status == http.StatusForbidden || !lists && !redirects {
			continue
		}
		served = served || lists
		protocol := table.Listener(route.Listeners[0]).Protocol
		all = append(all, grantedRoute{
			Route:  route,
			ports:  portsOfRoute(in.listeners, route.Route),
			byName: protocol.IsHTTP() || protocol == envelope.ProtocolTLS,
		})
	}
	if !served {
		return nil
	}
	return all
}

// narrow keeps to the ports that a grant asks for. If it asks for none, a database stays closed whose name is, or
// was, that of a web site.
func narrow(routes []grantedRoute, numbers []int32, web bool) (kept []grantedRoute) {
	unwanted := func(port policy.Port) bool {
		tcp := policyPort(v1alpha1.ProtocolTCP, int32(port.Number))
		hasTCP := func(route grantedRoute) bool { return slices.Contains(route.ports, tcp) }
		return len(numbers) > 0 &&
			(!slices.Contains(numbers, int32(port.Number)) || port != tcp && slices.ContainsFunc(routes, hasTCP))
	}
	for _, route := range routes {
		route.partly = slices.ContainsFunc(route.ports, unwanted)
		route.ports = slices.DeleteFunc(slices.Clone(route.ports), unwanted)
		if len(route.ports) > 0 && (len(numbers) > 0 || route.byName || !web) {
			kept = append(kept, route)
		}
	}
	return kept
}

// admitToHosts gives the grant's sources to each route that it opens.
func (g *grant) admitToHosts() {
	for _, host := range g.hosts {
		in := host.ingress
		if in.byHostGrants == nil {
			in.byHostGrants = map[string][]Admission{}
		}
		for _, route := range host.routes {
			in.byHostGrants[route.ID] = append(in.byHostGrants[route.ID], g.admissionsTo(host.name, route)...)
		}
	}
}

func (g *grant) admissionsTo(host string, route grantedRoute) (all []Admission) {
	ports := []policy.Port{{}}
	if route.partly {
		ports = route.ports
	}
	if !route.byName {
		host = ""
	}
	for _, source := range g.object.Spec.Sources {
		for _, port := range ports {
			all = append(all,
				Admission{Source: source, By: g.Ref.String(), Host: host, Port: port.Number, Until: g.ExpiresAt})
		}
	}
	return all
}
