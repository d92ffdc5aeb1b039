package demo

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/envelope"
)

// equipIngress gives an ingress what its cluster would: certificates, CA bundles and backends.
func (d *demo) equipIngress(m *member, in *plan.Ingress) {
	if in.Gateway != nil {
		d.equipGateway(m, in)
		return
	}
	for _, c := range in.Certificates {
		if secret := d.suppliedCertificate(in, c); secret != nil {
			m.files[localName(c.CertFile)] = secret.Data[corev1.TLSCertKey]
			m.files[localName(c.KeyFile)] = secret.Data[corev1.TLSPrivateKeyKey]
			continue
		}
		leaf := d.ca.Issue(in.Names...)
		m.files[localName(c.CertFile)] = leaf.CertPEM
		m.files[localName(c.KeyFile)] = leaf.KeyPEM
	}
	for _, b := range in.Backends {
		bundle, supplied := d.manifests.entry(b.CA.Namespace, b.CA.KeyRef)
		d.equipBackend(m, b.Backend, bundle, supplied)
	}
}

// equipBackend takes the backend's CA bundle, and whether the manifests have one.
func (d *demo) equipBackend(m *member, planned envelope.Backend, bundle []byte, supplied bool) {
	b := m.network.backends[planned.Address]
	if b == nil {
		b = &backend{name: backendName(planned), address: d.options.backends[backendName(planned)]}
		m.network.backends[planned.Address] = b
	}
	if planned.TLS == nil || planned.TLS.SystemRoots {
		return
	}
	b.present(d.ca.Issue(append(dnsNames(planned.TLS.AltNames), planned.TLS.ServerName)...).TLS)
	switch {
	case !supplied:
		bundle = d.ca.PEM()
	case b.address == "" && len(certificates(bundle)) > 0:
		// The echo service has no key from the user's CA. A bundle that is broken stays broken.
		bundle = slices.Concat(bundle, []byte("\n"), d.ca.PEM())
	}
	m.files[localName(planned.TLS.CAFile)] = bundle
}

// dnsNames leaves out the URIs.
func dnsNames(altNames []string) []string {
	return slices.DeleteFunc(slices.Clone(altNames), func(name string) bool { return strings.Contains(name, ":") })
}

func (d *demo) suppliedCertificate(in *plan.Ingress, c plan.Certificate) *corev1.Secret {
	return d.manifests.secrets[types.NamespacedName{Namespace: in.Ref.Namespace, Name: c.Secret.Name}]
}

// trustBundle verifies every certificate that is served: it has the throwaway CA, and of each
// Secret in the manifests its ca.crt and the end of its chain.
func (d *demo) trustBundle() []byte {
	secrets := slices.Clone(d.manifests.gatewaySecrets)
	for _, in := range d.plan.Ingresses {
		for _, c := range in.Certificates {
			if secret := d.suppliedCertificate(in, c); secret != nil {
				secrets = append(secrets, secret)
			}
		}
	}
	all := [][]byte{d.ca.PEM()}
	for _, secret := range secrets {
		chain := certificates(secret.Data[corev1.TLSCertKey])
		all = slices.Concat(all, certificates(secret.Data["ca.crt"]), chain[max(len(chain)-1, 0):])
	}
	return bytes.Join(all, nil)
}

// certificates returns each sound certificate in a PEM text, and nothing else that it holds.
func certificates(text []byte) [][]byte {
	var found [][]byte
	text = bytes.ReplaceAll(text, []byte("\uFEFF"), nil)
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if _, err := x509.ParseCertificate(block.Bytes); err == nil {
			found = append(found, pem.EncodeToMemory(block))
		}
	}
	return found
}
