package agentstatus

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
	"github.com/tailmoor/tailmoor/envelope/pemfile"
)

// What cert-manager writes on the Secrets that it fills.
const (
	annotationCertificateName = "cert-manager.io/certificate-name"
	annotationIssuerName      = "cert-manager.io/issuer-name"
	annotationIssuerKind      = "cert-manager.io/issuer-kind"
	annotationIssuerGroup     = "cert-manager.io/issuer-group"
)

// A pair is the content of a TLS Secret. It has a leaf or else a problem.
type pair struct {
	leaf    *x509.Certificate
	problem plan.Problem
}

// IssuanceBlocked says why cert-manager must not be asked to fill a Secret, which may be nil.
func IssuanceBlocked(secret *corev1.Secret) plan.Problem {
	if secret == nil || secret.Annotations[annotationCertificateName] == secret.Name {
		return plan.Problem{}
	}
	return condition.Becausef(v1alpha1.ReasonTLSSecretInvalid,
		"the Secret %s was not made by cert-manager for this ingress, and is not overwritten; "+
			"remove it, or name it in spec.tls.secretName", secret.Name)
}

func issuedBy(secret *corev1.Secret, issuer *v1alpha1.IssuerRef) bool {
	actual := &v1alpha1.IssuerRef{
		Name:  secret.Annotations[annotationIssuerName],
		Kind:  secret.Annotations[annotationIssuerKind],
		Group: secret.Annotations[annotationIssuerGroup],
	}
	return actual.Name == issuer.Name && plan.IssuerKind(actual) == plan.IssuerKind(issuer)
}

func notIssuedYet(in *plan.Ingress, c plan.Certificate) plan.Problem {
	return condition.Becausef(v1alpha1.ReasonTLSCertificatePending,
		"cert-manager has not issued the certificate yet; see `kubectl -n %s describe certificate %s`",
		in.Ref.Namespace, c.Secret.Name)
}

func secretProblem(c plan.Certificate, reason, format string, args ...any) plan.Problem {
	return condition.Because(reason, "the Secret "+c.Secret.Name+" "+fmt.Sprintf(format, args...))
}

// addPair copies a pair that comes from the right source, even a bad one. The agent then says so too, and
// goes on with the last good one.
func (f *Files) addPair(in *plan.Ingress, c plan.Certificate, found Referenced, now time.Time) pair {
	secret := found.Secrets[c.Secret.Name]
	var notIssued plan.Problem
	if c.Issuer != nil {
		notIssued = found.NotIssued
	}
	switch {
	case c.Issuer != nil && (secret == nil || IssuanceBlocked(secret).Exists() || !issuedBy(secret, c.Issuer)),
		c.Secret.Awaited && secret == nil:
		return pair{problem: cmp.Or(notIssued, notIssuedYet(in, c))}
	case secret == nil:
		return pair{problem: secretProblem(c, v1alpha1.ReasonTLSSecretMissing,
			"does not exist; create it with `kubectl create secret tls`")}
	}
	chain := secret.Data[corev1.TLSCertKey]
	key := secret.Data[corev1.TLSPrivateKeyKey]
	if !f.reserve(in, len(chain)+len(key)) {
		return pair{problem: secretProblem(c, v1alpha1.ReasonTLSSecretInvalid,
			"does not fit in 1 MiB with the node's other certificates")}
	}
	if len(chain) > 0 && len(key) > 0 {
		chainEntry, keyEntry := c.Entries()
		f.Data[chainEntry] = chain
		f.Data[keyEntry] = key
	}
	parsed, err := pemfile.ServerPair(chain, key)
	if err != nil {
		invalid := secretProblem(c, v1alpha1.ReasonTLSSecretInvalid, "has no usable tls.crt and tls.key: %v", err)
		return pair{problem: cmp.Or(notIssued, invalid)}
	}
	f.noteExpiry(parsed.Leaf.NotAfter, now)
	return pair{leaf: parsed.Leaf, problem: notIssued}
}

func (f *Files) noteExpiry(notAfter, now time.Time) {
	// One that has run out stays the first, so that the status goes on showing it.
	if f.NotAfter == nil || notAfter.Before(f.NotAfter.Time) {
		f.NotAfter = &metav1.Time{Time: notAfter}
	}
	if until := notAfter.Sub(now); until > 0 && (f.NextChange == 0 || until < f.NextChange) {
		f.NextChange = until
	}
}

// problemFor says why the pair will not do for one certificate of the envelope.
func (p pair) problemFor(in *plan.Ingress, c plan.Certificate, now time.Time) plan.Problem {
	if p.problem.Exists() {
		return p.problem
	}
	uncovered := slices.DeleteFunc(slices.Clone(c.Names), func(name string) bool { return covers(p.leaf, name) })
	switch {
	case now.After(p.leaf.NotAfter):
		return secretProblem(c, v1alpha1.ReasonTLSCertificateExpired,
			"has a certificate that expired at %s; renew it", p.leaf.NotAfter.UTC().Format(time.RFC3339))
	case len(uncovered) > 0 && c.Issuer != nil:
		return notIssuedYet(in, c)
	case len(uncovered) > 0:
		return secretProblem(c, v1alpha1.ReasonTLSCertificateMismatch,
			"has a certificate for %q, which does not cover %s", p.leaf.DNSNames, condition.Some(uncovered))
	case now.Before(p.leaf.NotBefore):
		return secretProblem(c, v1alpha1.ReasonTLSCertificatePending,
			"has a certificate that is not valid before %s", p.leaf.NotBefore.UTC().Format(time.RFC3339))
	}
	return plan.Problem{}
}

// covers takes a wildcard host too, which only the same wildcard covers.
func covers(leaf *x509.Certificate, host string) bool { return leaf.VerifyHostname(host) == nil }
