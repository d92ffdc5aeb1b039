package gatewayapi

import (
	"maps"
	"net/http"
	"slices"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/envelope"
)

// assemble returns the node's routing, and the record to store with it.
func (g *gateway) assemble(attachments []*attachment) (*plan.Routing, record) {
	next := g.shareRoom(attachments)
	var entries []entry
	taken := map[string]bool{}
	for _, a := range attachments {
		if a.certificate != "" && len(a.entries) > 0 {
			a.presentCertificate()
		}
		for _, e := range a.entries {
			// The oldest route has a TCP or UDP listener to itself.
			exclusive := a.source.Kind == KindTCPRoute || a.source.Kind == KindUDPRoute
			if !exclusive || !taken[e.Listeners[0]] {
				taken[e.Listeners[0]] = true
				entries = append(entries, e)
			}
		}
	}
	slices.SortStableFunc(entries, func(a, b entry) int { return a.rank.compare(b.rank) })
	routing := &plan.Routing{Gateway: g.routing}
	used := map[string]bool{}
	for _, e := range entries {
		routing.Routes = append(routing.Routes, e.Route)
		for _, name := range plan.BackendsOf(e.Route.Route) {
			used[name] = true
		}
	}
	for _, name := range slices.Sorted(maps.Keys(used)) {
		routing.Backends = append(routing.Backends, g.backends[name])
	}
	g.publish(routing.Routes)
	g.noteHolders(next)
	var presented []string
	for _, l := range g.listeners {
		if !l.usable() && !g.guardsItsName(l) {
			continue
		}
		g.routing.Listeners = append(g.routing.Listeners, l.planned)
		presented = append(presented, l.planned.Certificates...)
		if !l.byHost() && !taken[l.planned.Name] {
			routing.Routes = append(routing.Routes, plan.Route{Exclusive: true, Route: envelope.Route{
				ID:        g.ref.String() + "/" + l.planned.Name,
				Source:    envelope.Source{Kind: g.ref.Kind, Namespace: g.ref.Namespace, Name: g.ref.Name},
				Listeners: []string{l.planned.Name},
				Status:    http.StatusServiceUnavailable,
			}})
		}
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(presented))) {
		g.routing.Certificates = append(g.routing.Certificates, g.certificates[name])
	}
	return routing, next
}

// guardsItsName reports whether a listener without a certificate has to stay, so that its handshakes fail and do
// not go to another listener of the port.
func (g *gateway) guardsItsName(l *listener) bool {
	return !l.refused.Exists() && l.planned.Hostname != "" && slices.ContainsFunc(g.listeners,
		func(other *listener) bool { return other.usable() && other.Port == l.Port && other.byHost() })
}
