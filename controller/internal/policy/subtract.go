package policy

import "slices"

// subtractGrants returns entries that give what a grant gives and the others do not, and reports
// whether that is less than before.
func subtractGrants(grant *value, others []*value) (rest []*value, changed bool) {
	rest = []*value{grant}
	for _, other := range others {
		var next []*value
		for _, entry := range rest {
			pieces, overlaps := subtractGrant(entry, other)
			next = append(next, pieces...)
			changed = changed || overlaps
		}
		rest = next
	}
	return rest, changed
}

// subtractGrant cuts along the sources, the destinations and the ports in turn. Like the hash, it
// compares words and not their effects.
func subtractGrant(grant, other *value) (rest []*value, overlaps bool) {
	if !slices.Equal(grant.get(keyVia).strings(), other.get(keyVia).strings()) {
		return []*value{grant}, false
	}
	common := grant
	for _, axis := range []string{keySrc, keyDst, keyIP} {
		theirs := wordsOf(other, axis)
		var shared, own []string
		for _, word := range wordsOf(grant, axis) {
			if slices.Contains(theirs, word) {
				shared = append(shared, word)
			} else {
				own = append(own, word)
			}
		}
		if len(shared) == 0 {
			return []*value{grant}, false
		}
		switch {
		case len(own) > 0:
			rest = append(rest, grantShape.with(common, axis, stringSet(own)))
		case axis == keyIP && common.get(keyApp) != nil:
			rest = append(rest, common.without(keyIP))
		}
		common = grantShape.with(common, axis, stringSet(shared))
	}
	return rest, true
}

func wordsOf(grant *value, axis string) []string {
	if axis != keyIP {
		return normalAliases(grant.get(axis).strings())
	}
	var services []string
	for _, ip := range grant.get(keyIP).strings() {
		services = append(services, splitServices(ip)...)
	}
	return services
}
