package policy_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/tailmoor/tailmoor/controller/internal/policy"
)

func TestThereAreChangesExactlyWhenTheHashesDiffer(t *testing.T) {
	var all []*policy.Document
	for _, text := range slices.Concat(meanings...) {
		all = append(all, parse(t, text))
	}
	for _, a := range all {
		for _, b := range all {
			if changes := policy.Diff(a, b); (len(changes) == 0) != (a.Hash() == b.Hash()) {
				t.Errorf("%+v from\n%sto\n%s", changes, a.Text(), b.Text())
			}
		}
	}
}

func TestChangesListEachAccessThatComesOrGoesOnce(t *testing.T) {
	check(t, func(t *rapid.T) {
		a := grants.Draw(t, "grants")
		b := slices.Concat(a[:rapid.IntRange(0, len(a)).Draw(t, "kept")], grants.Draw(t, "others"))
		access := allowed(a)
		for _, c := range policy.Diff(byHand(t, policy.Additions{Grants: a}), byHand(t, policy.Additions{Grants: b})) {
			for one := range allowed([]policy.Grant{{Src: c.Src, Dst: c.Dst, IP: c.On}}) {
				if access[one] == c.Added {
					t.Fatalf("%v is no change in %+v", one, c)
				}
				access[one] = c.Added
			}
		}
		maps.DeleteFunc(access, func(_ [3]string, has bool) bool { return !has })
		if !maps.Equal(access, allowed(b)) {
			t.Fatalf("the changes lead to %v", access)
		}
	})
}

func TestChangesNameWhatDiffersAndNoMore(t *testing.T) {
	before := parse(t,
		`{"groups": {"group:a": ["x@", "y@"], "group:gone": []}, "hosts": {"db": "10.0.0.1", "nas": "10.0.0.2"},
		"ssh": [{"src": ["a@"]}, {"src": ["b@"]}, {"src": ["c@"]}],
		"auto_approvers": {"routes": {"10.0.0.0/8": ["tag:a"]}}, "later": {"a": 1}}`)
	after := parse(t, `{"Groups": {"group:a": ["z@", "y@"]}, "hosts": {"db": "10.0.0.1/32", "nas": "10.0.0.3"},
		"ssh": [{"src": ["a@"]}, {"src": ["c@"]}],
		"autoApprovers": {"routes": {"10.0.0.0/8": ["tag:b", "tag:a"]}}, "later": {"a": 2},
		"grants": [{"src": ["x@"], "dst": ["db"], "ip": ["80"], "via": ["tag:a"]}, {"src": ["x@"],
		"dst": ["db"], "ip": ["443"], "via": ["tag:a"]}]}`)
	want := []policy.Change{
		{Block: policy.BlockAllowAll},
		{
			Added: true,
			Block: "grants",
			Src:   []string{"x@"},
			Dst:   []string{"db"},
			On:    []string{"443", "80"},
			Terms: `{"via": ["tag:a"]}`,
		},
		{Added: true, Block: "autoApprovers.routes", Key: "10.0.0.0/8", Values: []string{"tag:b"}},
		{Block: "groups", Key: "group:a", Values: []string{"x@"}},
		{Added: true, Block: "groups", Key: "group:a", Values: []string{"z@"}},
		{Block: "groups", Key: "group:gone"},
		{Block: "hosts", Key: "nas", Values: []string{"10.0.0.2"}},
		{Added: true, Block: "hosts", Key: "nas", Values: []string{"10.0.0.3"}},
		{Block: "later", Values: []string{`{"a": 1}`}},
		{Added: true, Block: "later", Values: []string{`{"a": 2}`}},
		{Block: "ssh", Values: []string{`{"src": ["b@"]}`}},
	}
	if diff := cmp.Diff(want, policy.Diff(before, after)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
