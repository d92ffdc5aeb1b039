package render_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tailmoor/tailmoor/controller/internal/policy"
	"github.com/tailmoor/tailmoor/envelope"
)

const examples = "../../../deploy/examples"

var binary string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "render-test-")
	if err == nil {
		binary = filepath.Join(dir, "controller")
		build := exec.Command("go", "build", "-ldflags=-s -w", "-o", binary, "../../../cmd/controller")
		build.Stderr = os.Stderr
		build.Env = append(os.Environ(), "CGO_ENABLED=0")
		err = build.Run()
	}
	status := 1
	if err != nil {
		fmt.Fprintln(os.Stderr, "building the controller:", err)
	} else {
		status = m.Run()
	}
	_ = os.RemoveAll(dir)
	os.Exit(status)
}

// render returns the command `controller render`. It ends so soon that collecting garbage would be wasted.
func render(t *testing.T, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), binary, append([]string{"render"}, args...)...)
	cmd.Env = append(os.Environ(), "GOGC=1000")
	return cmd
}

func run(t *testing.T, status int, stdin string, args ...string) (stdout, stderr string) {
	t.Helper()
	var out, errs strings.Builder
	cmd := render(t, args...)
	cmd.Stdin = strings.NewReader(stdin)
	cmd.Stdout = &out
	cmd.Stderr = &errs
	if err := cmd.Run(); cmd.ProcessState == nil || cmd.ProcessState.ExitCode() != status {
		t.Fatalf("render %q: %v, want exit status %d\n%s%s", args, err, status, &out, &errs)
	}
	return out.String(), errs.String()
}

type objectStatus struct {
	Kind, Namespace, Name string
	Accepted              bool
	Reason, Message       string
}

type output struct {
	Statuses  []objectStatus `json:"verdicts"`
	Envelopes map[string]json.RawMessage
	Policies  map[string]struct {
		Hash     string
		Document json.RawMessage
	}
	Objects []struct {
		APIVersion, Kind string
		Metadata         struct{ Namespace, Name string }
	}

	stdout, stderr string
}

func runJSON(t *testing.T, status int, stdin string, args ...string) output {
	t.Helper()
	var o output
	o.stdout, o.stderr = run(t, status, stdin, append([]string{"-o", "json"}, args...)...)
	if err := json.Unmarshal([]byte(o.stdout), &o); err != nil {
		t.Fatalf("%v\n%s", err, o.stdout)
	}
	return o
}

func (o output) rejected() []objectStatus {
	return slices.DeleteFunc(slices.Clone(o.Statuses), func(v objectStatus) bool { return v.Accepted })
}

