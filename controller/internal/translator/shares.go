package translator

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/envelope"
)

// The shares of an envelope's 1 MiB, in bytes. They are fixed, so that nobody's growth evicts what serves. The
// rest is for the callers and the certificates.
const (
	soleShare  = 640 << 10
	hostShare  = 320 << 10
	guestShare = 20 << 10
	maxGuests  = 16
	// A path that does not fit still refuses its requests, while that fits in a further share of this size.
	refusalShare = 0.25
)

// enforceShares takes the newest paths from each namespace that has more than its share. It returns the other
// namespaces that have one. The members have the node's own namespace first, and otherwise the oldest.
func (n *node) enforceShares(members []*draft, byHost map[string][]*path) (guests []string) {
	guests = n.otherNamespaces(members)
	shares := map[string]int{n.name.Namespace: soleShare}
	if n.isShareable() {
		shares[n.name.Namespace] = hostShare
	}
	for _, namespace := range guests {
		shares[namespace] = guestShare
	}
	bySource := map[*draft][]*path{}
	for _, name := range slices.Sorted(maps.Keys(byHost)) {
		for _, p := range byHost[name] {
			bySource[p.from] = append(bySource[p.from], p)
		}
	}
	further := n.nodeNamesSize()
	used := map[string]int{}
	dropped := map[*path]bool{}
	for _, d := range members {
		namespace := d.Source.Namespace
		share := shares[namespace]
		for _, p := range bySource[d] {
			if size := p.size(further); used[namespace]+size <= share {
				used[namespace] += size
				continue
			}
			p.fail(http.StatusServiceUnavailable)
			used[namespace] += p.size(further)
			dropped[p] = float64(used[namespace]) > float64(share)*(1+refusalShare)
			if share == 0 {
				d.problem(v1alpha1.ReasonNoRoom, "its paths of %s are not served: the node %s has %d other namespaces",
					p.route.Hosts[0], n.name, maxGuests)
				continue
			}
			d.problem(v1alpha1.ReasonNoRoom,
				"some paths of %s are not served: the namespace %s has used up its %d KiB of the node %s; "+
					"remove paths, or move them to another host",
				p.route.Hosts[0], namespace, share>>10, n.name)
		}
	}
	for name, paths := range byHost {
		byHost[name] = n.without(paths, dropped)
	}
	return guests
}

// without returns the other paths of a host. If the node's own namespace has lost some, one blanket takes their
// place, or their requests could take a path that admits more people. A guest's go to the host's owner.
func (n *node) without(paths []*path, dropped map[*path]bool) (kept []*path) {
	var blanket *path
	for _, p := range paths {
		switch {
		case !dropped[p]:
			kept = append(kept, p)
		case p.from.Source.Namespace != n.name.Namespace:
		case blanket == nil || blanket.admitsLike(paths[0]):
			blanket = p
		}
	}
	if blanket == nil {
		return kept
	}
	blanket.blanket = true
	blanket.pattern = nil
	blanket.guessed = false
	blanket.route.Match = envelope.Match{}
	return append(kept, blanket)
}

// otherNamespaces returns those of the members, as far as there is room. Those that were there stay.
func (n *node) otherNamespaces(members []*draft) []string {
	var present []string
	for _, d := range members {
		if namespace := d.Source.Namespace; namespace != n.name.Namespace && !slices.Contains(present, namespace) {
			present = append(present, namespace)
		}
	}
	guests := slices.DeleteFunc(n.annotated(annotationGuests), func(namespace string) bool {
		return !slices.Contains(present, namespace)
	})
	for _, namespace := range present {
		if !slices.Contains(guests, namespace) {
			guests = append(guests, namespace)
		}
	}
	return guests[:min(len(guests), maxGuests)]
}

// isShareable reports whether a guest could come.
func (n *node) isShareable() bool {
	tailnet := n.cluster.tailnets[n.tailnet]
	for name := range n.hosts {
		if tailnet != nil && plan.Shares(tailnet.Spec.DNS, n.name.Namespace, n.name.Namespace, name) {
			return true
		}
	}
	return false
}

// size bounds what a path takes of an envelope, on both ports. The plan may add further bytes to each route.
func (p *path) size(further int) int {
	plain, _ := p.onPort80()
	// These types always encode.
	encoded, _ := json.Marshal(struct {
		Routes   []plan.Route
		Backends []plan.Backend
	}{append(p.routes(), plain...), p.backends})
	return len(encoded) + (len(p.routes())+len(plain))*(plan.MaxListSize+further)
}
