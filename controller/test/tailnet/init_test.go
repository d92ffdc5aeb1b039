package tailnet_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/cli"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/test/fixture"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

// plugin runs `kubectl tailmoor` as the administrator.
func (w world) plugin(stdin string, args ...string) (stdout, stderr string, err error) {
	w.T.Helper()
	kubeconfig := filepath.Join(w.T.TempDir(), "kubeconfig")
	w.Must(os.WriteFile(kubeconfig, w.Server.Kubeconfig(), 0o600))
	var out, notes strings.Builder
	cmd := cli.Plugin("test")
	// The word to complete has to stay the last.
	at := len(args)
	if args[0] == "__complete" {
		at = 2
	}
	cmd.SetArgs(slices.Insert(args, at, "--kubeconfig", kubeconfig))
	cmd.SetIn(strings.NewReader(stdin))
	cmd.SetOut(&out)
	cmd.SetErr(&notes)
	err = cmd.ExecuteContext(w.T.Context())
	return out.String(), notes.String(), err
}

// initArgs connect a Headscale under the name $W-init, with the key from standard input.
func (w world) initArgs(control *tailnet.Tailnet, further ...string) []string {
	return append([]string{
		"init", w.Name + "-init", "--server", control.URL + "/", "--ca-file", control.CAFile, "--api-key-file", "-",
		"--namespace", fixture.Namespace,
	}, further...)
}

func TestInitConnectsAnUntouchedHeadscale(t *testing.T) {
	t.Parallel()
	w := world{World: fixture.NewWorld(t, fixture.WorldOptions{})}
	control := w.NewHeadscale(tailnet.Options{FileMode: true})
	ref := plan.TailnetRef(w.Name + "-init")
	run := func(key string, further ...string) string {
		t.Helper()
		said, _, err := w.plugin(key, w.initArgs(control, further...)...)
		w.Must(err)
		return said
	}
	said := run("\ufeff"+control.APIKey+"\r\n", "--magic-dns-domain", "Tailnet.test.")
	for _, want := range []string{"allows everything", "no ingress gets a key", "ingressClass.tailnet=" + ref.Name} {
		if !strings.Contains(said, want) {
			t.Errorf("init does not say %q:\n%s", want, said)
		}
	}
	root, _, err := w.plugin("", "ca", "--tailnet", ref.Name)
	w.Must(err)
	w.Condition(ref, "ApiKeyValid=True")

	run(control.APIKey, "--trusted-namespaces", "a,team-*")
	run(control.APIKey, "--trusted-namespaces", "b")
	var object v1alpha1.Tailnet
	w.Get("", ref.Name, &object)
	got := fmt.Sprint(object.Spec.TrustedNamespaces, object.Spec.DNS.MagicDNSDomain, object.Status.CA.Domains)
	if got != "[a team-* b]tailnet.test[tailnet.test]" || object.Status.CA.Root != root {
		t.Errorf("after three runs the Tailnet has %s, and ca printed %q", got, root)
	}
	if _, _, err := w.plugin(w.Headscale.APIKey, w.initArgs(w.Headscale)...); err == nil {
		t.Error("init has moved a Tailnet to another server")
	}
	if _, _, err := w.plugin("", "ca"); err == nil || !strings.Contains(err.Error(), "--tailnet") {
		t.Errorf("with several Tailnets, ca says %v", err)
	}
	if writes := control.CountCalls(http.MethodPut, "/api/v1/policy"); writes > 0 {
		t.Errorf("the policy was written %d times", writes)
	}
	w.Delete(ref)
	w.Gone(ref)
}

func TestInitMakesNothingInADryRunOrOfBadInput(t *testing.T) {
	t.Parallel()
	w := world{World: fixture.NewWorld(t, fixture.WorldOptions{})}
	control := w.NewHeadscale(tailnet.Options{Policy: fixture.BasePolicy})
	withKey := filepath.Join(t.TempDir(), "ca.pem")
	w.Must(os.WriteFile(withKey, slices.Concat(control.CAPEM, w.CA.Issue("a.test").KeyPEM), 0o600))
	for want, c := range map[string]struct{ key, flags string }{
		"refuses the API key":    {w.Headscale.APIKey, ""},
		"not a Headscale API":    {"hskey-auth-x", ""},
		"--ca-file: PEM block 2": {control.APIKey, "--ca-file " + withKey},
		"with --ca-file":         {control.APIKey, "--ca-file="},
		"--insecure-http":        {control.APIKey, "--server http://127.0.0.1:1"},
		"--server: must have no": {control.APIKey, "--server " + control.URL + "/api/v1"},
		"--magic-dns-domain":     {control.APIKey, "--magic-dns-domain under_score.test"},
		"--trusted-namespaces":   {control.APIKey, "--trusted-namespaces Team"},
		"no namespace absent":    {control.APIKey, "--namespace absent"},
	} {
		_, _, err := w.plugin(c.key, w.initArgs(control, strings.Fields(c.flags)...)...)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), control.APIKey) {
			t.Errorf("want an error with %q, got %v", want, err)
		}
	}

	printed, notes, err := w.plugin(control.APIKey, w.initArgs(control, "--dry-run")...)
	w.Must(err)
	if !strings.Contains(notes, "has rules, and is left alone") || strings.Contains(notes, control.APIKey) {
		t.Errorf("a dry run says:\n%s", notes)
	}
	ref := plan.TailnetRef(w.Name + "-init")
	secret := "tailnet-" + ref.Name + "-api-key"
	if w.Get("", ref.Name, &v1alpha1.Tailnet{}) || w.Get(fixture.Namespace, secret, &corev1.Secret{}) {
		t.Fatal("an object was made")
	}
	w.Apply(printed)
	w.Condition(ref, "ApiKeyValid=True")
	_, _, err = w.plugin("", "ca", "--tailnet", ref.Name)
	if err == nil || !strings.Contains(err.Error(), "magicDNSDomain") {
		t.Errorf("without names, ca says %v", err)
	}
}
