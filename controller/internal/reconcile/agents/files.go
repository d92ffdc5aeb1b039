package agents

import (
	"context"
	"maps"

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

// readReferences returns the TLS Secrets and CA bundles that exist, and watches all from now on.
func (in *ingress) readReferences(ctx context.Context, rc *reconciliation) (agentstatus.Referenced, error) {
	secretOf := func(c plan.Certificate) kube.Reference {
		return kube.Reference{Secret: true, Namespace: in.Namespace, Name: c.Secret.Name}
	}
	bundleOf := func(b plan.Backend) kube.Reference {
		return kube.Reference{Namespace: b.CA.Namespace, Name: b.CA.Name}
	}
	var wanted []kube.Reference
	for _, c := range in.part.Certificates {
		if !c.BuiltIn {
			wanted = append(wanted, secretOf(c))
		}
	}
	for _, b := range in.part.Backends {
		if b.CA.Name != "" {
			wanted = append(wanted, bundleOf(b))
		}
	}
	stored, err := rc.References.Read(ctx, rc.key(), wanted)
	found := agentstatus.Referenced{
		Secrets:    map[string]*corev1.Secret{},
		ConfigMaps: map[plan.CABundle]*corev1.ConfigMap{},
	}
	for _, c := range in.part.Certificates {
		found.Secrets[c.Secret.Name], _ = stored[secretOf(c)].(*corev1.Secret)
	}
	for _, b := range in.part.Backends {
		found.ConfigMaps[b.CA], _ = stored[bundleOf(b)].(*corev1.ConfigMap)
	}
	return found, err
}

// readFiles returns the Secret that the agents mount. It is empty if there is none.
func (in *ingress) readFiles(ctx context.Context, rc *reconciliation) (*corev1.Secret, error) {
	if in.part.Files == nil {
		return &corev1.Secret{}, nil
	}
	return kube.Current(ctx, rc.Cluster, in.part.Files)
}

// writeFiles fills the Secret that readFiles has returned, or removes one that is no longer planned.
func (in *ingress) writeFiles(
	ctx context.Context, rc *reconciliation, files agentstatus.Files, stored *corev1.Secret,
) error {
	if in.part.Files != nil {
		desired := *in.part.Files
		desired.Data = maps.Clone(files.Data)
		for _, b := range in.part.Backends {
			if !in.part.Live {
				// The Pod mounts each bundle itself.
				delete(desired.Data, b.CA.Entry())
			}
		}
		_, err := kube.ApplyOver(ctx, rc.Cluster, &desired, stored)
		return err
	}
	left, err := in.cachedFiles(ctx, rc)
	if err != nil || left == nil {
		return err
	}
	return rc.Cluster.Remove(ctx, left)
}

// cachedFiles is readFiles for a Secret that need not be planned. It returns nil if there is none.
func (in *ingress) cachedFiles(ctx context.Context, rc *reconciliation) (*corev1.Secret, error) {
	stored := &corev1.Secret{}
	err := rc.Cluster.Get(ctx, client.ObjectKey{Namespace: in.Namespace, Name: rc.ref.FilesSecretName()}, stored)
	if owner, _ := plan.OwnerOf(stored); err != nil || owner != rc.ref {
		return nil, client.IgnoreNotFound(err)
	}
	return stored, nil
}

// requestCertificate asks cert-manager for the planned certificate, if any, and says why that can't be done.
func (in *ingress) requestCertificate(
	ctx context.Context, rc *reconciliation, found agentstatus.Referenced,
) (plan.Problem, error) {
	request := in.part.Issuance
	if request == nil {
		if in.Status.TLSSecretName != plan.CertificateName(in.Name) {
			return plan.Problem{}, nil
		}
		return plan.Problem{}, removeCertificate(ctx, rc)
	}
	if blocked := agentstatus.IssuanceBlocked(found.Secrets[request.GetName()]); blocked.Exists() {
		// cert-manager would overwrite the Secret for as long as there is a Certificate.
		return blocked, removeCertificate(ctx, rc)
	}
	switch _, err := kube.Apply(ctx, rc.Cluster, request); {
	case meta.IsNoMatchError(err) || apierrors.IsNotFound(err):
		return condition.Because(v1alpha1.ReasonCertManagerMissing,
			"the certificate source is an issuer, and cert-manager is not installed; "+
				"install it, or set spec.tls.secretName"), nil
	case notOwned(err):
		return condition.Because(v1alpha1.ReasonTLSSecretInvalid, err.Error()), nil
	default:
		return plan.Problem{}, err
	}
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
