package gatewayapi

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/envelope"
)

// room is what the routes get of an envelope's 1 MiB. The rest is for the listeners, certificates and callers.
const room = 920 << 10

// A charge is something that a namespace pays for once, however many of its routes use it.
type charge struct{ namespace, what string }

// shareRoom takes the entries from the attachments that do not fit. Each namespace first gets what it had. Past
// that it grows, oldest route first, while it has less than is still free.
func (g *gateway) shareRoom(attachments []*attachment) record {
	paid := map[charge]int{}
	used := map[string]int{}
	free := room
	admit := func(all []*attachment, fits func(namespace string, size int) bool) (others []*attachment) {
		for _, a := range all {
			size, charges := a.size(paid)
			if size > 0 && (size > free || !fits(a.source.Namespace, size)) {
				others = append(others, a)
				continue
			}
			maps.Copy(paid, charges)
			used[a.source.Namespace] += size
			free -= size
		}
		return others
	}
	waiting := admit(attachments, func(namespace string, size int) bool {
		return used[namespace]+size <= g.last[namespace].KiB<<10
	})
	refused := admit(waiting, func(namespace string, size int) bool {
		return namespace == g.ref.Namespace || used[namespace]+size <= free-size
	})
	for _, a := range refused {
		a.refused = problemf(v1alpha1.ReasonNoRoom,
			"the %s has no room for it: the namespace %s has %d KiB of its envelope, and %d KiB are free; "+
				"remove routes, or use another Gateway",
			g.ref.Title(), a.source.Namespace, used[a.source.Namespace]>>10, free>>10)
		a.drop(attachments)
	}
	next := record{}
	for namespace, size := range used {
		if size > 0 {
			next[namespace] = share{KiB: (size + 1023) >> 10}
		}
	}
	return next
}

// size bounds what an attachment takes of the envelope, of the hosts file and of the record. It includes the
// charges that are not paid yet.
func (a *attachment) size(paid map[charge]int) (size int, charges map[charge]int) {
	const perAddress, perHost, perFurtherHost, perSource, perCertificate = 17, 4, 64, 32, 180
	g := a.gateway
	charges = map[charge]int{}
	pay := func(what string, price func() int) {
		if c := (charge{a.source.Namespace, what}); paid[c]+charges[c] == 0 {
			charges[c] = price()
			size += charges[c]
		}
	}
	for _, e := range a.entries {
		size += plan.SizeOf(e.Route)
		for _, name := range plan.BackendsOf(e.Route.Route) {
			pay("backend "+name, func() int {
				encoded, _ := json.Marshal(g.backends[name].Backend) // These types always encode.
				return len(encoded) + 1
			})
		}
		for _, source := range e.HostAllowFrom {
			pay("callers "+source, func() int { return 2*len(source) + perSource })
		}
		for i, host := range e.Hosts {
			pay("host "+host, func() int {
				return max(len(host)+perHost, (len(host)+perAddress)*g.Replicas/2, min(i, 1)*perFurtherHost)
			})
		}
	}
	if a.certificate != "" {
		size += len(a.guest.Host) + perHost
		pay("certificate "+a.certificate, func() int { return len(a.certificate) + perCertificate })
		for _, l := range a.places[0].listeners {
			pay(l.planned.Name+" presents "+a.certificate, func() int { return len(a.certificate) + perAddress })
		}
	}
	return size, charges
}

// drop takes away a route that does not fit. If it has a list of its own, its requests must not reach its Services
// by a route that admits more people, so the routes of its namespace that would take them there fail.
func (a *attachment) drop(all []*attachment) {
	dropped := slices.DeleteFunc(a.entries, func(e entry) bool { return !e.Restricted && !e.Exclusive })
	a.entries = nil
	leadsThere := func(name string) bool { return slices.Contains(a.services, serviceOf(a.gateway.backends[name])) }
	for _, other := range all {
		if len(dropped) == 0 || other.source.Namespace != a.source.Namespace {
			continue
		}
		for i := range other.entries {
			e := &other.entries[i]
			if slices.ContainsFunc(plan.BackendsOf(e.Route.Route), leadsThere) &&
				slices.ContainsFunc(dropped, e.replaces) {
				e.Route.Route = envelope.Route{
					ID: e.ID, Target: e.Target, Source: e.Source, Listeners: e.Listeners, Hosts: e.Hosts,
					Match:      e.Match,
					Restricted: e.Restricted, Status: http.StatusServiceUnavailable,
				}
				other.partial = problemf(v1alpha1.ReasonNoRoom,
					"some requests fail, since they may be meant for the %s, for which there is no room",
					a.source.Title())
			}
		}
	}
}

// replaces reports whether an entry could get the requests of another, from callers whom that one keeps out.
func (e *entry) replaces(other entry) bool {
	isCovered := func(narrow string) bool {
		return slices.ContainsFunc(e.Hosts, func(wide string) bool { return covers(wide, narrow) })
	}
	return (other.Exclusive || !slices.Equal(e.HostAllowFrom, other.HostAllowFrom)) &&
		(len(e.Hosts) == 0 || slices.ContainsFunc(other.Hosts, isCovered))
}

func serviceOf(backend plan.Backend) string {
	service, _, _ := strings.Cut(backend.Label, ":")
	return service
}
