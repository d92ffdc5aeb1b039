package inquiry

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
)

// A Lookup is where the tailnet's devices ask for a name.
type Lookup struct {
	Link
	// Router is the one that answers the name, if any does.
	Router *v1alpha1.TailnetGateway
	// asked are those of its addresses to which split DNS leads.
	asked []netip.Addr
}

// Lookup says what is known of a name's way through DNS, whoever asks.
func (t *Tailnet) Lookup(host string) Lookup {
	dns := t.Object.Spec.DNS
	if plan.IsNodeName(dns, host) {
		return Lookup{Link: ok(LinkDNS, "MagicDNS has the name")}
	}
	var best Lookup
	for _, router := range t.Routers {
		if zone := zoneOf(host, append(plan.ZonesOf(router), plan.DomainNames(dns)...)); zone != "" {
			if l := t.lookupAt(router, zone, host); best.Router == nil || l.State.betterThan(best.State) {
				best = l
			}
		}
	}
	switch {
	case best.Router != nil:
		return best
	case t.routersHidden:
		return Lookup{Link: unknown(LinkDNS, "you may not list the routers")}
	case dns.HostsConfigMap != "":
		return Lookup{Link: unknown(LinkDNS, "the name is in the ConfigMap %s, for a DNS server of your own",
			dns.HostsConfigMap)}
	}
	return Lookup{Link: missing(LinkDNS, "no router of this Tailnet has a zone for %s", host).mend(FixNoZone)}
}

// FixNoZone is the remedy for a name that nothing answers.
const FixNoZone = "Create a TailnetGateway for the zone, add it to one's `dns.aliasZones`, " +
	"or set the Tailnet's `dns.hostsConfigMap` and serve that file."

// zoneOf returns the innermost of the zones that has the name, or "".
func zoneOf(name string, zones []string) (innermost string) {
	for _, zone := range zones {
		if strings.HasSuffix("."+name, "."+zone) && len(zone) > len(innermost) {
			innermost = zone
		}
	}
	return innermost
}

func (t *Tailnet) lookupAt(router *v1alpha1.TailnetGateway, zone, host string) Lookup {
	status := router.Status
	own := parseAddresses(status.DNSAddresses)
	resolvers, known := resolversFor(router, host)
	l := Lookup{Router: router}
	isAnothers := func(addr netip.Addr) bool { return !slices.Contains(own, addr) }
	l.asked = slices.DeleteFunc(slices.Clone(resolvers), isAnothers)
	fix := fmt.Sprintf("In Headscale's configuration, add {%s: %v} to `dns.nameservers.split`, and restart Headscale.",
		zone, own[:min(len(own), 1)])
	// Another server can have the names only from the hosts file, or by asking the router.
	mayBeRelayed := t.Object.Spec.DNS.HostsConfigMap != "" || router.Spec.Service != nil
	switch {
	case !answers(router):
		l.Link = missing(LinkDNS, "the router %s does not answer queries", router.Name).
			mend("Run `kubectl tailmoor` to see why.")
	case len(l.asked) > 0:
		l.Link = ok(LinkDNS, "split DNS leads to the router %s at %s", router.Name, l.asked[0])
	case !known:
		l.Link = unknown(LinkDNS, "the router %s has not said where split DNS sends %s", router.Name, zone)
	case len(resolvers) > 0 && mayBeRelayed:
		l.Link = unknown(LinkDNS, "split DNS sends %s to %v, which is no router of this Tailnet", host, resolvers)
	case len(resolvers) > 0:
		l.Link = missing(LinkDNS, "split DNS sends %s to %v, and not to the router %s", host, resolvers, router.Name).
			mend(fix)
	default:
		l.Link = missing(LinkDNS, "the tailnet has no split DNS for %s, so no device asks the router %s for %s",
			zone, router.Name, host).mend(fix)
	}
	return l
}

func answers(router *v1alpha1.TailnetGateway) bool {
	status := router.Status
	// While it loads a new name, it goes on answering the others.
	return meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionDNSReady) ||
		meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionControlConnected) ||
		slices.ContainsFunc(status.Replicas, func(r v1alpha1.GatewayReplicaStatus) bool { return r.Ready })
}

// resolversFor returns where split DNS sends a name. An agent from an earlier release tells only of its main zone.
func resolversFor(router *v1alpha1.TailnetGateway, host string) (resolvers []netip.Addr, known bool) {
	status := router.Status
	if len(status.SplitDNS) > 0 {
		zones := slices.Collect(maps.Keys(status.SplitDNS))
		return parseAddresses(status.SplitDNS[zoneOf(host, zones)]), true
	}
	switch observed := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionSplitDNSObserved); {
	case observed == nil || observed.Status == metav1.ConditionUnknown:
		return nil, false
	case observed.Reason == v1alpha1.ReasonNotConfigured:
		return nil, true
	case zoneOf(host, []string{router.Spec.DNS.Zone}) == "":
		return nil, false
	}
	return parseAddresses(status.DNSAddresses), true
}

// resolves is Lookup for one caller, whom the policy may keep from the router.
func (t *Tailnet) resolves(c caller, name string, l Lookup) Link {
	if l.State != StateOK || l.Router == nil {
		return l.Link
	}
	for _, addr := range l.asked {
		if t.reaches(c, t.destinationAt(addr), plan.PortDNS) {
			return ok(LinkDNS, "split DNS leads to the router %s at %s", l.Router.Name, addr)
		}
	}
	return missing(LinkDNS, "no rule of the policy lets %s ask the router %s, at %s on %s",
		name, l.Router.Name, l.asked[0], plan.PortDNS).
		mend("In `Apply`, add them to the router's `spec.dns.allowFrom`, or give them a grant. " +
			"Otherwise add such a rule to the policy.")
}

// destinationAt returns the node that has an address, or else the routed host.
func (t *Tailnet) destinationAt(addr netip.Addr) policy.Destination {
	for _, device := range t.headscale.Devices {
		if slices.Contains(device.Addresses, addr) {
			return policy.Destination{Tags: device.Tags, Addrs: []netip.Addr{addr}}
		}
	}
	return policy.Destination{Addrs: []netip.Addr{addr}}
}
