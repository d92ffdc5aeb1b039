package agents

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/envelope/pemfile"
)

// What cert-manager writes on the Secrets that it fills.
const (
	annotationCertificateName = "cert-manager.io/certificate-name"
	annotationIssuerName      = "cert-manager.io/issuer-name"
	annotationIssuerKind      = "cert-manager.io/issuer-kind"
)

// A certificate is the state of an ingress's TLS Secret.
type certificate struct {
	problem plan.Problem
	// digest is that of the certificate file, and files that of the pair.
	digest, files string
	notAfter      *metav1.Time
}

// obtainCertificate asks cert-manager for the certificate, if that is its
// source, and looks at the Secret, which may be nil.
func obtainCertificate(
	ctx context.Context, p *pass, source *plan.IngressTLS, stored client.Object,
) (*certificate, error) {
	secret, _ := stored.(*corev1.Secret)
	c := inspectCertificate(source, secret, time.Now())
	if c.notAfter != nil {
		p.requeueWithin(time.Until(c.notAfter.Add(time.Second)))
	}
	if source.Certificate == nil {
		return c, nil
	}
	if secret != nil && secret.Annotations[annotationCertificateName] != source.Certificate.GetName() {
		c.problem = condition.Becausef(v1alpha1.ReasonTLSSecretInvalid,
			"the Secret %s was not made by cert-manager for this ingress, and is not overwritten; "+
				"remove it, or name it in spec.tls.secretName",
			secret.Name)
		// cert-manager would overwrite it for as long as there is a Certificate.
		return c, removeCertificate(ctx, p)
	}
	_, err := kube.Apply(ctx, p.Cluster, source.Certificate)
	switch {
	case meta.IsNoMatchError(err) || apierrors.IsNotFound(err):
		c.problem = condition.Because(v1alpha1.ReasonCertManagerMissing,
			"the certificate source is an issuer, and cert-manager is not installed; "+
				"install it, or set spec.tls.secretName")
	case notOwned(err):
		c.problem = condition.Because(v1alpha1.ReasonTLSSecretInvalid, err.Error())
	case err != nil:
		return nil, err
	case secret == nil || c.problem.Reason == v1alpha1.ReasonTLSCertificateMismatch || !issuedBy(secret, source.Issuer):
		c.problem = condition.Becausef(v1alpha1.ReasonTLSCertificatePending,
			"cert-manager has not issued the certificate yet; see `kubectl -n %s describe certificate %s`",
			p.ref.Namespace, source.Certificate.GetName())
	}
	return c, nil
}

func issuedBy(secret *corev1.Secret, issuer *v1alpha1.IssuerRef) bool {
	return secret.Annotations[annotationIssuerName] == issuer.Name &&
		cmp.Or(secret.Annotations[annotationIssuerKind], "Issuer") == cmp.Or(issuer.Kind, "Issuer")
}

func inspectCertificate(source *plan.IngressTLS, secret *corev1.Secret, now time.Time) *certificate {
	c := &certificate{}
	failed := func(reason, format string, args ...any) *certificate {
		c.problem = condition.Because(reason, "the Secret "+source.SecretName+" "+fmt.Sprintf(format, args...))
		return c
	}
	if secret == nil {
		return failed(v1alpha1.ReasonTLSSecretMissing, "does not exist; create it with `kubectl create secret tls`")
	}
	chain := secret.Data[corev1.TLSCertKey]
	key := secret.Data[corev1.TLSPrivateKeyKey]
	c.digest = envelope.Digest(chain)
	c.files = c.digest + envelope.Digest(key)
	pair, err := pemfile.ServerPair(chain, key)
	if err != nil {
		return failed(v1alpha1.ReasonTLSSecretInvalid, "has no usable tls.crt and tls.key: %v", err)
	}
	leaf := pair.Leaf
	c.notAfter = &metav1.Time{Time: leaf.NotAfter}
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

// removeCertificate deletes the ingress's own Certificate. cert-manager leaves its Secret.
func removeCertificate(ctx context.Context, p *pass) error {
	ours := &unstructured.Unstructured{}
	ours.SetGroupVersionKind(plan.CertificateKind)
	ours.SetNamespace(p.ref.Namespace)
	ours.SetName(plan.CertificateName(p.ref.Name))
	ours.SetLabels(p.ref.Labels())
	live, err := kube.Current(ctx, p.Cluster, ours)
	if notOwned(err) || meta.IsNoMatchError(err) {
		return nil
	} else if err != nil || live.GetUID() == "" {
		return err
	}
	return p.Cluster.Remove(ctx, live)
}

// A bundle is the state of an expose's CA bundle.
type bundle struct {
	problem plan.Problem
	digest  string
}

// inspectBundle looks at a ConfigMap, which may be nil.
func inspectBundle(ref v1alpha1.KeyRef, stored client.Object) bundle {
	var content []byte
	if configMap, ok := stored.(*corev1.ConfigMap); ok {
		content = []byte(configMap.Data[ref.Key])
		if len(content) == 0 {
			content = configMap.BinaryData[ref.Key]
		}
	}
	b := bundle{digest: envelope.Digest(content)}
	if err := checkBundle(content); err != nil {
		b.problem = condition.Becausef(v1alpha1.ReasonBackendCAInvalid,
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
