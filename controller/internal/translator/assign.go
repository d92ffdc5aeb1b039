package translator

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

// A hostKey is a name in one Tailnet.
type hostKey struct{ tailnet, name string }

// An assignment puts each host on a node. A host stays on the node that has it, and nodes never merge.
type assignment struct {
	*cluster
	// holders has the nodes that list each host: those whose status holds it first, and then the oldest.
	holders map[hostKey][]*node
	// wanted has the namespaces whose Ingresses ask for each host.
	wanted map[hostKey]map[string]bool
}

// assign makes each source a member of the nodes that it uses. The drafts have the oldest first.
func (c *cluster) assign(drafts []*draft) {
	for _, d := range drafts {
		if d.parent != nil {
			d.parent.guests = append(d.parent.guests, d)
		}
	}
	drafts = slices.DeleteFunc(slices.Clone(drafts), func(d *draft) bool { return d.Released || d.parent != nil })
	a := &assignment{cluster: c, holders: map[hostKey][]*node{}, wanted: map[hostKey]map[string]bool{}}
	for _, d := range drafts {
		if d.sound && d.home != nil && d.home.tailnet != d.tailnet.Name {
			d.changeTailnet()
		}
		for _, h := range d.hosts {
			key := hostKey{d.tailnet.Name, h.name}
			if a.wanted[key] == nil {
				a.wanted[key] = map[string]bool{}
			}
			a.wanted[key][d.Source.Namespace] = true
		}
	}
	a.indexHolders()
	var followers []*draft
	for _, d := range drafts {
		switch {
		case !d.sound || d.nginx.canary != nil:
			followers = append(followers, d)
		case d.ingress == nil:
			if home := a.homeOf(d); home != nil {
				home.add(d)
			}
		default:
			a.place(d)
		}
	}
	for _, d := range followers {
		a.follow(d)
	}
	for _, n := range c.nodes {
		slices.SortStableFunc(n.members, func(x, y *draft) int { return c.compareAge(x.source, y.source) })
	}
}

// changeTailnet takes the source's node along, unless other Ingresses stay on it.
func (d *draft) changeTailnet() {
	stays := func(owner plan.Ref) bool {
		other := d.cluster.drafts[owner]
		return other != nil && !other.Released && (!other.sound || other.tailnet.Name == d.home.tailnet)
	}
	if !slices.ContainsFunc(d.home.owners(), stays) {
		d.home.moveTo(d.tailnet.Name)
		return
	}
	d.home = nil
	d.live = nil
	d.name = GeneratedName(d.source)
}

func (a *assignment) indexHolders() {
	for _, held := range []bool{true, false} {
		for _, n := range a.nodes {
			for _, name := range n.liveHosts {
				if n.holds(name) == held {
					key := hostKey{n.tailnet, name}
					a.holders[key] = append(a.holders[key], n)
				}
			}
		}
	}
}

// holderFor returns the node on which an Ingress may have routes for a host, or nil if the host is on none such.
func (a *assignment) holderFor(d *draft, h *host) *node {
	key := hostKey{d.tailnet.Name, h.name}
	for _, n := range a.holders[key] {
		own := n.name.Namespace
		// Only the node's own namespace can give it the host's certificate.
		if own == d.Source.Namespace || a.wanted[key][own] &&
			plan.Shares(d.tailnet.Spec.DNS, own, d.Source.Namespace, h.name) {
			return n
		}
	}
	return nil
}

// place gives each host of a sound Ingress a node. One that is on none yet goes to the Ingress's own node, or
// else to one that it uses already, so that it has as few addresses as can be.
func (a *assignment) place(d *draft) {
	target := d.home
	for _, h := range d.hosts {
		if n := a.holderFor(d, h); n != nil {
			n.addHost(d, h)
			if target == nil && n.name.Namespace == d.Source.Namespace {
				target = n
			}
		}
	}
	for _, h := range d.hosts {
		if h.node != nil {
			continue
		}
		// Only the Ingress's own node can have a hostname that it asks for.
		if target == nil || d.isNodeName(h.name) {
			target = a.homeOf(d)
		}
		switch key := (hostKey{d.tailnet.Name, h.name}); {
		case target == nil:
			return
		case len(target.hosts) >= v1alpha1.MaxHosts:
			d.problem(v1alpha1.ReasonNotExpressible, "the host %s is not published: the node %s has %d already",
				h.name, target.name.Name, v1alpha1.MaxHosts)
		default:
			target.addHost(d, h)
			a.holders[key] = append(a.holders[key], target)
		}
	}
	if len(d.outside) > 0 || len(d.hosts) == 0 {
		a.stay(d)
	}
}

// follow is for a canary, and for a source that is not understood. Neither gets a new host or a node.
func (a *assignment) follow(d *draft) {
	for _, h := range d.hosts {
		if n := a.holderFor(d, h); n != nil {
			n.addHost(d, h)
		} else if d.sound {
			d.problem(v1alpha1.ReasonNotExpressible,
				"the canary gets no requests for %s: no other Ingress has that host", h.name)
		}
	}
	if !d.sound || len(d.Nodes) == 0 {
		a.stay(d)
	}
}

// stay keeps a source with a mistake on the nodes that it had.
func (a *assignment) stay(d *draft) {
	if d.home != nil {
		d.home.add(d)
	}
	for _, n := range a.owned[d.Source] {
		n.add(d)
	}
}

// homeOf returns the source's own node, a new one if it has none, or nil if that can't be made now.
func (a *assignment) homeOf(d *draft) *node {
	if d.home != nil {
		return d.home
	}
	name := types.NamespacedName{Namespace: d.Source.Namespace, Name: d.name}
	switch other := a.ingresses[name]; {
	case other == nil:
	case other.DeletionTimestamp != nil:
		return nil
	case slices.ContainsFunc(a.founded[d.Source], func(n *node) bool { return n.name == name }):
		d.problem(v1alpha1.ReasonNameTaken,
			"nothing is published: other Ingresses keep the TailnetIngress %s in its Tailnet; "+
				"choose a name for a new node with the annotation %s", d.name, annotationName)
		return nil
	default:
		d.problem(v1alpha1.ReasonNameTaken,
			"nothing is published: the TailnetIngress %s was not made for this %s, and is left alone; "+
				"remove it, or choose another name with the annotation %s", d.name, d.Source.Kind, annotationName)
		return nil
	}
	d.home = &node{cluster: a.cluster, name: name, founder: d.Source, tailnet: d.tailnet.Name}
	a.nodes = append(a.nodes, d.home)
	a.ingresses[name] = &v1alpha1.TailnetIngress{}
	return d.home
}
