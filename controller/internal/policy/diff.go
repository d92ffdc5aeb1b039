package policy

import (
	"cmp"
	"maps"
	"slices"
)

// Change is something that only one of two policies says.
type Change struct {
	// Added is false for what only the earlier one says.
	Added bool `json:"added"`
	// Block is where it stands, such as grants or autoApprovers.routes.
	Block string `json:"block"`
	// Src, Dst and On are set in acls and grants: each source may reach each destination on each of
	// these ports or capabilities. Terms is whatever else the rule says, such as via, as JSON.
	Src   []string `json:"src,omitempty"`
	Dst   []string `json:"dst,omitempty"`
	On    []string `json:"on,omitempty"`
	Terms string   `json:"terms,omitempty"`
	// Key and Values are for the other blocks. A value that is no string is given as JSON. A key
	// without values is declared, and empty.
	Key    string   `json:"key,omitempty"`
	Values []string `json:"values,omitempty"`
}

// BlockAllowAll is the Block of the Change to or from an Open policy.
const BlockAllowAll = "allow-all"

// Diff returns the changes from one policy to another, block by block. There are none exactly if
// their hashes are equal. Like the hash it compares what is said: a rule that is removed is a
// change even if a wider one remains.
func Diff(before, after *Document) []Change {
	var d differ
	if before.Open() != after.Open() {
		d.changes = append(d.changes, Change{Added: after.Open(), Block: BlockAllowAll})
	}
	d.rules(keyGrants, grantRules(before.root.get(keyGrants)), grantRules(after.root.get(keyGrants)))
	d.rules(keyACLs, aclRules(before.root.get(keyACLs)), aclRules(after.root.get(keyACLs)))
	d.object("", policyShape, before.withoutRules(), after.withoutRules())
	return d.changes
}

type differ struct{ changes []Change }

// object compares two records or maps, of which either may be nil.
func (d *differ) object(block string, s *shape, before, after *value) {
	type pair struct {
		key
		values [2]*value
	}
	pairs := map[string]pair{}
	for side, object := range []*value{before, after} {
		for _, m := range object.fields() {
			k, _ := s.key(m.name, "")
			p := pairs[k.identity]
			p.key = k
			p.values[side] = m.value
			pairs[k.identity] = p
		}
	}
	byName := func(a, b pair) int { return cmp.Compare(a.name, b.name) }
	for _, p := range slices.SortedFunc(maps.Values(pairs), byName) {
		at := Change{Block: block, Key: p.name}
		if s.form == formRecord {
			at = Change{Block: p.name}
			if block != "" {
				at.Block = block + "." + p.name
			}
		}
		known := len(d.changes)
		d.value(at, p.shape, p.values[0], p.values[1])
		at.Added = p.values[0] == nil
		if s.form == formMap && len(d.changes) == known && at.Added != (p.values[1] == nil) {
			d.changes = append(d.changes, at)
		}
	}
}

func (d *differ) value(at Change, s *shape, before, after *value) {
	if s.form == formMap || s.form == formRoutes || s.form == formRecord {
		d.object(at.Block, s, before, after)
		return
	}
	removed := statements(before, s)
	added := statements(after, s)
	if s.form == formSet {
		removed, added = lacking(removed, added), lacking(added, removed)
	}
	// Where order counts, all from the first difference to the last is shown.
	for len(removed) > 0 && len(added) > 0 && removed[0].meaning == added[0].meaning {
		removed = removed[1:]
		added = added[1:]
	}
	for len(removed) > 0 && len(added) > 0 && removed[len(removed)-1].meaning == added[len(added)-1].meaning {
		removed = removed[:len(removed)-1]
		added = added[:len(added)-1]
	}
	for side, list := range [][]statement{removed, added} {
		at.Added = side == 1
		at.Values = nil
		for _, said := range list {
			at.Values = append(at.Values, said.text)
		}
		if len(list) > 0 {
			d.changes = append(d.changes, at)
		}
	}
}

// A statement is an item of a list, or a whole value of another form.
type statement struct{ meaning, text string }

func statements(v *value, s *shape) []statement {
	items := []*value{v}
	if s.form == formSet || s.form == formSequence {
		items = v.elements()
		s = s.element
	} else if v == nil || essence(v, s) == nil {
		return nil
	}
	list := make([]statement, len(items))
	for i, item := range items {
		list[i] = statement{cmp.Or(essence(item, s), item).line(), item.line()}
		if item.kind == kindString {
			list[i].text = item.text
		}
	}
	return list
}

// lacking returns the statements that the others lack, each once.
func lacking(list, others []statement) []statement {
	seen := map[string]bool{}
	for _, other := range others {
		seen[other.meaning] = true
	}
	return slices.DeleteFunc(slices.Clone(list), func(s statement) bool {
		repeated := seen[s.meaning]
		seen[s.meaning] = true
		return repeated
	})
}

// Cause reports whether the additions ask for some of what a change adds.
func (a Additions) Cause(c Change) bool {
	shares := func(a, b []string) bool {
		return slices.ContainsFunc(a, func(name string) bool { return slices.Contains(b, name) })
	}
	switch c.Block {
	case keyTagOwners:
		_, declared := a.TagOwners[c.Key]
		return declared
	case keyApprovers + "." + keyRoutes:
		route, _ := parseNetwork(c.Key)
		return shares(a.Routes[route], c.Values)
	case keyGrants:
		return slices.ContainsFunc(a.Grants, func(g Grant) bool {
			if !shares(normalAliases(g.Dst), c.Dst) {
				return false
			}
			r := grantRules(&value{items: []*value{g.entry(listOf)}})[0]
			return shares(r.src, c.Src) && shares(r.services, c.On)
		})
	}
	return false
}
