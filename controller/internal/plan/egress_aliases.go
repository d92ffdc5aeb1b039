package plan

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/envelope"
)

// exclusiveAliases returns the aliases that no ingress may have as a name. The others lead Pods, through the
// egress, to where the same name leads the tailnet.
func (p *planner) exclusiveAliases(eg *egress) (exclusive []string) {
	for _, target := range eg.object.Spec.Targets {
		for _, alias := range target.Aliases {
			// A router answers with its static record, whoever asks.
			if p.isStaticRecord(alias) || !p.namesTarget(eg, target, alias) {
				exclusive = append(exclusive, alias)
			}
		}
	}
	return sorted(exclusive)
}

// namesTarget reports whether an alias is the name that the target has on the tailnet.
func (p *planner) namesTarget(eg *egress, target v1alpha1.Target, alias string) bool {
	if alias == target.Address {
		return true
	}
	held := slices.Contains(p.held(eg.object.Status.Tailnet, eg.object.Status.Aliases...), alias)
	return slices.ContainsFunc(p.ingresses, func(in *ingress) bool {
		if !slices.Contains(in.Names, alias) {
			return false
		}
		// Two that hold the name go on sharing it. Otherwise an edit of the ingress, such as a new hostname,
		// would cost one of them its node.
		shared := held && slices.Contains(p.held(in.object.Status.Tailnet, in.object.Status.Hosts...), alias)
		return shared || p.isAt(in, target.Address)
	})
}

// isAt reports whether an address is one of the ingress's names or IP addresses.
func (p *planner) isAt(in *ingress, address string) bool {
	if addr, err := netip.ParseAddr(address); err == nil {
		return slices.Contains(p.addressesOf(&in.Agent), addr)
	}
	return in.nameFor(address) != "" || in.ownsHostnameOf(address)
}

// ownsHostnameOf reports whether a name starts with the ingress's hostname. A tenant can put any
// host's name in spec.hostname, so only the one that the Tailnet's template gives is theirs.
func (in *ingress) ownsHostnameOf(name string) bool {
	label, _, _ := strings.Cut(name, ".")
	return in.Hostname == label && label == in.templateHostname
}

func (p *planner) isStaticRecord(name string) bool {
	return slices.ContainsFunc(p.routers, func(rt *router) bool {
		return rt.serving() && slices.ContainsFunc(rt.staticRecords(), func(r envelope.Record) bool {
			return r.Name == name
		})
	})
}

// hostsFor returns the ingress's hosts that Pods use through a target: the one that its address
// names, or else the main one, and those that are its aliases.
func (in *ingress) hostsFor(target v1alpha1.Target) []string {
	hosts := []string{cmp.Or(in.nameFor(target.Address), in.DNSName)}
	for _, alias := range target.Aliases {
		if host := in.nameFor(alias); host != "" {
			hosts = append(hosts, host)
		}
	}
	return hosts
}

// isPublished reports whether some ingress has the name.
func (p *planner) isPublished(name string) bool {
	return slices.ContainsFunc(p.ingresses, func(in *ingress) bool { return in.nameFor(name) != "" })
}

// asksRouter reports whether the agent has to look a target up at a router.
func (p *planner) asksRouter(target v1alpha1.Target) bool {
	return p.isPublished(target.Address) && !IsNodeName(p.tailnet.Spec.DNS, target.Address)
}
