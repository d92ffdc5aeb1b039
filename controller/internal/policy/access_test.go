package policy_test

import (
	"strings"
	"testing"

	"github.com/tailmoor/tailmoor/controller/internal/policy"
	"github.com/tailmoor/tailmoor/envelope"
)

func opening(src string, exposes ...string) policy.Grant {
	return policy.Grant{Src: []string{src}, Dst: []string{"tag:web"}, App: envelope.CapabilityValue{Exposes: exposes}}
}

func withGrants(t *testing.T, grants ...string) *policy.Document {
	t.Helper()
	return parse(t, `{"groups": {"group:g": ["a@"]}, "grants": [`+strings.Join(grants, ",")+`]}`)
}

func capability(src, values string) string {
	return `{"src": ["` + src + `"], "dst": ["tag:web"], "app": {"tsunaro.io/cap/ingress": [` + values + `]}}`
}

func TestTheCapabilityIsASetOfExposes(t *testing.T) {
	add := policy.Additions{Grants: []policy.Grant{opening("a@", "x", "y")}}
	want := render(t, withGrants(t), add).Hash()
	for _, base := range [][]string{
		{capability("a@", `{"exposes": ["y", "x", "y"]}`)},
		{capability("a@", `{"exposes": ["y"]}, {"exposes": ["x"]}`)},
		{capability("a@", `{"exposes": ["y"]}`), capability("a@", `{"exposes": ["x"]}`)},
		{capability("a@", `{"exposes": ["y"]}`)},
		{add.Grants[0].String()},
	} {
		got := render(t, withGrants(t, base...), add)
		if got.Hash() != want || strings.Count(got.Text(), `"x"`) != 1 {
			t.Errorf("on %s, the hash differs or an expose is repeated:\n%s", base, got.Text())
		}
	}
	for _, other := range []string{
		`{"exposes": ["x"]}`, `{"exposes": ["x", "y", "z"]}`, `{"exposes": ["x", "y"], "more": 1}`,
		`{"exposes": ["x", "y"]}, 7`,
	} {
		if withGrants(t, capability("a@", other)).Hash() == want {
			t.Errorf("%s hashes like x and y", other)
		}
	}
}

func TestAllowsExpose(t *testing.T) {
	web := policy.Destination{Tags: []string{"tag:web"}}
	for text, want := range map[string]bool{
		capability("a@", `{"exposes": ["w", "x"]}`):                                        true,
		capability("group:g", `{"exposes": ["x"]}`):                                        true,
		capability("*", `{"exposes": ["x"], "note": "kept by hand"}`):                      true,
		capability("b@", `{"exposes": ["x"]}`):                                             false,
		capability("a@", `{"exposes": ["*", "X", "xx"]}`):                                  false,
		capability("a@", `{"exposes": "x"}, {"exposes": ["x", 1]}, "x"`):                   false,
		strings.Replace(capability("a@", `{"exposes": ["x"]}`), "tag:web", "tag:other", 1): false,
		strings.Replace(capability("a@", `{"exposes": ["x"]}`), "ingress", "other", 1):     false,
		`{"src": ["*"], "dst": ["*"], "ip": ["*"]}`:                                        false,
	} {
		if got := withGrants(t, text).AllowsExpose("a@", web, "x"); got != want {
			t.Errorf("%s: got %v", text, got)
		}
	}
	if parse(t, `{}`).AllowsExpose("a@", web, "x") {
		t.Error("allow-all gives the capability")
	}
	if withGrants(t, opening("a@", "x").String()).Allows("a@", web, policy.Port{Proto: "tcp", Number: 443}) {
		t.Error("the capability opens a port")
	}
}
