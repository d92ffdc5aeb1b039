//go:build e2e

package cluster_test

import (
	"context"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/test/cluster"
)

// installCertificateKind installs as much of cert-manager as the controller talks to.
func installCertificateKind(t *testing.T, c *cluster.Cluster) {
	t.Helper()
	c.Apply(t, "default", `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: certificates.cert-manager.io}
spec:
  group: cert-manager.io
  scope: Namespaced
  names: {kind: Certificate, plural: certificates}
  versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
`)
}

// issueAs plays cert-manager: once the shop's Certificate names that ClusterIssuer, it fills the
// Secret from the shop's CA.
func (s *shop) issueAs(t *testing.T, issuer string) {
	t.Helper()
	var certificate unstructured.Unstructured
	certificate.SetAPIVersion("cert-manager.io/v1")
	certificate.SetKind("Certificate")
	cluster.Eventually(t, "a Certificate for the issuer "+issuer, func(ctx context.Context) error {
		err := s.Client.Get(ctx, s.key("shop-tls"), &certificate)
		ref, _, _ := unstructured.NestedStringMap(certificate.Object, "spec", "issuerRef")
		if err == nil && (ref["name"] != issuer || ref["kind"] != "ClusterIssuer") {
			return fmt.Errorf("it names %v", ref)
		}
		return err
	})
	names, _, _ := unstructured.NestedStringSlice(certificate.Object, "spec", "dnsNames")
	secretName, _, _ := unstructured.NestedString(certificate.Object, "spec", "secretName")
	leaf := s.ca.Issue(names...)
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: secretName, Annotations: map[string]string{
			"cert-manager.io/certificate-name": certificate.GetName(),
			"cert-manager.io/issuer-name":      issuer,
			"cert-manager.io/issuer-kind":      "ClusterIssuer",
		}},
		Type: corev1.SecretTypeTLS,
		Data: map[string][]byte{corev1.TLSCertKey: leaf.CertPEM, corev1.TLSPrivateKeyKey: leaf.KeyPEM},
	}
	check(t, client.IgnoreAlreadyExists(s.Client.Create(t.Context(), secret.DeepCopy())))
	check(t, s.Client.Update(t.Context(), secret))
}
