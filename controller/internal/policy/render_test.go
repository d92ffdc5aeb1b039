package policy_test

import (
	"encoding/json"
	"errors"
	"net/netip"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tailmoor/tailmoor/controller/internal/policy"
)

func render(t fataler, base *policy.Document, add policy.Additions) *policy.Document {
	t.Helper()
	d, err := policy.Render(base, add)
	if err != nil {
		t.Fatalf("Render: %v", err)
	}
	return d
}

func TestRenderIsAUnion(t *testing.T) {
	base := parse(t, `{
		"TagOwners": {"tag:a": ["admin@"]},
		"Grants": [{"src": ["a@", "z@"], "dst": ["tag:a", "10.0.0.1"], "ip": ["tcp:80,443"]}],
		"autoApprovers": {"routes": {"2001:DB8:0::/64": ["tag:a"]}, "exitNode": ["tag:a"]},
	}`)
	before := parse(t, base.Text())
	got := render(t, base, policy.Additions{
		TagOwners: map[string][]string{"tag:a": {"other@"}, "tag:b": {"b@", "a@"}, "tag:c": nil},
		Grants: []policy.Grant{
			{Src: []string{"a@"}, Dst: []string{"10.0.0.1/32"}, IP: []string{"tcp:443"}},
			{Src: []string{"b@", "a@"}, Dst: []string{"tag:a"}, IP: []string{"tcp:443"}},
			{Dst: []string{"tag:b"}, IP: []string{"*"}},
			{Src: []string{"a@"}, IP: []string{"*"}},
			{Src: []string{"a@"}, Dst: []string{"tag:b"}},
		},
		Routes: map[netip.Prefix][]string{
			netip.MustParsePrefix("2001:db8::/64"): {"tag:b", "tag:a"},
			netip.MustParsePrefix("10.0.0.0/24"):   {"tag:b"},
			netip.MustParsePrefix("10.9.0.0/24"):   nil,
		},
	})
	want := `{
  "tagOwners": {
    "tag:a": ["admin@"],
    "tag:b": ["a@", "b@"],
    "tag:c": []
  },
  "grants": [
    {"src": ["a@", "z@"], "dst": ["10.0.0.1", "tag:a"], "ip": ["tcp:80,443"]},
    {"src": ["b@"], "dst": ["tag:a"], "ip": ["tcp:443"]}
  ],
  "autoApprovers": {
    "routes": {
      "10.0.0.0/24": ["tag:b"],
      "2001:db8::/64": ["tag:a", "tag:b"]
    },
    "exitNode": ["tag:a"]
  }
}
`
	if diff := cmp.Diff(want, got.Text()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if base.Hash() != before.Hash() {
		t.Error("Render changed the base")
	}
}

func TestRenderRefusesAnOpenBase(t *testing.T) {
	for _, text := range []string{`null`, `{}`, `{"acls": null, "tagOwners": {"tag:a": []}}`} {
		if _, err := policy.Render(parse(t, text), policy.Additions{}); !errors.Is(err, policy.ErrEmpty) {
			t.Errorf("%s: got %v, want ErrEmpty", text, err)
		}
	}
}

func TestRenderRefusesAnInvalidRoute(t *testing.T) {
	if _, err := policy.Render(parse(t, `{"acls": []}`), policy.Additions{
		Routes: map[netip.Prefix][]string{{}: {"a@"}},
	}); err == nil {
		t.Error("no error")
	}
}

func TestStringsStayStrings(t *testing.T) {
	g := policy.Grant{Src: []string{"a@\"], \"dst\": [\"*\n// \\"}, Dst: []string{"tag:a"}, IP: []string{"443"}}
	var line policy.Grant
	if err := json.Unmarshal([]byte(g.String()), &line); err != nil || !cmp.Equal(line, g) {
		t.Errorf("String() = %s, %v", g, err)
	}
	var document struct{ Grants []policy.Grant }
	text := render(t, parse(t, `{"acls": []}`), policy.Additions{Grants: []policy.Grant{g}}).Text()
	if err := json.Unmarshal([]byte(text), &document); err != nil || !cmp.Equal(document.Grants, []policy.Grant{g}) {
		t.Errorf("Text() = %s, %v", text, err)
	}
}
