package policy

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// rules compares the sets of (terms, destination, service, source) that two lists of rules spell
// out. As in the hash, the product is never expanded: names that the same rules have go together.
func (d *differ) rules(block string, before, after []*rule) {
	all := slices.Concat(before, after)
	everyRule := make([]int, len(all))
	for i := range everyRule {
		everyRule[i] = i
	}
	var changes []Change
	for _, terms := range classes(all, everyRule, func(r *rule) []string { return []string{r.terms} }) {
		for _, dst := range classes(all, terms.rules, func(r *rule) []string { return r.dst }) {
			for _, on := range classes(all, dst.rules, func(r *rule) []string { return r.services }) {
				sources := map[bool][]string{}
				for _, src := range classes(all, on.rules, func(r *rule) []string { return r.src }) {
					was := src.rules[0] < len(before)
					is := src.rules[len(src.rules)-1] >= len(before)
					if was != is {
						sources[is] = append(sources[is], src.names...)
					}
				}
				for added, src := range sources {
					slices.Sort(src)
					changes = append(changes, Change{
						Added: added,
						Block: block,
						Src:   src,
						Dst:   dst.names,
						On:    on.names,
						Terms: all[terms.rules[0]].termsText,
					})
				}
			}
		}
	}
	changes = merged(changes, func(c *Change) *[]string { return &c.On })
	changes = merged(changes, func(c *Change) *[]string { return &c.Dst })
	order := func(c Change) string { return fmt.Sprintf("%q %t %q %q %q", c.Dst, c.Added, c.Src, c.On, c.Terms) }
	slices.SortFunc(changes, func(a, b Change) int { return strings.Compare(order(a), order(b)) })
	d.changes = append(d.changes, changes...)
}

// A class has the names on one axis that are in the very same rules, which it lists in order.
type class struct {
	names []string
	rules []int
}

func classes(all []*rule, chosen []int, axis func(*rule) []string) map[string]class {
	byName := rulesByName(all, chosen, axis)
	found := map[string]class{}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		id := fmt.Sprint(byName[name])
		found[id] = class{append(found[id].names, name), byName[name]}
	}
	return found
}

// merged makes one of the changes that differ on one axis only.
func merged(changes []Change, axis func(*Change) *[]string) []Change {
	byRest := map[string]*Change{}
	for _, c := range changes {
		names := *axis(&c)
		*axis(&c) = nil
		rest := fmt.Sprintf("%#v", c)
		if byRest[rest] == nil {
			byRest[rest] = &c
		}
		*axis(byRest[rest]) = append(*axis(byRest[rest]), names...)
	}
	var result []Change
	for _, c := range byRest {
		slices.Sort(*axis(c))
		result = append(result, *c)
	}
	return result
}
