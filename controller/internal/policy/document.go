package policy

import (
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"
)

// Document is a policy. It is immutable, and safe for concurrent use.
type Document struct {
	root *value

	// Each of these is worked out on first use.
	text  func() string
	hash  func() string
	names func() *names
	reach func() *reach
	said  func() *saidGrants
}

func newDocument(root *value) *Document {
	d := &Document{root: root}
	d.text = sync.OnceValue(func() string {
		var b strings.Builder
		root.writeIndented(&b, 0, false)
		b.WriteByte('\n')
		return b.String()
	})
	d.hash = sync.OnceValue(d.digest)
	d.names = sync.OnceValue(func() *names { return indexNames(root) })
	d.reach = sync.OnceValue(func() *reach { return indexRules(root, d.names()) })
	d.said = sync.OnceValue(func() *saidGrants { return indexGrants(root) })
	return d
}

// Text returns the policy as indented JSON: keys in one spelling, and rules and the members of
// sets in one order. Comments are gone, and each rule stays the one entry that it was.
func (d *Document) Text() string { return d.text() }

// Hash returns a digest of what the policy says, in hexadecimal. It does not depend on comments,
// the spelling of keys and addresses, repeats, empty blocks, the order of rules or of members,
// or how a rule is spread over entries. It does depend on the order of ssh rules, and of lists
// in blocks that this package does not know.
func (d *Document) Hash() string { return d.hash() }

// Equal reports whether both policies say the same, or both are nil.
func (d *Document) Equal(other *Document) bool {
	return d == other || d != nil && other != nil && d.Hash() == other.Hash()
}

// Open reports whether the policy has neither acls nor grants, which to Headscale means allow-all.
func (d *Document) Open() bool {
	return d.root.get(keyACLs) == nil && d.root.get(keyGrants) == nil
}

// DeclaresTag reports whether tagOwners has the tag.
func (d *Document) DeclaresTag(tag string) bool {
	_, ok := d.names().owners[tag]
	return ok
}

// TagOwners returns the owners of a tag, sorted.
func (d *Document) TagOwners(tag string) []string { return slices.Clone(d.names().owners[tag]) }

// Privileged reports whether the policy names the tag as an owner of tags, or as an approver of
// routes or exit nodes.
func (d *Document) Privileged(tag string) bool { return d.names().privileged[tag] }

// Declares reports whether Headscale would accept source as the source of a rule in this policy:
// a declared tag, group or host, a user, an address or prefix, an autogroup that can be a source,
// or "*". Of these, tags, groups and users can be approvers and owners as well.
func (d *Document) Declares(source string) bool {
	if !utf8.ValidString(source) {
		return false
	}
	source = strings.TrimSpace(source)
	declared := false
	switch classify(source) {
	case aliasNetwork, aliasEveryone, aliasUser:
		declared = true
	case aliasGroup:
		_, declared = d.names().members[source]
	case aliasTag:
		declared = d.DeclaresTag(source)
	case aliasAutogroup:
		declared = source == autogroupMember || source == autogroupTagged || source == autogroupAll
	case aliasHost:
		_, declared = d.names().hosts[source]
	}
	return declared
}

var portSuffix = regexp.MustCompile(`:(\*|[0-9][0-9,-]*)$`)

// UndeclaredTags returns, sorted, the tags that the policy mentions anywhere but does not have in tagOwners.
func (d *Document) UndeclaredTags() []string {
	return slices.DeleteFunc(d.MentionedTags(), d.DeclaresTag)
}

// MentionedTags returns, sorted, the tags that the policy has anywhere.
func (d *Document) MentionedTags() []string {
	found := map[string]bool{}
	note := func(text string) {
		text = strings.TrimSpace(text)
		switch name, ok := strings.CutPrefix(text, "tag:"); {
		case !ok || classify(text) != aliasTag:
		case d.DeclaresTag(text):
			found[text] = true
		default:
			found["tag:"+portSuffix.ReplaceAllString(name, "")] = true
		}
	}
	d.root.eachText(note)
	return slices.Sorted(maps.Keys(found))
}

// Mentions reports whether the policy has such a word anywhere, with or without ports after it.
func (d *Document) Mentions(such func(word string) bool) (found bool) {
	d.root.eachText(func(text string) {
		found = found || such(portSuffix.ReplaceAllString(strings.TrimSpace(text), ""))
	})
	return found
}

// eachText visits all strings and keys but remarks.
func (v *value) eachText(visit func(string)) {
	visit(v.text)
	for _, item := range v.items {
		item.eachText(visit)
	}
	for _, m := range v.members {
		if !aclShape.isRemark(m.name) {
			visit(m.name)
			m.value.eachText(visit)
		}
	}
}

// names indexes what a policy declares.
type names struct {
	owners     map[string][]string // by tag
	members    map[string][]string // by group
	groups     map[string][]string // by user
	hosts      map[string]netip.Prefix
	privileged map[string]bool
}

func indexNames(root *value) *names {
	n := &names{
		owners: map[string][]string{}, members: map[string][]string{}, groups: map[string][]string{},
		hosts: map[string]netip.Prefix{}, privileged: map[string]bool{},
	}
	trust := func(list *value) {
		for _, name := range list.strings() {
			n.privileged[name] = true
		}
	}
	for _, m := range root.get(keyTagOwners).fields() {
		n.owners[m.name] = m.value.strings()
		trust(m.value)
	}
	for _, m := range root.get(keyApprovers).get(keyRoutes).fields() {
		trust(m.value)
	}
	trust(root.get(keyApprovers).get(keyExitNode))
	for _, m := range root.get(keyGroups).fields() {
		n.members[m.name] = m.value.strings()
		for _, user := range n.members[m.name] {
			n.groups[user] = append(n.groups[user], m.name)
		}
	}
	for _, m := range root.get(keyHosts).fields() {
		n.hosts[m.name], _ = parseNetwork(m.value.text)
	}
	return n
}

// network returns the addresses for which an address, a prefix or a host's name stands.
func (n *names) network(alias string) (netip.Prefix, bool) {
	prefix, ok := parseNetwork(alias)
	if !ok && classify(alias) == aliasHost {
		prefix, ok = n.hosts[alias]
	}
	return prefix.Masked(), ok
}
