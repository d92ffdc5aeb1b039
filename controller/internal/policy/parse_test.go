package policy_test

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tailmoor/tailmoor/controller/internal/policy"
)

type fataler interface {
	Helper()
	Fatalf(format string, args ...any)
}

func parse(t fataler, text string) *policy.Document {
	t.Helper()
	d, err := policy.Parse([]byte(text))
	if err != nil {
		t.Fatalf("Parse: %v\n%s", err, text)
	}
	return d
}

const handKept = `// The policy.
{
	"SSH": [
		{"Users": ["root"], "Action": "check", "Src": ["group:ops"], "Dst": ["tag:web"]},
		{"action": "accept", "src": ["group:ops"], "dst": ["tag:web"], "users": ["deploy"]},
	],
	"ACLs": [
		{"#why": "<on call> & \"awake\"", "Action": "accept", "Src": ["group:ops", "group:ops"],
			"Dst": ["tag:web:22"]}, /* [[[ */
	],
	"auto-approvers": {"Exit_Node": ["tag:web"], "Routes": {"2001:DB8:0::/64": ["tag:web"]}},
	"tag_owners": {"tag:web": null},
	"future": {"n": 12345678901234567890123, "f": 1.50e+400, "list": [3, "1", null, 3]},
	"Groups": {"group:ops": ["zoë@", "b@"]},
	"tests": null,
} // The end.`

const handKeptText = `{
  "groups": {
    "group:ops": ["b@", "zoë@"]
  },
  "tagOwners": {
    "tag:web": []
  },
  "acls": [
    {"action": "accept", "src": ["group:ops"], "dst": ["tag:web:22"], "#why": "<on call> & \"awake\""}
  ],
  "autoApprovers": {
    "routes": {
      "2001:db8::/64": ["tag:web"]
    },
    "exitNode": ["tag:web"]
  },
  "ssh": [
    {"action": "check", "src": ["group:ops"], "dst": ["tag:web"], "users": ["root"]},
    {"action": "accept", "src": ["group:ops"], "dst": ["tag:web"], "users": ["deploy"]}
  ],
  "future": {
    "f": 1.50e+400,
    "list": [3, "1", null, 3],
    "n": 12345678901234567890123
  }
}
`

func TestHandKeptPolicyReadsTheSameHoweverItIsSaved(t *testing.T) {
	for name, text := range map[string]string{
		"plain":        handKept,
		"BOM and CRLF": "\uFEFF" + strings.ReplaceAll(handKept, "\n", "\r\n"),
		"its own text": handKeptText,
	} {
		if diff := cmp.Diff(handKeptText, parse(t, text).Text()); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestErrorsSayWhereAndWhy(t *testing.T) {
	for name, c := range map[string]struct {
		text         string
		line, column int
		message      string
	}{
		"missing comma":      {"{\n  \"acls\": []\n  \"ssh\": []\n}", 3, 3, "invalid character"},
		"after BOM and CRLF": {"\uFEFF{\r\n\"é\": x}", 2, 6, "invalid literal"},
		"cut short":          {`{"acls": [`, 1, 11, "EOF"},
		"unclosed comment":   {"{} /* ", 1, 4, "comment"},
		"two documents":      {"{}\n{}", 2, 1, "after top-level"},
		"nothing":            {"", 1, 1, "no policy"},
		"only a comment":     {"// later\n/* [ */", 1, 1, "no policy"},
		"CR line ends":       {"{ // a\r\"acls\": []\n}", 1, 7, "carriage return"},
		"UTF-16, no mark":    {"\xe9\x00{\x00}\x00", 1, 1, "UTF-8"},
		"two spellings": {
			"{\"acls\": [],\n \"ACLs\": null}", 2, 2, `duplicate key "ACLs" in the policy: line 1 has "acls"`,
		},
		"repeat in a rule": {`{"grants": [{"src": [], "S_rc": []}]}`, 1, 25, "in grants[0]"},
		"repeated tag":     {`{"tagOwners": {"tag:a": [], "tag:a": []}}`, 1, 29, "duplicate"},
		"respelled route": {
			`{"autoApprovers": {"routes": {"fd00::/8": [], "FD00:0::/8": []}}}`, 1, 47, "duplicate",
		},
		"repeat, unknown":     {`{"x": [{"a": 1, "a": 2}]}`, 1, 17, "duplicate"},
		"route with no mask":  {`{"autoApprovers": {"routes": {"10.0.0.1": []}}}`, 1, 31, "not a prefix"},
		"list at the top":     {`[]`, 1, 1, "the policy must be an object"},
		"object for a list":   {`{"Grants": {}}`, 1, 12, "Grants must be a list"},
		"string for a list":   {`{"acls": [{"src": "*"}]}`, 1, 19, "acls[0].src must be a list"},
		"number for a string": {`{"grants": [{"ip": [443]}]}`, 1, 21, "grants[0].ip[0] must be a string"},
		"host with a name":    {`{"hosts": {"db": "db.example"}}`, 1, 18, `hosts["db"] must be an IP address`},
		"too deep":            {`{"x":` + strings.Repeat("[", 1<<20), 1, 69, "nested"},
		"too many values":     {`{"x":[` + strings.Repeat("0,", 600_000), 1, 1_000_008, "more than 500000 values"},
		"too large":           {"{}" + strings.Repeat(" ", 8<<20), 1, 1, "larger than"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := policy.Parse([]byte(c.text))
			syntax, ok := errors.AsType[*policy.SyntaxError](err)
			if !ok || syntax.Line != c.line || syntax.Column != c.column ||
				!strings.Contains(syntax.Message, c.message) {
				t.Errorf("got %v, want line %d, column %d: …%s…", err, c.line, c.column, c.message)
			}
		})
	}
}

func TestUsersKeysAreCaseSensitive(t *testing.T) {
	d := parse(t, `{"tagOwners": {"tag:a-b": [], "tag:ab": [], "tag:AB": []}, "x": {"a": 1, "A": 2}}`)
	for tag, want := range map[string]bool{"tag:a-b": true, "tag:ab": true, "tag:AB": true, "tag:Ab": false} {
		if d.DeclaresTag(tag) != want {
			t.Errorf("DeclaresTag(%q) = %v", tag, !want)
		}
	}
}

func FuzzTextIsAFixedPoint(f *testing.F) {
	for _, seed := range []string{
		handKept, "null", `{"acls":[{"proto":6,"dst":["", "[::1]:1"]},{}]}`, `{"\u0000":"\ud800\u2028"}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		d, err := policy.Parse(text)
		if err != nil {
			if _, ok := errors.AsType[*policy.SyntaxError](err); !ok {
				t.Fatalf("%T is not a *SyntaxError", err)
			}
			return
		}
		again := parse(t, d.Text())
		if !json.Valid([]byte(d.Text())) || again.Text() != d.Text() || again.Hash() != d.Hash() {
			t.Fatalf("%s\nreads back as\n%s", d.Text(), again.Text())
		}
	})
}
