package main

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/test/pki"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type environment map[string]string

func (e environment) lookup(name string) (string, bool) {
	value, ok := e[name]
	return value, ok
}

// want runs a command line, checks its exit code and output, and returns the output.
func (e environment) want(t *testing.T, line string, code int, parts ...string) string {
	t.Helper()
	var out strings.Builder
	if got := (command{stdout: &out, stderr: &out, lookupEnv: e.lookup}).main(
		t.Context(),
		strings.Fields(line),
	); got != code {
		t.Errorf("agent %s exits %d, want %d:\n%s", line, got, code, &out)
	}
	for _, part := range parts {
		if !strings.Contains(out.String(), part) {
			t.Errorf("agent %s does not say %q:\n%s", line, part, &out)
		}
	}
	return out.String()
}

func write(t *testing.T, path, content string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestMistakesOnTheCommandLineAreNamed(t *testing.T) {
	for line, cause := range map[string]string{
		"":                               "--config is required",
		"check":                          "--config is required",
		"start":                          `unknown command "start"`,
		"--colour":                       "colour",
		"--config a b":                   `unexpected argument "b"`,
		"--config a --log-level loud":    "loud",
		"--config a --log-format xml":    "neither text nor json",
		"--config a --drain-timeout -1s": "negative",
		"status -o yaml":                 "neither text nor json",
		"status --status-address here":   "missing port",
	} {
		environment{}.want(t, line, 2, cause)
	}
	environment{"TAILMOOR_DRAIN_TIMEOUT": "soon"}.want(t, "--config a", 2, "TAILMOOR_DRAIN_TIMEOUT")
}

func TestTheStatusPortIsOpenToTheNetworkOnlyInAPod(t *testing.T) {
	environment{}.want(t, "--help", 0, "(default 127.0.0.1:9080)")
	environment{envelope.EnvPodUID: "1"}.want(t, "--help", 0, "(default :9080)")
}

func TestTheManualHasEveryFlag(t *testing.T) {
	manual, err := os.ReadFile("../../docs/reference/agent.md")
	if err != nil {
		t.Fatal(err)
	}
	help := environment{}.want(
		t,
		"help",
		0,
	) + environment{}.want(
		t,
		"check -h",
		0,
	) + environment{}.want(
		t,
		"status -h",
		0,
	)
	for _, name := range regexp.MustCompile(`--[a-z-]+`).FindAllString(help, -1) {
		if !strings.Contains(string(manual), name) {
			t.Errorf("the manual lacks %s", name)
		}
	}
	environment{}.want(t, "version", 0, "agent dev")
}

const checkedEnvelope = `version: 2
node: {server: "https://control.invalid", hostname: web, authKeyFile: key, state: {secret: web}}
tls: {certFile: tls.crt, keyFile: tls.key}
targets:
  - {name: web, mode: http, port: 443,
     backend: {address: "web.invalid:443", tls: {serverName: web.invalid, caFile: ca.crt}}}
`

func TestCheckWarnsOfFilesAndFailsOnTheEnvelope(t *testing.T) {
	dir := t.TempDir()
	config := filepath.Join(dir, "agent.yaml")
	env := environment{"TAILMOOR_CONFIG": config}
	env.want(t, "check", 1, "no such file")
	write(t, config, checkedEnvelope)
	env.want(
		t,
		"check",
		0,
		"valid ingress envelope, version 2",
		envelope.Digest([]byte(checkedEnvelope)),
		"warning: node.authKeyFile",
		"warning: tls.certFile",
		"warning: targets[0].backend.tls.caFile",
		filepath.Join(dir, "tls.key"),
	)
	env.want(t, "check --strict", 1)

	ca := pki.NewCA("test")
	leaf := ca.Issue("web.example.test")
	good := map[string]string{
		"key":     "hush",
		"tls.crt": string(leaf.CertPEM),
		"tls.key": string(leaf.KeyPEM),
		"ca.crt":  string(ca.PEM()),
	}
	for name := range good {
		write(t, filepath.Join(dir, name), "hush hush")
	}
	if out := env.want(
		t,
		"check --strict",
		1,
		"one key and nothing else",
		"warning: tls:",
		"caFile",
	); strings.Contains(
		out,
		"hush",
	) {
		t.Errorf("a file is quoted:\n%s", out)
	}
	for name, content := range good {
		write(t, filepath.Join(dir, name), content)
	}
	env.want(t, "check --strict", 0)
	env.want(t, "--status-address off --termination-log "+filepath.Join(dir, "log"), 1, "works only in a Pod")

	write(t, config, strings.Replace(checkedEnvelope, "version: 2", "version: 1", 1))
	env.want(t, "check", 1, "targets[0].backend.tls: needs version 2")
}

func TestStatusFailsUnlessAReadyAgentAnswers(t *testing.T) {
	serve := func(status envelope.Status) (*httptest.Server, string) {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_ = json.NewEncoder(w).Encode(status) // The command notices.
		}))
		t.Cleanup(server.Close)
		return server, "status --status-address " + server.Listener.Addr().String()
	}
	_, line := serve(envelope.Status{Ready: true, Node: envelope.NodeStatus{State: envelope.NodeRunning},
		Envelope: envelope.FileStatus{Digest: envelope.Digest(nil), Error: "a typo"}})
	environment{}.want(t, line, 0, "Running", "sha256:e3b0c44298fc ", "a typo")

	_, line = serve(envelope.Status{NotReady: "no key", Node: envelope.NodeStatus{State: envelope.NodeNeedsKey}})
	environment{}.want(t, line+" -o json", 1, `"state": "NeedsKey"`, "not ready: no key")

	_, line = serve(envelope.Status{Ready: true, Node: envelope.NodeStatus{State: envelope.NodeRunning},
		Gateway: &envelope.GatewayStatus{EchoError: "ping is not routed"}})
	environment{}.want(t, line, 0, "ping is not routed")

	server, line := serve(envelope.Status{})
	environment{}.want(t, line, 1, "not an agent")
	server.Close()
	environment{}.want(t, line, 1, "no agent answers")
}

func TestCheckNamesATabOrANoBreakSpace(t *testing.T) {
	path := filepath.Join(t.TempDir(), "envelope.yaml")
	for _, c := range []struct{ old, with, says string }{
		{"  - {name", "\t- {name", "not tabs"},
		{"  - {name", "\u00a0\u00a0- {name", "no-break spaces"},
		{"  - {name", "  -\u00a0{name", "no-break spaces"},
		{"version: 2", "version:\u00a02", "no-break spaces"},
		{"port: 443", "port:\u00a0443", "no-break spaces"},
	} {
		write(t, path, strings.Replace(checkedEnvelope, c.old, c.with, 1))
		environment{}.want(t, "check --config "+path, 1, c.says)
	}
}
