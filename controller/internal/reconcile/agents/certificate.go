package agents

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/status/agentstatus"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
)

// What cert-manager writes on the Secrets that it fills.
const (
	annotationCertificateName = "cert-manager.io/certificate-name"
	annotationIssuerName      = "cert-manager.io/issuer-name"
	annotationIssuerKind      = "cert-manager.io/issuer-kind"
)

// obtainCertificate asks cert-manager for the certificate, if that is its
// source, and looks at the Secret, which may be nil.
func obtainCertificate(
	ctx context.Context, rc *reconciliation, source *plan.IngressTLS, stored client.Object,
) (*agentstatus.Certificate, error) {
	secret, _ := stored.(*corev1.Secret)
	c := agentstatus.InspectCertificate(source, secret, time.Now())
	if c.NotAfter != nil {
		rc.requeueWithin(time.Until(c.NotAfter.Add(time.Second)))
	}
	if source.Certificate == nil {
		return c, nil
	}
	if secret != nil && secret.Annotations[annotationCertificateName] != source.Certificate.GetName() {
		c.Problem = condition.Becausef(v1alpha1.ReasonTLSSecretInvalid,
			"the Secret %s was not made by cert-manager for this ingress, and is not overwritten; "+
				"remove it, or name it in spec.tls.secretName",
			secret.Name)
		// cert-manager would overwrite it for as long as there is a Certificate.
		return c, removeCertificate(ctx, rc)
	}
	_, err := kube.Apply(ctx, rc.Cluster, source.Certificate)
	switch {
	case meta.IsNoMatchError(err) || apierrors.IsNotFound(err):
		c.Problem = condition.Because(v1alpha1.ReasonCertManagerMissing,
			"the certificate source is an issuer, and cert-manager is not installed; "+
				"install it, or set spec.tls.secretName")
	case notOwned(err):
		c.Problem = condition.Because(v1alpha1.ReasonTLSSecretInvalid, err.Error())
	case err != nil:
		return nil, err
	case secret == nil || c.Problem.Reason == v1alpha1.ReasonTLSCertificateMismatch || !issuedBy(secret, source.Issuer):
		c.Problem = condition.Becausef(v1alpha1.ReasonTLSCertificatePending,
			"cert-manager has not issued the certificate yet; see `kubectl -n %s describe certificate %s`",
			rc.ref.Namespace, source.Certificate.GetName())
	}
	return c, nil
}

func issuedBy(secret *corev1.Secret, issuer *v1alpha1.IssuerRef) bool {
	return secret.Annotations[annotationIssuerName] == issuer.Name &&
		cmp.Or(secret.Annotations[annotationIssuerKind], "Issuer") == cmp.Or(issuer.Kind, "Issuer")
}

// removeCertificate deletes the ingress's own Certificate. cert-manager leaves its Secret.
func removeCertificate(ctx context.Context, rc *reconciliation) error {
	ours := &unstructured.Unstructured{}
	ours.SetGroupVersionKind(plan.CertificateKind)
	ours.SetNamespace(rc.ref.Namespace)
	ours.SetName(plan.CertificateName(rc.ref.Name))
	ours.SetLabels(rc.ref.Labels())
	live, err := kube.Current(ctx, rc.Cluster, ours)
	if notOwned(err) || meta.IsNoMatchError(err) {
		return nil
	} else if err != nil || live.GetUID() == "" {
		return err
	}
	return rc.Cluster.Remove(ctx, live)
}
