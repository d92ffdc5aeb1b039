package ingress_test

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/test/fixture"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

// root waits for the Tailnet's root of a generation, with just these domains.
func (w world) root(generation int32, domains ...string) v1alpha1.CAStatus {
	w.T.Helper()
	var object v1alpha1.Tailnet
	w.Until(fmt.Sprintf("there is a root of generation %d for %q", generation, domains), func() bool {
		w.Get("", w.Name, &object)
		root := object.Status.CA
		return root != nil && root.Generation == generation && slices.Equal(root.Domains, domains)
	})
	return *object.Status.CA
}

// vouches says why a client that trusts only the root would refuse what an ingress has for a host.
func (w world) vouches(root v1alpha1.CAStatus, ref plan.Ref, host string) error {
	host = w.expand(host)
	var files corev1.Secret
	w.Get(w.Name, ref.FilesSecretName(), &files)
	chain, key := plan.Certificate{BuiltIn: true, Names: []string{host}}.Entries()
	pair, err := tls.X509KeyPair(files.Data[chain], files.Data[key])
	if err != nil {
		return err
	}
	options := x509.VerifyOptions{DNSName: host, Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool()}
	options.Roots.AppendCertsFromPEM([]byte(root.Root))
	options.Intermediates.AppendCertsFromPEM(files.Data[chain])
	_, err = pair.Leaf.Verify(options)
	return err
}

func (w world) awaitVouching(root v1alpha1.CAStatus, ref plan.Ref, host string, want bool) {
	w.T.Helper()
	w.Eventually(fmt.Sprintf("the root vouches for %s: %t", host, want), func() error {
		if err := w.vouches(root, ref, host); (err == nil) != want {
			return fmt.Errorf("a client says %w", err)
		}
		return nil
	})
}

func (w world) rootSecret(root v1alpha1.CAStatus) *corev1.Secret {
	w.T.Helper()
	secret := &corev1.Secret{}
	if !w.Get(fixture.Namespace, root.SecretName, secret) {
		w.T.Fatalf("there is no Secret %s", root.SecretName)
	}
	return secret
}

func TestTheBuiltInCASignsOnlyWhereNoSourceIsNamed(t *testing.T) {
	w := parallel(t, "")
	own := w.serve("own", ownTLS, plaintext)
	absent := w.declare("absent", `tls: {secretName: absent}, `, plaintext)
	w.Condition(absent, "Ready=False/TLSSecretMissing")
	w.look(own, absent)
	var object v1alpha1.Tailnet
	w.Get("", w.Name, &object)
	equal(w, "the root before anything needs one", object.Status.CA, nil)

	web := w.serve("web", verified)
	root := w.root(1, fixture.Zone)
	w.Condition(w.Tailnet(), "CAReady=True")
	w.Must(w.vouches(root, web, ownHost))
	files := read(w, web.FilesSecretName(), &corev1.Secret{})
	equal(w, "the number of files", len(files.Data), 2)

	// A tenant's edit is undone, and a reconciliation leaves a good leaf alone.
	clear(files.Data)
	w.Must(w.Client.Update(t.Context(), files))
	w.awaitVouching(root, web, ownHost, true)
	version := read(w, web.FilesSecretName(), &corev1.Secret{}).ResourceVersion
	w.look(web, absent)
	equal(w, "the version of the files", read(w, web.FilesSecretName(), &corev1.Secret{}).ResourceVersion, version)
	w.started(web, 1)
	w.Condition(absent, "Ready=False/TLSSecretMissing")
	equal(w, "an ingress with a bad source has files", w.Get(w.Name, absent.FilesSecretName(), &corev1.Secret{}), false)
}

func TestANewDomainAndARotationRestartNothing(t *testing.T) {
	w := parallel(t, "")
	web := w.serve("web", plaintext)
	first := w.root(1, fixture.Zone)

	w.Patch(w.Tailnet(), `dns: {domains: [{name: example.org, namespaces: ["*"]}]}`)
	wider := w.root(1, "example.org", fixture.Zone)
	shop := w.serve("shop",
		`exposes: [{name: web, port: 443, mode: http, hosts: ["*.example.org"], backend: {service: web, port: 80}}]`)
	w.Must(errors.Join(w.vouches(first, web, ownHost), w.vouches(wider, web, ownHost),
		w.vouches(wider, shop, "*.example.org")))
	w.awaitVouching(first, shop, "*.example.org", false)

	w.Patch(w.Tailnet(), `ca: {generation: 2}`)
	second := w.root(2, "example.org", fixture.Zone)
	w.awaitVouching(second, web, ownHost, true)
	w.Must(w.vouches(first, web, ownHost))
	equal(w, "the overlap is about 90 days", time.Until(second.OverlapEnds.Time).Round(time.Hour), 90*24*time.Hour)

	w.Patch(w.Tailnet(), `ca: {overlap: 0s}`)
	w.awaitVouching(first, web, ownHost, false)
	w.Must(w.vouches(second, web, ownHost))
	w.Ready(web)
	w.started(web, 1)
}

