package agentstatus

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/envelope/pemfile"
)

// Files are the state of an ingress's certificate and CA bundles.
type Files struct {
	// Certificate is nil unless it was looked at. Bundles has the keys of the plan's CABundles.
	Certificate *Certificate
	Bundles     map[string]Bundle
}

// A Certificate is the state of a TLS Secret.
type Certificate struct {
	Problem plan.Problem
	// Digest is that of the certificate file, and PairDigest that of both files.
	Digest, PairDigest string
	NotAfter           *metav1.Time
}

// Lags reports whether an agent has not seen the files yet.
func (f Files) Lags(agent *envelope.Status) bool {
	c := f.Certificate
	usable := c != nil && !c.Problem.Exists()
	if usable && (agent.Certificate == nil || !condition.Sees(&agent.Certificate.FileStatus, c.Digest)) {
		return true
	}
	for _, target := range agent.Targets {
		for key, backend := range backendsOf(target) {
			b := f.Bundles[key]
			has := backend.CABundle
			invalid := b.Problem.Exists()
			if has != nil && (invalid && has.Error == "" || !invalid && !condition.Sees(has, b.Digest)) {
				return true
			}
		}
	}
	return false
}

// InspectCertificate looks at a Secret, which may be nil.
func InspectCertificate(source *plan.IngressTLS, secret *corev1.Secret, now time.Time) *Certificate {
	c := &Certificate{}
	failed := func(reason, format string, args ...any) *Certificate {
		c.Problem = condition.Because(reason, "the Secret "+source.SecretName+" "+fmt.Sprintf(format, args...))
		return c
	}
	if secret == nil {
		return failed(v1alpha1.ReasonTLSSecretMissing, "does not exist; create it with `kubectl create secret tls`")
	}
	chain := secret.Data[corev1.TLSCertKey]
	key := secret.Data[corev1.TLSPrivateKeyKey]
	c.Digest = envelope.Digest(chain)
	c.PairDigest = c.Digest + envelope.Digest(key)
	pair, err := pemfile.ServerPair(chain, key)
	if err != nil {
		return failed(v1alpha1.ReasonTLSSecretInvalid, "has no usable tls.crt and tls.key: %v", err)
	}
	leaf := pair.Leaf
	c.NotAfter = &metav1.Time{Time: leaf.NotAfter}
	if now.After(leaf.NotAfter) {
		return failed(v1alpha1.ReasonTLSCertificateExpired,
			"has a certificate that expired at %s; renew it", leaf.NotAfter.UTC().Format(time.RFC3339))
	}
	for _, name := range source.Names {
		if leaf.VerifyHostname(name) != nil {
			return failed(v1alpha1.ReasonTLSCertificateMismatch,
				"has a certificate for %q, which does not cover %s", leaf.DNSNames, name)
		}
	}
	if now.Before(leaf.NotBefore) {
		return failed(v1alpha1.ReasonTLSCertificatePending,
			"has a certificate that is not valid before %s", leaf.NotBefore.UTC().Format(time.RFC3339))
	}
	return c
}

// A Bundle is the state of an expose's CA bundle.
type Bundle struct {
	Problem plan.Problem
	Digest  string
}

// InspectBundle looks at a ConfigMap, which may be nil.
func InspectBundle(ref v1alpha1.KeyRef, stored plan.Object) Bundle {
	var content []byte
	if configMap, ok := stored.(*corev1.ConfigMap); ok {
		content = []byte(configMap.Data[ref.Key])
		if len(content) == 0 {
			content = configMap.BinaryData[ref.Key]
		}
	}
	b := Bundle{Digest: envelope.Digest(content)}
	if err := checkBundle(content); err != nil {
		b.Problem = condition.Becausef(v1alpha1.ReasonBackendCAInvalid,
			"the ConfigMap %s, key %s, %v; put the backend's CA there, as PEM", ref.Name, ref.Key, err)
	}
	return b
}

func checkBundle(content []byte) error {
	if len(bytes.TrimSpace(pemfile.Text(content))) == 0 {
		return errors.New("is missing or empty")
	}
	if _, err := pemfile.Bundle(content); err != nil {
		return fmt.Errorf("is not well-formed: %w", err)
	}
	return nil
}
