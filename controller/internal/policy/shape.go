package policy

import (
	"slices"
	"strings"
	"unicode"
)

type form uint8

const (
	formAny      form = iota // passes through
	formString               // a string
	formProtocol             // a string or a number
	formBool                 // true or false
	formAddress              // a string that holds an address or a prefix
	formSet                  // a list whose order and repeats mean nothing
	formSequence             // a list whose order counts
	formMap                  // an object whose keys are the user's
	formRoutes               // an object whose keys are prefixes
	formRecord               // an object whose keys are Headscale's
)

// shape says what may stand at one place in a policy.
type shape struct {
	form    form
	element *shape  // of a list or a map
	fields  []field // of a record, in the order in which they are written
	remarks bool    // keys that start with # are comments
}

type field struct {
	name  string
	shape *shape
}

// The names that this package looks up, in the spelling that it writes.
const (
	keyGroups    = "groups"
	keyHosts     = "hosts"
	keyTagOwners = "tagOwners"
	keyACLs      = "acls"
	keyGrants    = "grants"
	keyApprovers = "autoApprovers"
	keyRoutes    = "routes"
	keyExitNode  = "exitNode"
	keyAction    = "action"
	keyProto     = "proto"
	keySrc       = "src"
	keyDst       = "dst"
	keyIP        = "ip"
	keyApp       = "app"
	keyVia       = "via"
	keySSH       = "ssh"
	keyTests     = "tests"
	keySSHTests  = "sshTests"
	keyAccept    = "accept"
	keyCheck     = "check"
	keyDeny      = "deny"
)

func record(fields ...field) *shape { return &shape{form: formRecord, fields: fields} }
func set(element *shape) *shape     { return &shape{form: formSet, element: element} }

var (
	anyShape      = &shape{form: formAny}
	stringShape   = &shape{form: formString}
	protocolShape = &shape{form: formProtocol}
	namesShape    = set(stringShape)

	aclShape = &shape{form: formRecord, remarks: true, fields: []field{
		{keyAction, stringShape}, {keyProto, protocolShape}, {keySrc, namesShape}, {keyDst, namesShape},
	}}
	grantShape = record(
		field{keySrc, namesShape}, field{keyDst, namesShape}, field{keyIP, namesShape},
		field{keyApp, &shape{form: formMap, element: anyShape}}, field{keyVia, namesShape},
	)
	approversShape = record(
		field{keyRoutes, &shape{form: formRoutes, element: namesShape}}, field{keyExitNode, namesShape},
	)
	policyShape = record(
		field{keyGroups, &shape{form: formMap, element: namesShape}},
		field{keyHosts, &shape{form: formMap, element: &shape{form: formAddress}}},
		field{keyTagOwners, &shape{form: formMap, element: namesShape}},
		field{keyACLs, set(aclShape)},
		field{keyGrants, set(grantShape)},
		field{keyApprovers, approversShape},
		field{
			"nodeAttrs",
			set(record(field{"target", namesShape}, field{"attr", namesShape}, field{"ipPool", namesShape})),
		},
		field{keySSH, &shape{form: formSequence, element: record(
			field{keyAction, stringShape}, field{keySrc, namesShape}, field{keyDst, namesShape},
			field{"users", namesShape}, field{"checkPeriod", anyShape}, field{"acceptEnv", namesShape},
		)}},
		field{keyTests, set(record(
			field{keySrc, stringShape}, field{keyProto, protocolShape},
			field{keyAccept, namesShape}, field{keyDeny, namesShape},
		))},
		field{keySSHTests, set(record(
			field{keySrc, stringShape}, field{keyDst, namesShape},
			field{keyAccept, namesShape}, field{keyCheck, namesShape}, field{keyDeny, namesShape},
		))},
		field{"randomizeClientPort", &shape{form: formBool}},
	)
)

// position returns the index of the field with exactly this name, or the number of fields.
func (s *shape) position(name string) int {
	if i := slices.IndexFunc(s.fields, func(f field) bool { return f.name == name }); i >= 0 {
		return i
	}
	return len(s.fields)
}

func (s *shape) isRemark(name string) bool { return s.remarks && strings.HasPrefix(name, "#") }

// recordOf returns a record with its known fields first. It takes the slice over.
func (s *shape) recordOf(members []member) *value {
	object := objectOf(members)
	slices.SortStableFunc(object.members, func(a, b member) int { return s.position(a.name) - s.position(b.name) })
	return object
}

// with returns a copy of a record in which one field is set.
func (s *shape) with(v *value, name string, content *value) *value {
	members := slices.DeleteFunc(slices.Clone(v.fields()), func(m member) bool { return m.name == name })
	return s.recordOf(append(members, member{name, content}))
}

// fold maps all the spellings that Headscale takes for one key to the same string:
// it ignores case, underscores and hyphens.
func fold(name string) string {
	return strings.Map(func(r rune) rune {
		if r == '_' || r == '-' {
			return -1
		}
		least := r
		for other := unicode.SimpleFold(r); other != r; other = unicode.SimpleFold(other) {
			least = min(least, other)
		}
		return least
	}, name)
}
