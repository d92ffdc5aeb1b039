package policy

import (
	"slices"
	"strings"
)

// Omission is a part of a policy that gives no access, and that Headscale refuses the policy for.
// One of its fields is set.
type Omission struct {
	Assertion Assertion
	// User is a name that fits several of Headscale's users, and so stands for none.
	User string
}

func (o Omission) String() string {
	if o.User != "" {
		return "the user " + o.User
	}
	return o.Assertion.String()
}

// Omitting returns the policy without these parts. What else a test's entry claims stays.
func (d *Document) Omitting(omissions []Omission) *Document {
	if len(omissions) == 0 {
		return d
	}
	omitted := map[Omission]bool{}
	for _, o := range omissions {
		omitted[o] = true
	}
	root := &value{kind: kindObject}
	for _, m := range d.root.members {
		if slices.Contains(testBlocks, m.name) {
			m.value = omitAssertions(m.name, m.value, omitted)
		} else {
			m.value = omitUsers(m.value, omitted)
		}
		root.members = append(root.members, m)
	}
	return newDocument(root)
}

func omitAssertions(block string, entries *value, omitted map[Omission]bool) *value {
	var kept []*value
	for _, entry := range entries.elements() {
		all := assertionsOf(block, entry)
		rest := slices.DeleteFunc(slices.Clone(all), func(a Assertion) bool { return omitted[Omission{Assertion: a}] })
		if len(rest) == len(all) {
			kept = append(kept, entry)
			continue
		}
		for _, a := range rest {
			kept = append(kept, a.entry())
		}
	}
	return setOf(kept)
}

// omitUsers takes the users out of every list, be they alone or followed by ports.
func omitUsers(v *value, omitted map[Omission]bool) *value {
	out := &value{kind: v.kind, text: v.text}
	for _, item := range v.items {
		name := strings.TrimSpace(item.text)
		host, _ := splitDestination(name)
		if !omitted[Omission{User: name}] && !omitted[Omission{User: host}] {
			out.items = append(out.items, omitUsers(item, omitted))
		}
	}
	for _, m := range v.members {
		out.members = append(out.members, member{m.name, omitUsers(m.value, omitted)})
	}
	return out
}
