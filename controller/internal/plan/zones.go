package plan

import (
	"slices"
	"strings"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
)

// ZonesOf returns the zones in which a router answers the names of ingresses, besides its Tailnet's domains.
func ZonesOf(rt *v1alpha1.TailnetGateway) []string {
	dns := rt.Spec.DNS
	all := append([]string{dns.Zone}, dns.AliasZones...)
	for _, extra := range dns.ExtraZones {
		all = append(all, extra.Zone)
	}
	return all
}

// OutsideZones returns the names that lie in none of the zones.
func OutsideZones(names, zones []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return slices.ContainsFunc(zones, func(zone string) bool { return strings.HasSuffix("."+name, "."+zone) })
	})
}
