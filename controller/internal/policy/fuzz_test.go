package policy_test

import (
	"encoding/json"
	"slices"
	"testing"
	"unicode/utf8"

	"github.com/tailmoor/tailmoor/controller/internal/policy"
)

func FuzzARenderSaysItsAdditionsAsTextAndIsAFixedPoint(f *testing.F) {
	f.Add(handKept, "group:staff", "tag:shop")
	f.Add(`{"grants":[]}`, `a"], "dst": ["*"]}, {"src": ["*`, "tag:x\n*/ // \u2028")
	f.Add(`{"ACLs":[{"action":"accept","src":["a@"],"dst":["*:1"]}],"tagOwners":{"tag:a":null}}`, "10.0.0.1", "tag:a")
	f.Fuzz(func(t *testing.T, text, source, tag string) {
		base, err := policy.Parse([]byte(text))
		if err != nil || base.Open() || !utf8.ValidString(source) || !utf8.ValidString(tag) {
			return
		}
		grant := policy.Grant{Src: []string{source}, Dst: []string{tag}, IP: []string{"tcp:443"}}
		add := policy.Additions{TagOwners: map[string][]string{tag: {source}}, Grants: []policy.Grant{grant}}
		rendered, err := policy.Render(base, add)
		if err != nil {
			t.Fatal(err)
		}
		read := parse(t, rendered.Text())
		if read.Open() || !read.Says(grant) || !read.DeclaresTag(tag) || read.Hash() != rendered.Hash() {
			t.Fatalf("%s\nlacks %s", rendered.Text(), grant)
		}
		if again, err := policy.Render(read, add); err != nil || again.Text() != rendered.Text() {
			t.Fatalf("a second render changes it: %v", err)
		}
		if base.DeclaresTag(tag) && !slices.Equal(base.TagOwners(tag), read.TagOwners(tag)) {
			t.Fatalf("the owners of %q have become %q", tag, read.TagOwners(tag))
		}
		if before, after := grantsOf(t, base), grantsOf(t, read); len(after) > len(before)+1 ||
			slices.ContainsFunc(before, func(g string) bool { return !slices.Contains(after, g) }) {
			t.Fatalf("the grants were %q, and are %q", before, after)
		}
	})
}

// grantsOf reads them with another parser than ours.
func grantsOf(t *testing.T, d *policy.Document) (grants []string) {
	var blocks map[string]json.RawMessage
	var entries []json.RawMessage
	if err := json.Unmarshal([]byte(d.Text()), &blocks); err != nil {
		t.Fatal(err)
	}
	_ = json.Unmarshal(blocks["grants"], &entries) // There may be none.
	for _, entry := range entries {
		compact, _ := json.Marshal(entry)
		grants = append(grants, string(compact))
	}
	return grants
}
