package policy

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/tailmoor/tailmoor/envelope"
)

// Amend makes the change that leads from one policy to another in a text, which began as the first
// and may have been edited since. It removes the entries that only from has, and adds those that
// only to has. All else stays byte for byte, comments included, and so does the declaration of a
// tag that the text goes on mentioning. A block is emptied, but never removed.
func Amend(text string, from, to *Document) (string, error) {
	amended, err := amend(text, from.root, to.root)
	if err != nil {
		return "", err
	}
	result, err := Parse([]byte(amended))
	if err != nil {
		return "", err
	}
	owners := slices.Clone(to.root.get(keyTagOwners).fields())
	for _, tag := range result.UndeclaredTags() {
		if from.DeclaresTag(tag) && !to.DeclaresTag(tag) {
			owners = append(owners, member{tag, from.root.get(keyTagOwners).get(tag)})
		}
	}
	if len(owners) == len(to.root.get(keyTagOwners).fields()) {
		return amended, nil
	}
	return amend(text, from.root, policyShape.with(to.root, keyTagOwners, objectOf(owners)))
}

func amend(text string, from, to *value) (string, error) {
	// This also keeps from hujson what it has no bounds for.
	if _, err := Parse([]byte(text)); err != nil {
		return "", err
	}
	// The newline ends a comment on the last line.
	tree, err := hujson.Parse(append(envelope.DecodeText([]byte(text)), '\n'))
	if err != nil {
		return "", err
	}
	amendValue(&tree, policyShape, from, to)
	return strings.TrimSuffix(string(tree.Pack()), "\n"), nil
}

// amendValue changes v, which has the shape s. Either of from and to may be nil.
func amendValue(v *hujson.Value, s *shape, from, to *value) {
	object, isObject := v.Value.(*hujson.Object)
	list, isList := v.Value.(*hujson.Array)
	switch {
	case isObject && s.form != formAny:
		amendObject(object, s, from, to)
	case isList && s.form != formAny:
		amendList(list, s.element, from, to)
	case to != nil && (v.Value.Kind() == 'n' || from != nil && meaning(valueOf(*v, s), s) == meaning(from, s)):
		v.Value = syntaxOf(to).Value
	}
}

func amendObject(object *hujson.Object, s *shape, from, to *value) {
	var names []string
	for _, m := range slices.Concat(from.fields(), to.fields()) {
		names = append(names, m.name)
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		k, _ := s.key(name, "")
		was := from.get(name)
		is := to.get(name)
		if was != nil && is != nil && was.line() == is.line() {
			continue
		}
		i := slices.IndexFunc(object.Members, func(m hujson.ObjectMember) bool {
			other, _ := s.key(nameOf(m.Name), "")
			return other.identity == k.identity
		})
		if i < 0 {
			if is != nil && was == nil {
				added := hujson.ObjectMember{Name: syntaxOf(&value{kind: kindString, text: name}), Value: syntaxOf(is)}
				added.Name.BeforeExtra = hujson.Extra("\n  ")
				object.Members = append(object.Members, added)
			}
			continue
		}
		content := &object.Members[i].Value
		amendValue(content, k.shape, was, is)
		// A name to which people have added something stays.
		if is == nil && s.form != formRecord && len(valueOf(*content, k.shape).items) == 0 {
			removeMember(object, i)
		}
	}
}

func amendList(list *hujson.Array, element *shape, from, to *value) {
	was := meanings(from.elements(), element)
	is := meanings(to.elements(), element)
	var items []*value
	for _, item := range list.Elements {
		items = append(items, valueOf(item, element))
	}
	present := meanings(items, element)
	// rewritten has the entries that are to go, and that people have changed or merged with others.
	var rewritten, added []*value
	for _, item := range from.elements() {
		if said := meaning(item, element); !is[said] && !present[said] {
			rewritten = append(rewritten, item)
		}
	}
	for i, item := range slices.Backward(items) {
		switch said := meaning(item, element); {
		case is[said]:
		case was[said]:
			removeElement(list, i)
		case element == grantShape:
			if rest, changed := subtractGrants(item, rewritten); changed {
				removeElement(list, i)
				added = append(added, rest...)
			}
		}
	}
	for _, item := range to.elements() {
		if said := meaning(item, element); !was[said] && !present[said] {
			added = append(added, item)
		}
	}
	for _, item := range added {
		syntax := syntaxOf(item)
		syntax.BeforeExtra = hujson.Extra("\n    ")
		list.Elements = append(list.Elements, syntax)
	}
}

func meaning(v *value, s *shape) string { return cmp.Or(essence(v, s), v).line() }

func meanings(items []*value, s *shape) map[string]bool {
	all := map[string]bool{}
	for _, item := range items {
		all[meaning(item, s)] = true
	}
	return all
}

// valueOf reads a part of a text that Parse has accepted. A null is empty.
func valueOf(v hujson.Value, s *shape) *value {
	content, _ := parser{}.read(v, s, "")
	return cmp.Or(content, &value{})
}

func syntaxOf(v *value) hujson.Value {
	syntax, _ := hujson.Parse([]byte(v.line())) // A value's line is JSON.
	return syntax
}

func removeElement(list *hujson.Array, i int) {
	next := &list.AfterExtra
	if i+1 < len(list.Elements) {
		next = &list.Elements[i+1].BeforeExtra
	}
	keepComments(list.Elements[i].BeforeExtra, list.Elements[i].AfterExtra, next)
	list.Elements = slices.Delete(list.Elements, i, i+1)
}

func removeMember(object *hujson.Object, i int) {
	next := &object.AfterExtra
	if i+1 < len(object.Members) {
		next = &object.Members[i+1].Name.BeforeExtra
	}
	keepComments(object.Members[i].Name.BeforeExtra, object.Members[i].Value.AfterExtra, next)
	object.Members = slices.Delete(object.Members, i, i+1)
}

// keepComments moves the comments around something that is removed to the front of what follows it.
func keepComments(before, after hujson.Extra, next *hujson.Extra) {
	comments := bytes.TrimRight(slices.Concat(before, after), " \t\r\n")
	if len(comments) == 0 {
		return
	}
	if !bytes.HasPrefix(bytes.TrimLeft(*next, " \t\r"), []byte("\n")) {
		comments = append(comments, '\n')
	}
	*next = slices.Concat(comments, *next)
}
