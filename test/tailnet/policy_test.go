package tailnet_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/tailmoor/tailmoor/controller/test/headscale"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

func TestPolicyInTheDatabase(t *testing.T) {
	eachDialect(t, tailnet.Options{}, func(t *testing.T, tn *tailnet.Tailnet, dialect tailnet.Dialect) {
		ctx := t.Context()
		if got := must(tn.Client.Policy(ctx))(t); got != (headscale.Policy{}) {
			t.Fatalf("a fresh server has %+v", got)
		}
		const text = "// café <&>\r\n{\"acls\": [],}\r\n"
		check(t, tn.SetPolicy(ctx, text))
		first := must(tn.Client.Policy(ctx))(t)
		if first.Text != text || !first.Stored || first.FileMode {
			t.Fatalf("read back %+v", first)
		}
		check(t, tn.SetPolicy(ctx, text))
		if second := must(tn.Client.Policy(ctx))(t); !second.UpdatedAt.After(first.UpdatedAt) {
			t.Errorf("the same text again left updatedAt at %s", second.UpdatedAt)
		}

		checked, checkedBad := error(nil), headscale.ErrPolicyRejected
		if dialect == tailnet.V028 {
			checked = headscale.ErrUnsupported
			checkedBad = headscale.ErrUnsupported
		}
		if err := tn.Client.CheckPolicy(ctx, `{}`); !errors.Is(err, checked) {
			t.Errorf("check = %v, want %v", err, checked)
		}
		if err := tn.Client.CheckPolicy(ctx, `{"nonsense": 1}`); !errors.Is(err, checkedBad) {
			t.Errorf("check = %v, want %v", err, checkedBad)
		}
		for _, bad := range []string{
			`{"update is disabled": 1}`, `{"database is locked": 1}`, "{}" + strings.Repeat(" ", 4<<20),
		} {
			if err := tn.SetPolicy(ctx, bad); !errors.Is(err, headscale.ErrPolicyRejected) {
				t.Errorf("set %.30q = %v, want ErrPolicyRejected", bad, err)
			}
		}
		if got := must(tn.Client.Policy(ctx))(t); got.Text != text {
			t.Errorf("a check or a refused write left %q", got.Text)
		}
	})
}

func TestPolicyInAFile(t *testing.T) {
	for name, text := range map[string]string{"with a path": `{"acls": []} // kept by hand` + "\n", "with none": ""} {
		t.Run(name, func(t *testing.T) {
			eachDialect(t, tailnet.Options{FileMode: true, Policy: text},
				func(t *testing.T, tn *tailnet.Tailnet, dialect tailnet.Dialect) {
					want := headscale.Policy{Text: text, Stored: text != "", FileMode: true}
					if got := must(tn.Client.Policy(t.Context()))(t); got != want {
						t.Errorf("policy = %+v, want %+v", got, want)
					}
					if err := tn.SetPolicy(t.Context(), `{}`); !errors.Is(err, headscale.ErrFileMode) {
						t.Errorf("set = %v, want ErrFileMode", err)
					}
					if dialect != tailnet.V028 {
						check(t, tn.Client.CheckPolicy(t.Context(), `{}`))
					}
				})
		})
	}
}

func withNames(rest string) string {
	return `{"tagOwners": {"tag:a": [], "tag:b": ["group:g"]}, "groups": {"group:g": ["demo@"]}, ` +
		`"hosts": {"db": "10.1.0.5"}, ` + rest + `}`
}

func grant(members string) string { return withNames(`"grants": [{` + members + `}]`) }

func entry(members string) string { return withNames(`"acls": [{` + members + `}]`) }

func tested(test string) string {
	return withNames(`"grants": [{"src": ["tag:a"], "dst": ["db"], "ip": ["tcp:80"]}], "tests": [{` + test + `}]`)
}

func sshTested(test string) string {
	const rule = `{"action": "accept", "src": ["tag:a"], "dst": ["tag:a"], "users": ["ops"]}`
	return withNames(`"ssh": [` + rule + `], "sshTests": [{` + test + `}]`)
}

