package agents

import (
	"context"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy"
	"github.com/tailmoor/tailmoor/proxy/httpproxy"
	"github.com/tailmoor/tailmoor/test/pki"
)

// damagedCopies returns what may become of a PEM file on its way into the cluster.
func damagedCopies(file []byte) map[string]string {
	sound := string(file)
	other := string(pki.NewCA("other").PEM())
	malformed := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: []byte("nonsense")})
	return map[string]string{
		"nothing":                   sound,
		"emptied":                   "",
		"no PEM":                    "no PEM",
		"joined, from Windows":      strings.ReplaceAll("\ufeff"+sound+"\ufeff"+other, "\n", "\r\n"),
		"joined without a newline":  strings.TrimSpace(sound) + other,
		"a comment":                 "# from -----BEGIN to -----END\n" + sound,
		"a stray END":               sound + "-----END CERTIFICATE-----\n",
		"a stray BEGIN":             sound + "-----BEGIN CERTIFICATE-----\n",
		"a block without its start": sound + other[100:],
		"an indented block":         sound + "  " + other,
		"a block of another type":   sound + strings.ReplaceAll(other, "CERTIFICATE", "TRUSTED CERTIFICATE"),
		"a malformed certificate":   sound + string(malformed),
	}
}

func TestABundleIsValidatedAsTheProxyWill(t *testing.T) {
	errDialled := errors.New("the proxy took the bundle, and dialled")
	dial := func(context.Context, string, string) (net.Conn, error) { return nil, errDialled }
	backend := envelope.Backend{Address: "web.test:443", TLS: &envelope.BackendTLS{ServerName: "web.test"}}
	for name, text := range damagedCopies(pki.NewCA("backend").PEM()) {
		_, err := httpproxy.Probe(t.Context(), dial, backend, proxy.File{Content: []byte(text)})
		configMap := &corev1.ConfigMap{Data: map[string]string{"ca.crt": text}}
		got := inspectBundle(v1alpha1.KeyRef{Name: "ca", Key: "ca.crt"}, configMap)
		if got.problem.Exists() == errors.Is(err, errDialled) {
			t.Errorf("%s: the controller says %q, and the proxy %v", name, got.problem.Message, err)
		}
	}
}

func TestAPairIsValidatedAsTheProxyWill(t *testing.T) {
	source := &plan.IngressTLS{SecretName: "tls", Names: []string{"web.test"}}
	check := func(name string, chain, key []byte) {
		err := new(httpproxy.Certificate).Update(proxy.File{Content: chain}, proxy.File{Content: key}, source.Names)
		secret := &corev1.Secret{Data: map[string][]byte{corev1.TLSCertKey: chain, corev1.TLSPrivateKeyKey: key}}
		got := inspectCertificate(source, secret, time.Now())
		if got.problem.Exists() != (err != nil) {
			t.Errorf("%s: the controller says %q, and the proxy %v", name, got.problem.Message, err)
		}
	}
	leaf := pki.NewCA("front").Issue(source.Names...)
	for name, text := range damagedCopies(leaf.CertPEM) {
		check("the chain, "+name, []byte(text), leaf.KeyPEM)
	}
	for name, text := range damagedCopies(leaf.KeyPEM) {
		check("the key, "+name, leaf.CertPEM, []byte(text))
	}

	forClients := *leaf.TLS.Leaf
	forClients.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}
	der, err := x509.CreateCertificate(rand.Reader, &forClients, &forClients, forClients.PublicKey, leaf.TLS.PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	check("a client's certificate", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), leaf.KeyPEM)
}