func contains(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("%q is missing from: %s", phrase, text)
		}
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func write(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

func site(name, prefix string) string {
	return fmt.Sprintf(`---
apiVersion: tsunaro.io/v1alpha1
kind: TailnetSite
metadata: {name: %s}
spec:
  tailnetRef: {name: corp}
  owner: netops
  prefixes: [%s]
`, name, prefix)
}

func TestJSONOfTheExamples(t *testing.T) {
	t.Parallel()
	o := runJSON(t, 0, "", "-f", examples)
	versions := map[string]int{}
	for name, text := range o.Envelopes {
		e, err := envelope.Decode(text)
		if err != nil {
			t.Fatalf("an agent would refuse the envelope of %s: %v", name, err)
		}
		versions[name] = e.Version
	}
	if diff := cmp.Diff(map[string]int{
		"TailnetIngress/data/postgres": 8, "TailnetIngress/finance/payroll": 8, "TailnetIngress/shop-dev/shop": 8,
		"TailnetEgress/tailnet-system/warehouse": 8, "TailnetGateway/gateway": 5,
		"TailnetIngress/audit/ledger": 8, "TailnetIngress/monitoring/logs": 8, "TailnetIngress/tools/wiki": 8,
		"TailnetIngress/code/forge": 8, "TailnetIngress/code/forge-ssh": 8, "TailnetIngress/edge/shared": 8,
	}, versions); diff != "" {
		t.Errorf("envelope versions (-want +got):\n%s", diff)
	}
	document, err := policy.Parse(o.Policies["corp"].Document)
	if err != nil || document.Hash() != o.Policies["corp"].Hash || !document.DeclaresTag("tag:ingress-shop-dev.shop") {
		t.Errorf("policy %s: %v", o.Policies["corp"], err)
	}
	var objects string
	for _, object := range o.Objects {
		objects += fmt.Sprintln(object.APIVersion, object.Kind, object.Metadata.Namespace, object.Metadata.Name)
	}
	contains(t, objects, "apps/v1 Deployment shop-dev ingress-shop\n",
		"cert-manager.io/v1 Certificate shop-dev shop-tls\n",
		"tsunaro.io/v1alpha1 TailnetIngress code forge\n", "v1 Service tailnet-system stock-db\n",
		"v1 ConfigMap tailnet-system tailnet-policy-rendered\n")
	contains(t, strings.Join(strings.Fields(o.stdout), " "),
		`{ "kind": "TailnetSite", "namespace": "", "name": "office", "accepted": true,`)
}

func TestEveryWayToNameTheInputGivesTheSameOutput(t *testing.T) {
	t.Parallel()
	files, _ := filepath.Glob(examples + "/*.yaml")
	var joined string
	for _, file := range files {
		joined += read(t, file) + "---\n---\n"
	}
	joined += "{apiVersion: v1, kind: Secret, metadata: {name: payroll-certificate, namespace: finance}, stringData: " +
		"{tls.key: not-for-output}}\n"
	want, _ := run(t, 0, "", "-f", examples, "-o", "json")
	for _, args := range [][]string{
		{"--output=json", "--filename", examples, "--namespace", "tailnet-system"},
		slices.Concat([]string{"-f"}, files[:2], []string{"-ojson", "-f=" + files[2]}, files[3:]),
		{"-o=json", "-f", "-"},
	} {
		if got, _ := run(t, 0, "\uFEFF"+strings.ReplaceAll(joined, "\n", "\r\n"), args...); got != want {
			t.Errorf("%q:\n%s", args, cmp.Diff(want, got))
		}
	}
}

func TestEarlierInTheInputIsOlder(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	z := write(t, dir, "z.yaml", site("z", "10.0.0.0/16"))
	a := write(t, dir, "a.yaml", site("a", "10.0.1.0/24"))
	for loser, args := range map[string][]string{"a": {"-f", examples, z, "-f", a}, "z": {"-f", examples, "-f", a, z}} {
		if rejected := runJSON(t, 1, "", args...).rejected(); len(rejected) != 1 || rejected[0].Name != loser ||
			rejected[0].Reason != "OverlapsSite" {
			t.Errorf("%q rejects %+v, want %s", args, rejected, loser)
		}
	}
}

func TestWhatAdmissionRefusesIsRejectedAndHoldsUpNothing(t *testing.T) {
	t.Parallel()
	path := write(t, t.TempDir(), "bad.yaml", site("typo", "10.0.0.5/24"))
	o := runJSON(t, 1, "", "-f", examples, path)
	rejected := o.rejected()
	if len(rejected) != 1 || rejected[0].Kind != "TailnetSite" || rejected[0].Name != "typo" ||
		len(o.Envelopes) != 11 || len(o.Policies) != 1 {
		t.Fatalf("rejected %+v, with %d envelopes and %d policies", rejected, len(o.Envelopes), len(o.Policies))
	}
	contains(t, rejected[0].Message, path+":8", "spec.prefixes[0]")
	stdout, stderr := run(t, 1, "", "-f", examples, path)
	for _, text := range []string{o.stderr, stdout, stderr} {
		contains(t, text, path+":8", "TailnetSite typo", "spec.prefixes[0]")
	}
}

func TestAnIngressWithAHostOutsideTheTemplatesIsRejectedInPart(t *testing.T) {
	t.Parallel()
	edited := strings.Replace(read(t, examples+"/standard.yaml"), "host: hooks.code.ts.example.com",
		"host: hooks.example.org", 1)
	stdout, stderr := run(t, 1, edited, "-f", examples+"/tailnet.yaml", examples+"/policy.yaml", "-")
	contains(t, stderr, "Ingress code/forge is rejected (HostOutsideTemplates)",
		"hooks.code.ts.example.com or hooks.ts.example.com would work")
	contains(t, stdout, "https://forge.code.ts.example.com -> forge.code:3000")
}

func TestAnExpiredGrantAddsNothingAndFailsNoCheck(t *testing.T) {
	t.Parallel()
	grants := strings.ReplaceAll(read(t, examples+"/grants.yaml"), "2099-", "2001-")
	stdout, _ := run(t, 0, grants, "-f", examples+"/tailnet.yaml", examples+"/policy.yaml", "-")
	contains(t, stdout,
		"TailnetGrant ledger-audit: accepted\n  expired   2001-01-01T00:00:00Z, so it is not in the policy\n\n")
}

func TestARejectedPolicyIsLeftOut(t *testing.T) {
	t.Parallel()
	const base = "{apiVersion: v1, kind: ConfigMap, metadata: {name: tailnet-policy, namespace: %s}, data: " +
		"{policy: %q}}"
	for _, c := range []struct{ namespace, policy, reason, message string }{
		{"elsewhere", `{"acls": []}`, "BaseMissing", "tailnet-system/tailnet-policy"},
		{"tailnet-system", "{\n \"acls\": [}", "BaseInvalid", "line 2, column 11"},
		{"tailnet-system", `{"acls": null}`, "PolicyEmpty", "neither"},
	} {
		o := runJSON(t, 1, fmt.Sprintf(base, c.namespace, c.policy), "-f", examples+"/tailnet.yaml",
			examples+"/ingress-shop.yaml", "-")
		if v := o.Statuses[0]; v.Kind != "Tailnet" || v.Accepted || v.Reason != c.reason || len(o.Policies) != 0 {
			t.Errorf("status %+v with %d policies, want %s and none", v, len(o.Policies), c.reason)
		}
		contains(t, o.stderr, c.message)
	}
}

func TestTheControllersNamespace(t *testing.T) {
	t.Parallel()
	base := strings.Replace(read(t, examples+"/policy.yaml"), "  namespace: tailnet-system\n", "", 1)
	o := runJSON(t, 1, base, "-n", "ops", "-f", "-", examples+"/tailnet.yaml", examples+"/egress.yaml")
	if rejected := o.rejected(); len(rejected) != 1 || rejected[0].Kind != "TailnetEgress" || len(o.Policies) != 1 {
		t.Errorf("rejected %+v, with %d policies", rejected, len(o.Policies))
	}
}

func TestAMissingTailnetIsARejection(t *testing.T) {
	t.Parallel()
	o := runJSON(t, 1, site("a", "10.0.0.0/8"), "-f", "-")
	if len(o.Statuses) != 1 || o.Statuses[0].Reason != "NoTailnet" {
		t.Errorf("statuses: %+v", o.Statuses)
	}
	contains(t, o.stderr, `the input has no Tailnet "corp"`)
	_, stderr := run(t, 1, "", "-f", examples+"/standard.yaml")
	contains(t, stderr, "Ingress code/forge is rejected (NoTailnet): its Tailnet is rejected or not in the input")
}

func TestTheObjectsOfARefusedTailnetPointToIt(t *testing.T) {
	t.Parallel()
	tailnet := strings.ReplaceAll(read(t, examples+"/tailnet.yaml"), "https://", "")
	_, stderr := run(t, 1, tailnet+site("a", "10.0.0.0/8"), "-f", "-")
	contains(t, stderr, `TailnetSite a is rejected (NoTailnet): the Tailnet "corp" is rejected`, "spec.server")
}

func TestANameOutsideTheRoutersZonesIsAWarning(t *testing.T) {
	t.Parallel()
	tailnet := strings.Replace(read(t, examples+"/tailnet.yaml"), "hostsConfigMap: tailnet-hosts", "", 1) + "\n---\n"
	router := read(t, examples+"/gateway.yaml")
	for input, want := range map[string]bool{
		tailnet:          false,
		tailnet + router: false,
		tailnet + strings.ReplaceAll(router, "ts.example.com", "s.example.com"): true,
	} {
		stdout, _ := run(t, 0, input, "-f", "-", examples+"/policy.yaml", examples+"/ingress-database.yaml")
		if got := strings.Contains(stdout,
			"warning   no router has a zone for postgres.data.ts.example.com;"); got != want {
			t.Errorf("warned: %t, want %t:\n%s", got, want, stdout)
		}
	}
}

func TestNothingIsNull(t *testing.T) {
	t.Parallel()
	o := runJSON(t, 0, "{apiVersion: apps/v1, kind: Deployment, metadata: {name: other}}", "-f", "-")
	if got, want := strings.Join(strings.Fields(o.stdout),
		""), `{"verdicts":[],"envelopes":{},"policies":{},"objects":[]}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestUnusableInputIsStatus2(t *testing.T) {
	t.Parallel()
	for want, args := range map[string][]string{
		"absent.yaml":        {"-f", examples, "absent.yaml"},
		"<stdin>":            {"-f", "-", "-o", "json"},
		"name the manifests": {},
		"text or json":       {"-f", examples, "-o", "xml"},
		"unknown flag":       {"-f", examples, "--nope"},
	} {
		stdout, stderr := run(t, 2, "a: [", args...)
		contains(t, stderr, want)
		if stdout != "" {
			t.Errorf("%q printed %s", args, stdout)
		}
	}
	stdout, _ := run(t, 0, "", "--help")
	contains(t, stdout, "Usage: controller render")
}