var acceptedPolicies = []string{
	`null`, `{}`, `{"acls": null}`, `{"grants": []}`,
	`{"ACLs": [], "tag_owners": {"tag:a": null}, "auto-approvers": {}, "Grants": [{"Src": ["*"], "DST": ["tag:a"], ` +
		`"IP": ["*"]}]}`,
	`{"tagOwners": {"tag:a": ["tag:a", "zed@"], "tag:B_c.d": ["tag:a"]}}`,
	`{"tagOwners": {"tag:a": ["tag:b"], "tag:b": ["tag:a"]}}`,
	`{"autoApprovers": {"routes": {"10.0.0.0/8": []}, "exitNode": ["zed@"]}}`,
	`{"nodeAttrs": [{"target": ["*"], "attr": ["example.com/x"]}], "randomizeClientPort": true}`,
	withNames(
		`"ssh": [{"action": "check", "checkPeriod": "1h", "src": ["group:g"], "dst": ["tag:a"], "users": ["root"]}]`),
	entry(`"#note": "x", "action": "accept", "src": ["zed@", "db"], "dst": ["tag:a:80,90-99", "10.0.0.0/8:*", ` +
		`"fd00::1:53"]`),
	entry(`"action": "accept", "proto": "TCP", "src": ["*"], "dst": ["autogroup:self:22", "autogroup:internet:*", ` +
		`"0.0.0.0/0:*"]`),
	entry(`"action": "accept", "proto": "icmp", "src": ["autogroup:tagged"], "dst": ["autogroup:member:*"]`),
	entry(`"src": ["*"], "dst": ["*:*"]`),
	grant(`"src": [" tag:a "], "dst": [" db"], "app": {"plain": []}`),
	grant(`"src": [], "dst": [], "ip": ["*"]`),
	grant(`"src": ["group:g"], "dst": ["10.1.0.5", "fd00::/64", "db"], "ip": ["443", "tcp:1-5", "udp:53", ` +
		`"sctp:80", "icmp:*", "6:80"]`),
	grant(`"src": ["tag:a"], "dst": ["tag:b"], "app": {"example.com/cap/x": [{"a": 1}], ` +
		`"tailscale.com/cap/kubernetes": []}`),
	grant(`"src": ["autogroup:member"], "dst": ["10.0.0.0/8"], "ip": ["*"], "via": ["tag:a"]`),
	tested(`"src": "tag:a", "accept": ["db:80"], "deny": ["db:81", "10.1.0.6:80"]`),
	tested(`"src": "tag:a", "proto": "udp", "deny": ["db:80"]`),
	sshTested(`"src": "tag:a", "dst": ["tag:a"], "accept": ["ops"], "deny": ["root"]`),
}

