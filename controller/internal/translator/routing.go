package translator

import (
	"maps"
	"net/http"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/envelope"
)

// routing returns the routes of the node's members, and the other namespaces that have a share of it.
func (n *node) routing() (*plan.Routing, []string) {
	// The node's own namespace comes first, so that no guest takes a path from it.
	members := slices.Concat(n.ownMembers(), slices.DeleteFunc(slices.Clone(n.members), func(d *draft) bool {
		return d.Source.Namespace == n.name.Namespace
	}))
	byHost := n.pathsByHost(members)
	guests := n.enforceShares(members, byHost)
	routing := &plan.Routing{Reserved: n.reserved()}
	backends := map[string]plan.Backend{}
	for _, name := range slices.Sorted(maps.Keys(byHost)) {
		routing.Routes = append(routing.Routes, n.routesOf(byHost[name])...)
		for _, p := range byHost[name] {
			for _, backend := range p.backends {
				backends[backend.Name] = backend
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(backends)) {
		routing.Backends = append(routing.Backends, backends[name])
	}
	return routing, guests
}

func (n *node) pathsByHost(members []*draft) map[string][]*path {
	byHost := map[string][]*path{}
	add := func(wanted func(*draft) bool, do func(*draft, *host)) {
		for _, d := range members {
			for _, h := range d.hosts {
				if h.node == n && wanted(d) {
					do(d, h)
				}
			}
		}
	}
	addPaths := func(d *draft, h *host) { byHost[h.name] = d.addPaths(h, byHost[h.name]) }
	add(func(d *draft) bool { return d.nginx.canary == nil }, addPaths)
	add((*draft).splits, func(d *draft, h *host) { d.addCanary(h, byHost[h.name]) })
	// A canary with a mistake may be meant as an ordinary Ingress, so the paths that only it has must fail.
	add(func(d *draft) bool { return d.nginx.canary != nil && !d.splits() }, addPaths)
	return byHost
}

// addPaths adds an Ingress's paths to those that earlier ones have on a host.
func (d *draft) addPaths(h *host, paths []*path) []*path {
	for _, p := range d.pathsOf(h) {
		i := slices.IndexFunc(paths, p.rivals)
		switch where := h.written + p.written; {
		case i < 0:
			p.complete(h)
			paths = append(paths, p)
		case !d.sound, d.nginx.canary != nil, paths[i].route.Filters.Redirect != nil && paths[i].from == d:
		case p.written == "" && reflect.DeepEqual(paths[i].to, p.to) &&
			slices.Equal(paths[i].route.AllowFrom, d.options.Spec.AllowFrom):
		case paths[i].from != d:
			d.problem(v1alpha1.ReasonNotExpressible, "requests for %s go to the Ingress %s/%s, which has that path too",
				where, paths[i].from.Source.Namespace, paths[i].from.Source.Name)
		case !reflect.DeepEqual(paths[i].to, p.to):
			paths[i].fail(http.StatusInternalServerError)
			d.problem(v1alpha1.ReasonNotExpressible, "requests for %s fail: the path has two backends; keep one", where)
		}
	}
	return paths
}

// routesOf returns the routes of one host's paths, on both ports.
func (n *node) routesOf(paths []*path) []plan.Route {
	general := n.generalPath(paths)
	for _, p := range paths {
		exclusive := general == nil || !p.from.sound || p.from.Source.Namespace != n.name.Namespace ||
			!slices.Equal(p.route.AllowFrom, general.route.AllowFrom)
		p.route.Exclusive = exclusive
		for i := range p.variants {
			p.variants[i].Exclusive = exclusive
		}
	}
	paths = inPrecedence(paths)
	reportHidden(paths)
	if general != nil && !slices.ContainsFunc(paths, (*path).takesAll) {
		// A caller without access must not learn which paths there are.
		rest := *general
		rest.fail(http.StatusNotFound)
		rest.route.ID = rest.route.Hosts[0]
		rest.route.Match = envelope.Match{}
		paths = append(paths, &rest)
	}
	var secure, plain []plan.Route
	open := false
	for _, p := range paths {
		secure = append(secure, p.routes()...)
		routes, closed := p.onPort80()
		plain = append(plain, routes...)
		open = open || !closed
	}
	if !open {
		return secure
	}
	return append(secure, plain...)
}

// reportHidden tells a guest of each path whose requests an earlier namespace gets.
func reportHidden(ranked []*path) {
	for i, p := range ranked {
		hides := func(earlier *path) bool {
			return earlier.from.Source.Namespace != p.from.Source.Namespace && earlier.takes(p.start()) &&
				earlier.route.Match.PathType != envelope.PathExact
		}
		if j := slices.IndexFunc(ranked[:i], hides); j >= 0 && p.written != "" {
			p.from.problem(v1alpha1.ReasonNotExpressible,
				"requests for %s%.100s go to the Ingress %s/%s, since the path lies under one of that",
				p.route.Hosts[0], p.written, ranked[j].from.Source.Namespace, ranked[j].from.Source.Name)
		}
	}
}

// reserved returns the names that other Ingresses of the node's namespace have under its wildcards. Their requests
// are not the wildcard's, even while such an Ingress is not published.
func (n *node) reserved() (names []string) {
	for name := range n.hosts {
		names = append(names, n.cluster.underWildcard[types.NamespacedName{Namespace: n.name.Namespace, Name: name}]...)
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

func (p *path) takesAll() bool {
	match := p.route.Match
	return match.PathType == "" || match.PathType == envelope.PathPrefix && match.Path == "/"
}

// generalPath returns the path whose list counts as that of the host, or nil. It is the oldest of the node's own
// namespace that lies under no path of another Ingress. A grant opens the paths with that list, and no others.
func (n *node) generalPath(paths []*path) *path {
	for _, p := range paths {
		covers := func(other *path) bool {
			return other.from != p.from && other.from.Source.Namespace == n.name.Namespace && other.covers(p)
		}
		if p.from.Source.Namespace == n.name.Namespace && !slices.ContainsFunc(paths, covers) {
			return p
		}
	}
	return nil
}
