package access

import (
	"net/netip"
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/envelope"
)

func TestWhomASetOfCallersHas(t *testing.T) {
	now := time.Now()
	person := NewCaller(Identity{User: 7}, nil)
	machine := NewCaller(Identity{User: 7, Tags: []string{"tag:a", "tag:ci"}}, nil)
	prefix := func(text string) []netip.Prefix { return []netip.Prefix{netip.MustParsePrefix(text)} }
	for name, c := range map[string]struct {
		set envelope.Callers
		// want is for a person's node, a tagged node and an address behind a router.
		want [3]bool
	}{
		"empty":          {envelope.Callers{}, [3]bool{}},
		"users":          {envelope.Callers{Users: []uint64{9, 8, 7}}, [3]bool{true, false, false}},
		"other users":    {envelope.Callers{Users: []uint64{6, 8}}, [3]bool{}},
		"tags":           {envelope.Callers{Tags: []string{"tag:z", "tag:y", "tag:ci"}}, [3]bool{false, true, false}},
		"other tags":     {envelope.Callers{Tags: []string{"tag:c", "tag:CI"}}, [3]bool{}},
		"any user":       {envelope.Callers{AnyUser: true}, [3]bool{true, false, false}},
		"any tag":        {envelope.Callers{AnyTag: true}, [3]bool{false, true, false}},
		"prefix":         {envelope.Callers{Prefixes: prefix("0.0.0.0/0")}, [3]bool{true, true, true}},
		"other prefix":   {envelope.Callers{Prefixes: prefix("10.1.1.0/24")}, [3]bool{}},
		"other family":   {envelope.Callers{Prefixes: prefix("::/0")}, [3]bool{}},
		"not yet over":   {envelope.Callers{AnyUser: true, Until: now.Add(1)}, [3]bool{true, false, false}},
		"over right now": {envelope.Callers{AnyUser: true, Prefixes: prefix("0.0.0.0/0"), Until: now}, [3]bool{}},
	} {
		c.set.Name = "set"
		sets := NewSets([]envelope.Callers{c.set, {Name: "outer", Includes: []string{"set"}}})
		for _, named := range []string{"set", "outer"} {
			r := Rule{access: &envelope.Access{Allow: []string{"missing", named}}}
			for i, caller := range []*Caller{person, machine, nil} {
				if err := sets.decide(r, netip.MustParseAddr("10.1.0.1"), caller, now); (err == nil) != c.want[i] {
					t.Errorf("%s, as %s: caller %d gets %v", name, named, i, err)
				}
			}
		}
	}
}
