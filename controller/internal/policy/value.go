package policy

import (
	"encoding/json"
	"slices"
	"strings"
)

type kind uint8

const (
	kindLiteral kind = iota // a number, true, false or null, kept as it was written
	kindString
	kindList
	kindObject
)

// value is a JSON value. It is never changed once built, so documents can share their parts.
// A nil *value is an absent one, and the accessors treat it as empty.
type value struct {
	kind    kind
	text    string
	items   []*value
	members []member
}

type member struct {
	name  string
	value *value
}

// get returns the member with this name, or nil.
func (v *value) get(name string) *value {
	for _, m := range v.fields() {
		if m.name == name {
			return m.value
		}
	}
	return nil
}

func (v *value) fields() []member {
	if v == nil {
		return nil
	}
	return v.members
}

func (v *value) elements() []*value {
	if v == nil {
		return nil
	}
	return v.items
}

func (v *value) scalar() string {
	if v == nil {
		return ""
	}
	return v.text
}

func (v *value) strings() []string {
	var out []string
	for _, item := range v.elements() {
		out = append(out, item.text)
	}
	return out
}

func listOf(texts []string) *value {
	list := &value{kind: kindList, items: make([]*value, len(texts))}
	for i, text := range texts {
		list.items[i] = &value{kind: kindString, text: strings.ToValidUTF8(text, "\uFFFD")}
	}
	return list
}

// setOf returns a list of the items, sorted and without repeats.
func setOf(items []*value) *value {
	type keyed struct {
		key  string
		item *value
	}
	all := make([]keyed, len(items))
	for i, item := range items {
		all[i] = keyed{item.line(), item}
	}
	slices.SortFunc(all, func(a, b keyed) int { return strings.Compare(a.key, b.key) })
	set := &value{kind: kindList}
	for _, k := range slices.CompactFunc(all, func(a, b keyed) bool { return a.key == b.key }) {
		set.items = append(set.items, k.item)
	}
	return set
}

func stringSet(texts []string) *value { return setOf(listOf(texts).items) }

// objectOf returns an object of the members, sorted by name. It takes the slice over.
func objectOf(members []member) *value {
	slices.SortFunc(members, func(a, b member) int { return strings.Compare(a.name, b.name) })
	return &value{kind: kindObject, members: members}
}

// line returns the value as JSON on one line.
func (v *value) line() string {
	var b strings.Builder
	v.writeLine(&b)
	return b.String()
}

func (v *value) writeLine(b *strings.Builder) {
	switch v.kind {
	case kindLiteral:
		b.WriteString(v.text)
	case kindString:
		writeQuoted(b, v.text)
	case kindList, kindObject:
		v.writeParts(b, "", ", ", "", func(part *value) { part.writeLine(b) })
	}
}

const (
	lineWidth = 100
	// maxIndent keeps deeply nested data from growing by its indentation.
	maxIndent = 4
)

// writeIndented gives each entry of a block a line. A rule or a list of names takes more only when it is long.
func (v *value) writeIndented(b *strings.Builder, depth int, inList bool) {
	if len(v.items)+len(v.members) == 0 || depth >= maxIndent {
		v.writeLine(b)
		return
	}
	if depth > 1 && (inList || v.kind == kindList) {
		if line := v.line(); len(line) <= lineWidth {
			b.WriteString(line)
			return
		}
	}
	outer := "\n" + strings.Repeat("  ", depth)
	inner := outer + "  "
	v.writeParts(b, inner, ","+inner, outer, func(part *value) { part.writeIndented(b, depth+1, v.kind == kindList) })
}

func (v *value) writeParts(b *strings.Builder, before, between, after string, write func(*value)) {
	brackets := "[]"
	if v.kind == kindObject {
		brackets = "{}"
	}
	b.WriteByte(brackets[0])
	b.WriteString(before)
	for i, item := range v.items {
		if i > 0 {
			b.WriteString(between)
		}
		write(item)
	}
	for i, m := range v.members {
		if i > 0 {
			b.WriteString(between)
		}
		writeQuoted(b, m.name)
		b.WriteString(": ")
		write(m.value)
	}
	b.WriteString(after)
	b.WriteByte(brackets[1])
}

// writeQuoted escapes no more than it must, because Headscale reads some names without unescaping them.
func writeQuoted(b *strings.Builder, text string) {
	if !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' || r == '"' || r == '\\' }) {
		b.WriteByte('"')
		b.WriteString(text)
		b.WriteByte('"')
		return
	}
	var quoted strings.Builder
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // A string always encodes, and a Builder never fails.
	b.WriteString(strings.TrimSuffix(quoted.String(), "\n"))
}
