package gatewayapi

import (
	"encoding/json"
	"maps"
	"math"
	"net/http"
	"slices"
	"strings"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/envelope"
)

// room is what the routes get of an envelope's 1 MiB. The rest is for the listeners, certificates and callers.
const room = 920 << 10

// assemble returns the node's routing, and the record to store with it.
func (g *gateway) assemble(attachments []*attachment) (*plan.Routing, record) {
	next := g.shareRoom(attachments)
	var entries []entry
	taken := map[string]bool{}
	for _, a := range attachments {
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
	g.publish(routing.Routes, next)
	for _, l := range g.listeners {
		if !l.usable() && !g.guardsItsName(l) {
			continue
		}
		g.routing.Listeners = append(g.routing.Listeners, l.planned)
		if !l.byHost() && !taken[l.planned.Name] {
			routing.Routes = append(routing.Routes, plan.Route{Exclusive: true, Route: envelope.Route{
				ID:        g.ref.String() + "/" + l.planned.Name,
				Source:    envelope.Source{Kind: g.ref.Kind, Namespace: g.ref.Namespace, Name: g.ref.Name},
				Listeners: []string{l.planned.Name},
				Status:    http.StatusServiceUnavailable,
			}})
		}
	}
	return routing, next
}

// guardsItsName reports whether a listener without a certificate has to stay, so that its handshakes fail and do
// not go to another listener of the port.
func (g *gateway) guardsItsName(l *listener) bool {
	return !l.refused.Exists() && l.planned.Hostname != "" && slices.ContainsFunc(g.listeners,
		func(other *listener) bool { return other.usable() && other.Port == l.Port && other.byHost() })
}

// shareRoom takes the entries from the attachments that do not fit. Each namespace first gets what it had. Past
// that it grows, oldest route first, while it has less than is still free.
func (g *gateway) shareRoom(attachments []*attachment) record {
	counted := map[[2]string]bool{}
	used := map[string]int{}
	free := room
	var waiting []*attachment
	sizes := map[*attachment]int{}
	for _, a := range attachments {
		namespace := a.source.Namespace
		sizes[a] = a.size(counted)
		if sizes[a] > free || used[namespace]+sizes[a] > g.last[namespace].KiB<<10 {
			waiting = append(waiting, a)
			continue
		}
		used[namespace] += sizes[a]
		free -= sizes[a]
	}
	var refused []*attachment
	for _, a := range waiting {
		namespace := a.source.Namespace
		left := free - sizes[a]
		if sizes[a] > 0 && (left < 0 || namespace != g.ref.Namespace && used[namespace]+sizes[a] > left) {
			refused = append(refused, a)
			continue
		}
		used[namespace] += sizes[a]
		free = left
	}
	guarded := map[string]bool{}
	for _, a := range refused {
		a.refuse(used[a.source.Namespace], free, guarded)
	}
	next := record{}
	for namespace, size := range used {
		if size > 0 {
			next[namespace] = share{KiB: (size + 1023) >> 10}
		}
	}
	return next
}

// size bounds what an attachment takes of the envelope and of the hosts file. counted has the backends, sources
// and hosts that each namespace has paid for.
func (a *attachment) size(counted map[[2]string]bool) (size int) {
	const perAddress, perHost, perSource = 17, 4, 32
	first := func(what string) bool {
		key := [2]string{a.source.Namespace, what}
		defer func() { counted[key] = true }()
		return !counted[key]
	}
	for _, e := range a.entries {
		size += plan.SizeOf(e.Route)
		for _, name := range plan.BackendsOf(e.Route.Route) {
			if first(name) {
				encoded, _ := json.Marshal(a.gateway.backends[name].Backend) // These types always encode.
				size += len(encoded) + 1
			}
		}
		for _, source := range e.HostAllowFrom {
			if first("callers " + source) {
				size += 2*len(source) + perSource
			}
		}
		for _, host := range e.Hosts {
			if a.gateway.holders[host] != "" && first(host) {
				size += max(len(host)+perHost, (len(host)+perAddress)*a.gateway.Replicas/2)
			}
		}
	}
	return size
}

// refuse takes a route that does not fit away. If it has a list of its own, its requests must not fall to a route
// that admits more people, so a name that is its namespace's alone fails as a whole.
func (a *attachment) refuse(used, free int, guarded map[string]bool) {
	g := a.gateway
	a.refused = problemf(v1alpha1.ReasonNoRoom,
		"the %s has no room for it: the namespace %s has %d KiB of its envelope, and %d KiB are free; "+
			"remove routes, or use another Gateway", g.ref.Title(), a.source.Namespace, used>>10, free>>10)
	dropped := a.entries
	a.entries = nil
	for _, e := range dropped {
		for _, host := range e.Hosts {
			key := host + " " + strings.Join(e.Listeners, " ")
			alone := g.holders[host] == a.source.Namespace &&
				!plan.Shares(g.DNS, a.source.Namespace, a.source.Namespace, host)
			if !e.Restricted && !e.Exclusive || !alone || guarded[key] || len(guarded) >= maxGuards {
				continue
			}
			guarded[key] = true
			a.add(plan.Route{Route: envelope.Route{
				ID:        "full/" + digest(key),
				Source:    e.Source,
				Listeners: e.Listeners,
				Hosts:     []string{host},
				Status:    http.StatusServiceUnavailable,
			}}, nil, rank{path: math.MaxInt})
		}
	}
}

// maxGuards keeps the routes that stand for refused ones within what room leaves.
const maxGuards = 32