var rejectedPolicies = []string{
	`// only a comment` + "\n", `[]`, `{`, "\uFEFF{}", `{"#note": 1}`, `{"acls": [], "ACLs": []}`, `{"acls": {}}`,
	`{"tagOwners": {"tag:a": [], "tag:a": []}}`, `{"tagOwners": {"tag:1a": []}}`, `{"tagOwners": {"a": []}}`,
	`{"tagOwners": {"tag:a": ["autogroup:admin"]}}`, `{"tagOwners": {"tag:a": ["group:z"]}}`,
	`{"tagOwners": {"tag:a": ["tag:z"]}}`,
	`{"tagOwners": {"tag:a": ["*"]}}`,
	`{"groups": {"g": []}}`, `{"groups": {"group:g": ["demo"]}}`, `{"groups": {"group:g": [], "group:g": []}}`,
	`{"groups": {"group:g": ["group:h"], "group:h": []}}`, `{"hosts": {"db": "nowhere"}}`,
	`{"autoApprovers": {"services": {}}}`, `{"autoApprovers": {"routes": {"10.0.0.1": []}}}`,
	`{"autoApprovers": {"routes": {"10.0.0.0/8": ["tag:z"]}}}`,
	`{"autoApprovers": {"routes": {"10.0.0.0/8": ["autogroup:member"]}}}`,
	`{"autoApprovers": {"routes": {"10.0.0.0/8": [], "10.0.0.0/8": []}}}`,
	withNames(`"ssh": [{"action": "accept", "src": ["group:g"], "dst": ["tag:z"], "users": ["root"]}]`),
	withNames(`"ssh": [{"action": "accept", "src": ["group:g"], "dst": ["tag:a"]}]`),
	withNames(`"autoApprovers": {"exitNode": [" tag:a"]}`),
	entry(`"action": "accept", "src": ["*"], "dst": [" tag:a:80"]`),
	entry(`"action": "drop", "src": ["*"], "dst": ["*:*"]`),
	entry(`"action": "accept", "src": ["*"], "dst": ["*:*"], "users": []`),
	entry(`"action": "accept", "src": ["*"], "dst": ["*"]`),
	entry(`"action": "accept", "src": ["*"], "dst": ["tag:z:80"]`),
	entry(`"action": "accept", "src": ["nowhere"], "dst": ["*:*"]`),
	entry(`"action": "accept", "proto": "icmp", "src": ["*"], "dst": ["*:80"]`),
	grant(`"#note": "x", "src": ["*"], "dst": ["*"], "ip": ["*"]`),
	grant(`"src": ["*"], "dst": ["*"], "ip": []`),
	grant(`"src": ["*"], "dst": ["*"], "ip": ["TCP:80"]`),
	grant(`"src": ["*"], "dst": ["*"], "ip": ["tcp:0"]`),
	grant(`"src": ["*"], "dst": ["*"], "ip": ["tcp:65536"]`),
	grant(`"src": ["*"], "dst": ["*"], "ip": ["9-1"]`),
	grant(`"src": ["*"], "dst": ["*"], "ip": [80]`),
	grant(`"src": ["*"], "dst": ["svc:x"], "ip": ["*"]`),
	grant(`"src": ["*"], "dst": ["0.0.0.0/0"], "ip": ["*"]`),
	grant(`"src": ["*"], "dst": ["autogroup:self"], "ip": ["*"]`),
	grant(`"src": ["group:z"], "dst": ["*"], "ip": ["*"]`),
	grant(`"src": ["autogroup:admin"], "dst": ["*"], "ip": ["*"]`),
	grant(`"src": ["autogroup:internet"], "dst": ["*"], "ip": ["*"]`),
	grant(`"src": ["*"], "dst": ["*"], "app": {"tailscale.com/cap/invented": []}`),
	grant(`"src": ["*"], "dst": ["*"], "app": {"https://example.com/x": []}`),
	tested(`"src": "tag:a", "accept": ["db:81"]`),
	tested(`"src": "tag:a", "deny": ["db:80"]`),
	tested(`"src": "tag:b", "deny": ["db:80"]`),
	tested(`"src": "tag:a", "accept": ["db:*"]`),
	tested(`"src": "tag:a"`),
	sshTested(`"src": "tag:a", "dst": ["tag:a"], "deny": ["ops"]`),
	sshTested(`"src": "tag:a", "dst": ["tag:a"], "check": ["ops"]`),
	sshTested(`"src": "tag:a", "dst": ["tag:b"], "deny": ["root"]`),
	sshTested(`"src": "tag:b", "dst": ["tag:a"], "deny": ["root"]`),
}

func TestWhichPoliciesAreAccepted(t *testing.T) {
	tn := start(t, tailnet.Options{})
	register(t, tn, "web", "tag:a")
	for _, text := range acceptedPolicies {
		if err := tn.Client.CheckPolicy(t.Context(), text); err != nil {
			t.Errorf("%s: %v", text, err)
		}
	}
	for _, text := range rejectedPolicies {
		if err := tn.Client.CheckPolicy(t.Context(), text); !errors.Is(err, headscale.ErrPolicyRejected) {
			t.Errorf("%s: %v, want ErrPolicyRejected", text, err)
		}
	}
	wantText(t, tn.SetPolicy(t.Context(), grant(`"src": ["*"], "dst": ["tag:z"], "ip": ["*"]`)),
		`tag not found: "tag:z"`)
	wantText(t, tn.SetPolicy(t.Context(), grant(`"src": ["group:z"], "dst": ["*"], "ip": ["*"]`)),
		`group not defined in policy: "group:z"`)
}

func TestPolicyLanguageOf028(t *testing.T) {
	tn := start(t, tailnet.Options{Dialect: tailnet.V028, Policy: `{"tagOwners": {"tag:1a": []}}`})
	for _, text := range []string{
		`{"grants": []}`, `{"tests": []}`, `{"nodeAttrs": []}`, `{"tagOwners": {"tag:a": ["tag:a"]}}`,
	} {
		if err := tn.SetPolicy(t.Context(), text); !errors.Is(err, headscale.ErrPolicyRejected) {
			t.Errorf("%s: %v, want ErrPolicyRejected", text, err)
		}
	}
}
