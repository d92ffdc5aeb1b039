package policy_test

import (
	"errors"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var additions = policy.Additions{
	TagOwners: map[string][]string{"tag:ingress-shop": {"group:ops"}, "tag:router": {"group:staff"}},
	Grants: []policy.Grant{{
		Src: []string{"group:staff"},
		Dst: []string{"tag:ingress-shop"},
		IP:  []string{"tcp:443"},
	}},
	Routes: map[netip.Prefix][]string{netip.MustParsePrefix("2001:db8::/64"): {"tag:router"}},
}

func read(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func render(t *testing.T, base string, add policy.Additions) *policy.Document {
	t.Helper()
	parsed, err := policy.Parse([]byte(base))
	if err != nil {
		t.Fatal(err)
	}
	rendered, err := policy.Render(parsed, add)
	if err != nil {
		t.Fatal(err)
	}
	return rendered
}

// accepts asks policy/check, and fails the test if that neither accepts nor rejects.
func accepts(t *testing.T, tn *tailnet.Tailnet, text string) (bool, string) {
	t.Helper()
	err := tn.Client.CheckPolicy(t.Context(), text)
	if err == nil {
		return true, "accepted"
	}
	if !errors.Is(err, headscale.ErrPolicyRejected) {
		t.Fatal(err)
	}
	return false, err.Error()
}

func TestHandKeptBasesRenderIntoWhatHeadscaleAccepts(t *testing.T) {
	t.Parallel()
	tn := tailnet.New(t, tailnet.Options{})
	for name, kept := range map[string][]string{
		"acls.hujson": {
			`"zoë@example.com"`,
			`"[2001:db8::1]:22"`,
			`"checkPeriod": "1h"`,
			`"2001:db8::/64": ["group:ops", "tag:router"]`,
		},
		"grants.hujson":   {`18446744073709551615`, `"Path": "/a//b"`, `"via": ["tag:router"]`, `"deny": ["db:22"]`},
		"deny-all.hujson": {`"acls": []`},
	} {
		t.Run(name, func(t *testing.T) {
			base := read(t, name)
			rendered := render(t, base, additions)
			if fromWindows := render(t, "\uFEFF"+strings.ReplaceAll(base, "\n", "\r\n"),
				additions); fromWindows.Text() != rendered.Text() {
				t.Errorf("with a BOM and CRLF it renders as\n%s", fromWindows.Text())
			}
			for _, want := range append(kept, additions.Grants[0].String()) {
				if !strings.Contains(rendered.Text(), want) {
					t.Errorf("%s is not in\n%s", want, rendered.Text())
				}
			}
			if slices.Contains(rendered.TagOwners("tag:router"), "group:staff") {
				t.Error("a tag of the base got another owner")
			}
			if ok, why := accepts(t, tn, rendered.Text()); !ok {
				t.Fatalf("%s\n%s", why, rendered.Text())
			}
			if err := tn.SetPolicy(t.Context(), rendered.Text()); err != nil {
				t.Fatal(err)
			}
			live, err := tn.Client.Policy(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			if render(t, live.Text, additions).Hash() != rendered.Hash() {
				t.Error("the live policy hashes unlike what was written")
			}
		})
	}
}

func TestDeclaresAgreesWithHeadscale(t *testing.T) {
	t.Parallel()
	tn := tailnet.New(t, tailnet.Options{})
	base := read(t, "acls.hujson")
	for _, source := range []string{
		"*", "tag:web", "tag:Web", "tag:nope", "tag:", "group:ops", "group:empty", "group:nope", "db", "DB", "",
		"nobody@", "a@example.com", "tag:a@b", " tag:web ", "192.0.2.1", "192.0.2.1/24", "192.0.2.1/33",
		"2001:db8::/32",
		"autogroup:member", "autogroup:tagged", "autogroup:danger-all", "autogroup:self", "autogroup:internet",
		"autogroup:nonroot", "autogroup:admin", "svc:web", "tag:web:443",
	} {
		rendered := render(t, base, policy.Additions{
			Grants: []policy.Grant{{Src: []string{source}, Dst: []string{"tag:web"}, IP: []string{"443"}}},
		})
		if ok, why := accepts(t, tn, rendered.Text()); ok != rendered.Declares(source) {
			t.Errorf("Declares(%q) = %v, but Headscale says: %s", source, !ok, why)
		}
	}
}

func TestParseAgreesWithHeadscaleOnKeys(t *testing.T) {
	t.Parallel()
	tn := tailnet.New(t, tailnet.Options{})
	for _, text := range []string{
		`null`,
		`{"A_C-Ls": [{"ACTION": "accept", "s_r_c": ["*"], "Dst": ["*:*"]}]}`,
		`{"acls": [], "ACLs": []}`,
		`{"acls": [{"action": "accept", "src": ["*"], "Src": ["*"], "dst": ["*:*"]}]}`,
		`{"grants": [{"src": ["*"], "dst": ["*"], "ip": ["*"], "IP": ["*"]}]}`,
		`{"autoApprovers": {"exitNode": [], "exit_node": []}}`,
		`{"autoApprovers": {"routes": {"fd00::/8": [], "FD00::/8": []}}}`,
		`{"autoApprovers": {"routes": {"10.0.0.1": []}}}`,
		`{"tagOwners": {"tag:a": [], "tag:A": [], "tag:a-": []}}`,
		`{"tagOwners": {"tag:a": [], "tag:a": []}}`,
		`{"grants": [{"src": ["*"], "dst": ["*"], "ip": [443]}]}`,
		`// only this` + "\n",
	} {
		_, err := policy.Parse([]byte(text))
		if ok, why := accepts(t, tn, text); ok != (err == nil) {
			t.Errorf("%s\nParse: %v\nHeadscale: %s", text, err, why)
		}
	}
}
