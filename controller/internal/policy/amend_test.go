package policy_test

import (
	"maps"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/tailmoor/tailmoor/controller/internal/policy"
)

func TestAmendLeavesWhatPeopleHaveChanged(t *testing.T) {
	const (
		ours   = `{"src": ["a@", "b@"], "dst": ["tag:x"], "ip": ["tcp:1"]}`
		theirs = `{"src": ["a@"], "dst": ["tag:x"], "ip": ["tcp:1", "tcp:2"]}`
		owners = `"tagOwners": {"tag:x": ["c@"]}`
	)
	from := parse(t, `{`+owners+`, "grants": [`+ours+`]}`)
	to := parse(t, `{"acls": []}`)
	for name, c := range map[string]struct{ text, want string }{
		"no edit": {`{` + owners + `, "grants": [` + ours + `]}`, `{"tagOwners": {}, "grants": [],
  "acls":[]}`},
		"comments and spelling": {
			"// a\n{\"acls\": [], \"Grants\": [ // b\n" + ours + " /* c */, // d\n]} // e",
			"// a\n{\"acls\": [], \"Grants\": [ // b\n /* c */\n // d\n]} // e",
		},
		"a rule of their own, which needs the tag": {
			`{"acls": [], ` + owners + `, "grants": [` + theirs + `, ` + ours + `]}`,
			`{"acls": [], ` + owners + `, "grants": [` + theirs + `]}`,
		},
		"our rule changed": {
			`{"acls": [], ` + owners + `, "grants": [` + theirs + `]}`,
			`{"acls": [], ` + owners + `, "grants": [` + "\n    " +
				`{"src": ["a@"], "dst": ["tag:x"], "ip": ["tcp:2"]}]}`,
		},
		"another owner": {
			`{"acls": [], "tagOwners": {"tag:x": ["d@", "c@"]}}`,
			`{"acls": [], "tagOwners": {"tag:x": ["d@"]}}`,
		},
	} {
		got, err := policy.Amend(c.text, from, to)
		if diff := cmp.Diff(c.want, got); diff != "" || err != nil {
			t.Errorf("%s: error %v, text (-want +got):\n%s", name, err, diff)
		}
	}
}

func TestAmendTakesAwayJustWhatARewrittenGrantGave(t *testing.T) {
	empty := parse(t, `{"grants": []}`)
	check(t, func(t *rapid.T) {
		live := grants.Draw(t, "live")
		ours := grants.Draw(t, "ours")
		from := render(t, empty, policy.Additions{Grants: ours})
		// The further port makes each entry differ from all of ours.
		for i := range live {
			live[i].IP = append([]string{"tcp:9999"}, live[i].IP...)
		}
		text, err := policy.Amend(render(t, empty, policy.Additions{Grants: live}).Text(), from, empty)
		if err != nil {
			t.Fatal(err)
		}
		amended := parse(t, text)
		gone := allowed(ours)
		for access := range maps.Keys(allowed(live)) {
			if strings.HasPrefix(access[2], "tcp:") || strings.HasPrefix(access[2], "udp:") {
				piece := policy.Grant{Src: access[:1], Dst: access[1:2], IP: access[2:]}
				if amended.Says(piece) == gone[access] {
					t.Fatalf("%s is there: %t\n%s", piece, gone[access], text)
				}
			}
		}
	})
}

func TestAmendingAnUneditedPolicyGivesTheOther(t *testing.T) {
	const shared = `"grants": [], "tagOwners": {"tag:x": []}`
	texts := []string{
		`{` + shared + `}`,
		`{` + shared + `, "groups": {"group:a": ["a@", "b@"], "group:b": []}, "hosts": {"h": "10.0.0.1"}}`,
		`{` + shared + `, "groups": {"group:a": ["b@", "c@"]}, "hosts": {"h": "10.0.0.2"}}`,
		`{` + shared + `, "acls": [{"action": "accept", "src": ["a@"], "dst": ["tag:x:1,2"]}]}`,
		`{` + shared + `, "autoApprovers": {"routes": {"10.0.0.0/8": ["tag:x"]}},
			"tests": [{"src": "a@", "deny": ["h:1"]}]}`,
	}
	for _, a := range texts {
		for _, b := range texts {
			got, err := policy.Amend(a, parse(t, a), parse(t, b))
			if err != nil || parse(t, got).Hash() != parse(t, b).Hash() {
				t.Errorf("from %s\nto %s\ngives %s, error %v", a, b, got, err)
			}
		}
	}
}
