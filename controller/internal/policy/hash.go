package policy

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
)

func (d *Document) digest() string {
	blocks := ""
	if v := essence(d.withoutRules(), policyShape); v != nil {
		blocks = v.line()
	}
	return digestOf([]string{
		fmt.Sprint("open: ", d.Open()),
		digestRules(aclRules(d.root.get(keyACLs))),
		digestRules(grantRules(d.root.get(keyGrants))),
		blocks,
	})
}

func (d *Document) withoutRules() *value {
	return &value{kind: kindObject, members: slices.DeleteFunc(slices.Clone(d.root.members), func(m member) bool {
		return m.name == keyACLs || m.name == keyGrants
	})}
}

func digestOf(parts []string) string {
	sum := sha256.New()
	for _, part := range parts {
		_, _ = fmt.Fprintf(sum, "%d:%s", len(part), part) // A hash never fails to take bytes.
	}
	return hex.EncodeToString(sum.Sum(nil))
}

// essence strips a value of all that has no meaning, and returns nil if nothing is left.
func essence(v *value, s *shape) *value {
	switch s.form {
	case formBool:
		if v.text == "false" {
			return nil
		}
	case formAddress:
		return &value{kind: kindString, text: normalAlias(v.text)}
	case formSet, formSequence:
		return listEssence(v, s)
	case formMap, formRoutes, formRecord:
		return objectEssence(v, s)
	default:
	}
	return v
}

func listEssence(v *value, s *shape) *value {
	var items []*value
	for _, item := range v.items {
		// An entry that says nothing still counts, because Headscale may refuse it.
		if stripped := essence(item, s.element); stripped != nil {
			item = stripped
		}
		items = append(items, item)
	}
	switch {
	case len(items) == 0:
		return nil
	case s.form == formSet:
		return setOf(items)
	}
	return &value{kind: kindList, items: items}
}

func objectEssence(v *value, s *shape) *value {
	var members []member
	for _, m := range v.members {
		k, _ := s.key(m.name, "")
		content := essence(m.value, k.shape)
		if content == nil && s.form == formMap {
			content = m.value // A tag with no owners, or a group with no members, is still declared.
		}
		if content != nil && !s.isRemark(m.name) {
			members = append(members, member{k.identity, content})
		}
	}
	if len(members) == 0 {
		return nil
	}
	return objectOf(members)
}

// digestRules hashes the set of (terms, destination, service, source) that the rules spell out.
// The product is never expanded: it is hashed one axis at a time, and keys that the same rules
// name share the digest of the remaining axes.
func digestRules(rules []*rule) string {
	axes := []func(*rule) []string{
		func(r *rule) []string { return []string{r.terms} },
		func(r *rule) []string { return r.dst },
		func(r *rule) []string { return r.services },
		func(r *rule) []string { return r.src },
	}
	known := map[string]string{}
	var digestFrom func(axis int, chosen []int) string
	digestFrom = func(axis int, chosen []int) string {
		if axis == len(axes) {
			return ""
		}
		id := fmt.Sprint(axis, chosen)
		if digest, ok := known[id]; ok {
			return digest
		}
		byKey := rulesByName(rules, chosen, axes[axis])
		var parts []string
		for _, k := range slices.Sorted(maps.Keys(byKey)) {
			parts = append(parts, k, digestFrom(axis+1, byKey[k]))
		}
		known[id] = digestOf(parts)
		return known[id]
	}
	var effective []int
	for i, r := range rules {
		if len(r.src) > 0 && len(r.dst) > 0 && len(r.services) > 0 {
			effective = append(effective, i)
		}
	}
	return digestFrom(0, effective)
}

// rulesByName lists, for each name on an axis, those of the chosen rules that have it.
func rulesByName(all []*rule, chosen []int, axis func(*rule) []string) map[string][]int {
	byName := map[string][]int{}
	for _, i := range chosen {
		for _, name := range axis(all[i]) {
			if list := byName[name]; len(list) == 0 || list[len(list)-1] != i {
				byName[name] = append(list, i)
			}
		}
	}
	return byName
}
