package render_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
)

var database = []string{
	"-f", examples + "/tailnet.yaml", examples + "/policy.yaml", examples + "/ingress-database.yaml",
}

// livePolicy is the render of database, as someone would keep it by hand.
const livePolicy = `// Kept by the network team.
{
  "Groups": {"group:staff": ["demo@", "admin@"], "group:admins": ["admin@"]},
  "hosts": {"office": "198.51.100.0/24", "warehouse": "203.0.113.0/24", "warehouse-v6": "2001:db8:20::/64"},
  "tag_owners": {
    "tag:ingress-data.postgres": ["group:admins"], /* the database */
    "tag:ci": ["group:admins"], "tag:fabric": ["group:admins"], "tag:warehouse-router": ["group:admins"],
  },
  "grants": [
    {"src": ["group:admins"], "dst": ["warehouse-v6", "office", "warehouse"], "ip": ["*"]},
    {"src": ["group:staff"], "dst": ["tag:ingress-data.postgres"], "ip": ["tcp:5432"]},
    {"src": ["group:staff"], "dst": ["office"], "ip": ["tcp:80"]},
    {"src": ["group:staff"], "dst": ["warehouse", "warehouse-v6"], "ip": ["tcp:80"]},
  ],
}`

func TestThePolicySaysTheSameHoweverItIsKept(t *testing.T) {
	t.Parallel()
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(livePolicy,
		"\n", "\r\n"))
	for form, text := range map[string]string{
		"by hand":            livePolicy,
		"from PowerShell":    utf16,
		"Headscale's answer": fmt.Sprintf(`{"policy": %q, "updatedAt": null}`, livePolicy),
		"a ConfigMap": "kind: ConfigMap\ndata:\n  policy: |\n    " + strings.ReplaceAll(livePolicy, "\n",
			"\n    "),
		"an earlier render": runJSON(t, 0, "", database...).stdout,
	} {
		if stdout, _ := run(t, 0, text,
			append([]string{"--diff", "-", "--exit-code"}, database...)...); !strings.HasPrefix(stdout, "No change") {
			t.Errorf("%s:\n%s", form, stdout)
		}
	}
}

func TestADiffSaysWhoGainsAndLosesWhatAndWhy(t *testing.T) {
	t.Parallel()
	args := []string{
		"--diff", "-", "-f", examples + "/tailnet.yaml", examples + "/policy.yaml", examples + "/standard.yaml",
		write(t, t.TempDir(), "site.yaml", site("lab", "10.1.0.0/16")),
	}
	live := strings.Replace(livePolicy, `"demo@"`, `"eve@\n+ forged"`, 1)
	stdout, _ := run(t, 0, live, args...)
	if diff := cmp.Diff(`--- <stdin>
+++ Tailnet corp
@@ grants @@
+ group:staff, tag:ci -> tag:ingress-code.forge on tcp:443, tcp:80  # TailnetIngress code/forge
+ group:staff -> tag:ingress-code.forge-ssh on tcp:22  # TailnetIngress code/forge-ssh
- group:staff -> tag:ingress-data.postgres on tcp:5432
@@ autoApprovers.routes @@
+ 10.1.0.0/16: [tag:fabric]  # TailnetSite lab
@@ groups @@
- group:staff: [eve@ + forged]
+ group:staff: [demo@]
@@ tagOwners @@
+ tag:ingress-code.forge: [group:admins]  # TailnetIngress code/forge
+ tag:ingress-code.forge-ssh: [group:admins]  # TailnetIngress code/forge-ssh
- tag:ingress-data.postgres: [group:admins]

6 added, 3 removed.
`, stdout); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}

	o := runJSON(t, 3, live, append(args, "--exit-code")...)
	var got struct {
		Diff struct {
			AfterHash string
			Changes   []json.RawMessage
		}
	}
	if err := json.Unmarshal([]byte(o.stdout), &got); err != nil || len(got.Diff.Changes) != 9 ||
		got.Diff.AfterHash != o.Policies["corp"].Hash {
		t.Fatalf("%v: %s", err, got.Diff)
	}
	contains(t, strings.Join(strings.Fields(string(got.Diff.Changes[1])), ""),
		`{"added":true,"block":"grants","src":["group:staff"],`+
			`"dst":["tag:ingress-code.forge-ssh"],"on":["tcp:22"],`+
			`"by":[{"kind":"TailnetIngress","namespace":"code","name":"forge-ssh"}]}`)
}

func TestARejectionCountsForMoreThanAChange(t *testing.T) {
	t.Parallel()
	bad := write(t, t.TempDir(), "bad.yaml", site("typo", "10.0.0.5/24"))
	stdout, stderr := run(t, 1, "{}", append([]string{"--diff=-", "--exit-code", "-f", bad}, database...)...)
	contains(t, stdout, "@@ allow-all @@\n- every node reaches every other")
	contains(t, stderr, "TailnetSite typo")
	_, stderr = run(t, 1, "{}", "--diff=-", "-f", examples+"/tailnet.yaml")
	contains(t, stderr, "BaseMissing")
}

func TestAPolicyThatCannotBeComparedIsStatus2(t *testing.T) {
	t.Parallel()
	second := write(t, t.TempDir(), "lab.yaml",
		strings.Replace(read(t, examples+"/tailnet.yaml"), "name: corp", "name: lab", 1))
	for want, c := range map[string]struct {
		policy string
		args   []string
	}{
		"<stdin>: line 2, column 11":    {"{\n \"acls\": [}", nil},
		"there is no policy here":       {"", nil},
		`"Secret" is no policy`:         {`{"kind": "Secret"}`, nil},
		"no policy of the Tailnet corp": {`{"policies": {}}`, nil},
		"choose one with --tailnet":     {"{}", []string{"-f", second}},
		"no valid Tailnet other":        {"{}", []string{"--tailnet", "other"}},
		"but not both":                  {"{}", []string{"-f", "-"}},
		"--diff FILE":                   {"{}", []string{"--diff="}},
	} {
		stdout, stderr := run(t, 2, c.policy, append(append([]string{"--diff=-"}, database...), c.args...)...)
		contains(t, stderr, want)
		if stdout != "" {
			t.Errorf("%s: printed %s", want, stdout)
		}
	}
}
