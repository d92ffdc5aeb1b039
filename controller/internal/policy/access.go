package policy

import (
	"slices"

	"github.com/tailmoor/tailmoor/envelope"
)

// keyExposes is the one field of an [envelope.CapabilityValue].
const keyExposes = "exposes"

// accessValue returns the app block that opens the exposes.
func accessValue(exposes *value) *value {
	access := objectOf([]member{{keyExposes, exposes}})
	return objectOf([]member{{envelope.Capability, &value{kind: kindList, items: []*value{access}}}})
}

// accessService is the service of a rule that opens one expose.
func accessService(expose string) string {
	return appService + accessValue(listOf([]string{expose})).line()
}

// appServices returns the services of one capability. Ours is a set of exposes, however they are
// spread over its values. Any other is one service, since the order of its values may count.
func appServices(capability member) []string {
	whole := func(v *value) string { return appService + objectOf([]member{{capability.name, v}}).line() }
	if capability.name != envelope.Capability || len(capability.value.elements()) == 0 {
		return []string{whole(capability.value)}
	}
	var services []string
	for _, access := range capability.value.elements() {
		exposes := access.get(keyExposes)
		plain := len(exposes.elements()) > 0 &&
			!slices.ContainsFunc(exposes.items, func(v *value) bool { return v.kind != kindString })
		if plain {
			for _, expose := range exposes.strings() {
				services = append(services, accessService(expose))
			}
		}
		if !plain || len(access.members) > 1 {
			services = append(services, whole(&value{kind: kindList, items: []*value{access}}))
		}
	}
	return services
}

// AllowsExpose reports whether the policy gives all of source [envelope.Capability] for an expose
// of the destination. Sources are matched as by Allows, but an Open policy gives no capability.
func (d *Document) AllowsExpose(source string, dst Destination, expose string) bool {
	service := accessService(expose)
	rules := d.reach().rulesTo(dst, func(r *rule) bool { return slices.Contains(r.services, service) })
	return d.admitsAll(rules, source)
}

// Says reports whether the policy's grants spell all of g out. Unlike Allows it compares words, so
// a wider rule does not count.
func (d *Document) Says(g Grant) bool { return d.said().without(g).empty() }
