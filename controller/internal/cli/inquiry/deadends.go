package inquiry

import (
	"slices"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/envelope"
)

// A DeadEnd is a route whose lists have somebody, and that nobody can use all the same.
type DeadEnd struct {
	// Source is the object that the route comes from, and URL where it is.
	Source, URL string
	// ByPolicy means that the agent would admit some. Otherwise nobody is in both of the route's lists.
	ByPolicy bool
}

// DeadEnds returns the first of each source on a node.
func (t *Tailnet) DeadEnds(node *Node) (all []DeadEnd) {
	seen := map[string]bool{}
	for _, name := range node.Ingress.Status.Hosts {
		target := Target{Host: name}
		for _, p := range node.places(target, name) {
			if !p.own || p.leadsNowhere() || p.route.Filters.Redirect != nil || seen[p.source()] {
				continue
			}
			if dead, byPolicy := t.isDeadEnd(p); dead {
				seen[p.source()] = true
				all = append(all, DeadEnd{Source: p.source(), URL: p.url(target), ByPolicy: byPolicy})
			}
		}
	}
	return all
}

func (t *Tailnet) isDeadEnd(p place) (dead, byPolicy bool) {
	allowed, restrictedTo := p.lists()
	listed := false
	port := plan.ListenerPort(p.protocol, p.port)
	closed := t.Policy() != nil && len(t.Policy().SourcesReaching(p.node.Destination(), port)) == 0
	for s := range t.subjects(allowed) {
		for _, c := range slices.Concat(s.callers, s.overIPv6) {
			admitted := t.admits(c, p, p.route)
			if admitted && (closed || t.connects(c, p)) {
				return closed, closed
			}
			byPolicy = byPolicy || admitted
			listed = listed || len(t.having(c, p, slices.Clone(allowed))) > 0
		}
	}
	// A list without anybody is how a host is kept for grants alone.
	meantForSome := slices.ContainsFunc(restrictedTo, func(set envelope.Callers) bool {
		return isOwnList(set) && !set.Empty()
	})
	return byPolicy || listed && meantForSome, byPolicy
}