func TestARootIsNeverReplacedByAccident(t *testing.T) {
	w := parallel(t, "")
	web := w.serve("web", plaintext)
	root := w.root(1, fixture.Zone)
	backup := w.rootSecret(root)

	w.remove(backup.DeepCopy())
	w.Says(w.Tailnet(), "CAReady=False/CAUnavailable", "spec.ca.generation to 2")
	later := w.declare("later", plaintext)
	w.Condition(later, "Ready=False/TLSCertificatePending")
	w.look(web)
	w.Ready(web)
	w.Must(w.vouches(root, web, ownHost))

	// A restore drops the status, and may bring the Tailnet before the Secret.
	object := &v1alpha1.Tailnet{ObjectMeta: metav1.ObjectMeta{Name: w.Name}}
	w.Must(w.Client.Status().Patch(t.Context(), object,
		client.RawPatch(types.MergePatchType, []byte(`{"status":{"ca":null}}`))))
	w.Ready(later)
	interim := w.root(1, fixture.Zone)
	w.Must(w.Restore(backup, false))
	w.awaitVouching(root, web, ownHost, true)
	w.awaitVouching(root, later, "later.$W."+fixture.Zone, true)
	w.Until("the interim root has gone", func() bool {
		return w.root(1, fixture.Zone).Root == root.Root &&
			!w.Get(fixture.Namespace, interim.SecretName, &corev1.Secret{})
	})

	damaged := w.rootSecret(root)
	w.merge(damaged, `{"stringData":{"tls.key":"x"}}`)
	w.Says(w.Tailnet(), "CAReady=False/CAUnavailable", "is damaged")
	w.look(web)
	w.Must(w.vouches(root, web, ownHost))
	w.remove(damaged)
	w.Patch(w.Tailnet(), `ca: {generation: 2}`)
	w.awaitVouching(w.root(2, fixture.Zone), web, ownHost, true)
}

func TestABackupFromBeforeARotationReplacesNoRoot(t *testing.T) {
	w := parallel(t, "")
	web := w.serve("web", plaintext)
	outdated := w.rootSecret(w.root(1, fixture.Zone))
	w.Patch(w.Tailnet(), `ca: {generation: 2}`)
	root := w.root(2, fixture.Zone)
	w.awaitVouching(root, web, ownHost, true)

	w.remove(w.rootSecret(root))
	w.Says(w.Tailnet(), "CAReady=False/CAUnavailable", "is gone")
	w.Must(w.Restore(outdated, false))
	w.Says(w.Tailnet(), "CAReady=False/CAUnavailable", "generation 1", "spec.ca.generation to 3")
	w.look(web)
	w.Must(w.vouches(root, web, ownHost))

	w.Patch(w.Tailnet(), `ca: {generation: 3}`)
	w.awaitVouching(w.root(3, fixture.Zone), web, ownHost, true)
}

func TestLeavesAreRenewedWhileAMistakeKeepsTheOldConfiguration(t *testing.T) {
	w := parallel(t, `dns: {`+magicDNS+`}`)
	web := w.serve("web", plaintext)
	w.awaitVouching(w.root(1, tailnet.BaseDomain, fixture.Zone), web, nodeName, true)
	w.Patch(web, "replicas: 2\nhostname: "+strings.Repeat("x", 63))
	w.Condition(web, "Ready=False/InvalidDNSName")

	w.Patch(w.Tailnet(), `ca: {generation: 2}`)
	root := w.root(2, tailnet.BaseDomain, fixture.Zone)
	w.awaitVouching(root, web, ownHost, true)
	w.awaitVouching(root, web, nodeName, true)
	files := read(w, web.FilesSecretName(), &corev1.Secret{})
	equal(w, "the number of files", len(files.Data), 4)
	w.look(web)
	equal(w, "the version of the files", read(w, web.FilesSecretName(), &corev1.Secret{}).ResourceVersion,
		files.ResourceVersion)
	w.started(web, 1)
}
