package translator

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

// isNodeName reports whether an Ingress's host is the MagicDNS name of some hostname. The plan lets only the node
// with that hostname serve it.
func (d *draft) isNodeName(name string) bool {
	return d.parent == nil && plan.IsNodeName(d.tailnet.Spec.DNS, name) && plan.IsHost(name) &&
		!strings.HasPrefix(name, "*")
}

// hostname returns the one that a source asks for, if any. An Ingress does so with a MagicDNS name among its hosts
// too. That does not rename a node that has other hosts, since a conflict would stop them all.
func (d *draft) hostname() string {
	if d.options.Spec.Hostname != "" {
		return d.options.Spec.Hostname
	}
	var asked []string
	for _, h := range d.hosts {
		if h.node == d.home && d.isNodeName(h.name) {
			asked = append(asked, h.label)
		}
	}
	switch {
	case d.nodeNameIsUsed(), len(asked) == 0 && d.nodeNameIsMistaken():
	case len(asked) == 0, slices.Contains(asked, d.templateHostname()):
		return ""
	case d.live == nil, len(d.home.hosts) == 1, d.hostnameWasRefused():
		return asked[0]
	}
	return d.live.Spec.Hostname
}

// nodeNameIsUsed reports whether some Ingress has the MagicDNS name of the hostname that the node has asked for.
func (d *draft) nodeNameIsUsed() bool {
	return d.live != nil && d.home.hosts[plan.NodeName(d.tailnet.Spec.DNS, d.live.Spec.Hostname)]
}

// nodeNameIsMistaken reports whether the source may have lost that name to a typing error. That can be in the
// Tailnet's domain too, so only the first label tells the name.
func (d *draft) nodeNameIsMistaken() bool {
	return d.live != nil && len(d.outside) > 0 && slices.ContainsFunc(d.home.liveHosts, func(name string) bool {
		return !d.home.hosts[name] && strings.HasPrefix(name, d.live.Spec.Hostname+".")
	})
}

// hostnameWasRefused reports whether the node does not have the hostname that it has asked for.
func (d *draft) hostnameWasRefused() bool {
	return d.live.Spec.Hostname != "" && d.live.Spec.Hostname != d.live.Status.Hostname
}

func (d *draft) templateHostname() string {
	var held string
	if d.live != nil {
		held = d.live.Status.Hostname
	}
	return plan.TemplateHostname(d.tailnet, plan.Ref{Namespace: d.Source.Namespace, Name: d.name}, held, true)
}

// ownNodeName returns the MagicDNS name that the Ingress's own node has unless a host asks for another, or "".
func (d *draft) ownNodeName() string {
	if d.parent != nil {
		return ""
	}
	return plan.NodeName(d.tailnet.Spec.DNS, cmp.Or(d.options.Spec.Hostname, d.templateHostname()))
}

// nodeNamesSize bounds what the MagicDNS names of the node's replicas add to a route.
func (n *node) nodeNamesSize() int {
	tailnet := n.cluster.tailnets[n.tailnet]
	if tailnet == nil {
		return 0
	}
	replicas := 1
	for _, d := range n.ownMembers() {
		replicas = max(replicas, int(d.options.Spec.Replicas))
	}
	longest := strings.Repeat("x", validation.DNS1123LabelMaxLength) + `"",`
	return replicas * len(plan.NodeName(tailnet.Spec.DNS, longest))
}
