package zones

import (
	"slices"
	"strings"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
)

// Of returns the zones in which a gateway answers the names of ingresses.
func Of(gateway *v1alpha1.TailnetGateway) []string {
	dns := gateway.Spec.DNS
	all := append([]string{dns.Zone}, dns.AliasZones...)
	for _, extra := range dns.ExtraZones {
		all = append(all, extra.Zone)
	}
	return all
}

// Outside returns the names that lie in none of the zones.
func Outside(names, zones []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return slices.ContainsFunc(zones, func(zone string) bool { return strings.HasSuffix("."+name, "."+zone) })
	})
}
