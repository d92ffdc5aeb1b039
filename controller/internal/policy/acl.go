package policy

import (
	"maps"
	"slices"
	"strings"
)

// ACLs returns the entries of acls that open the same ports, one for each protocol and each as one
// line of JSON. Every one of IP must name its protocol. An ACL can't give a capability.
func (g Grant) ACLs() []string {
	portsOf := map[string][]string{}
	for _, service := range g.IP {
		proto, port, _ := strings.Cut(service, ":")
		portsOf[proto] = append(portsOf[proto], port)
	}
	var entries []string
	for _, proto := range slices.Sorted(maps.Keys(portsOf)) {
		var destinations []string
		for _, alias := range g.Dst {
			destinations = append(destinations, alias+":"+strings.Join(portsOf[proto], ","))
		}
		entry := aclShape.recordOf([]member{
			{keyAction, &value{kind: kindString, text: "accept"}},
			{keyProto, &value{kind: kindString, text: proto}},
			{keySrc, listOf(g.Src)},
			{keyDst, listOf(destinations)},
		})
		entries = append(entries, entry.line())
	}
	return entries
}
