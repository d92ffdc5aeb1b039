package agents

import (
	"cmp"
	"context"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/status/agentstatus"
	"github.com/tailmoor/tailmoor/controller/internal/store"
)

type ingress struct {
	v1alpha1.TailnetIngress
	part  *plan.Ingress
	files agentstatus.Files
}

func (in *ingress) object() client.Object { return &in.TailnetIngress }
func (in *ingress) tailnet() string       { return in.Spec.TailnetRef.Name }

func (in *ingress) conditions() *[]metav1.Condition { return &in.Status.Conditions }

func (in *ingress) setObserved() { in.Status.ObservedGeneration = in.Generation }

func (in *ingress) claims() claims {
	s := in.Status
	return claims{tailnet: s.Tailnet, tag: s.Tag, hostname: s.Hostname, names: s.Hosts}
}

func (in *ingress) fillStatus(_ *reconciliation, facts agentstatus.Facts) {
	agentstatus.FillIngress(&in.TailnetIngress, facts, in.files)
}

func (in *ingress) take(entry store.Entry) *plan.Agent {
	in.part = entry.Ingress
	return &in.part.Agent
}

func (in *ingress) prepare(ctx context.Context, rc *reconciliation) (needs, error) {
	var wanted []kube.Reference
	if in.part.TLS != nil {
		wanted = append(wanted, kube.Reference{Secret: true, Name: in.part.TLS.SecretName})
	}
	for _, ref := range in.part.CABundles {
		wanted = append(wanted, kube.Reference{Name: ref.Name})
	}
	found, err := rc.References.Read(ctx, rc.key(), wanted)
	if err != nil {
		return needs{}, err
	}
	wantsCertificate := in.part.TLS != nil && in.part.TLS.Certificate != nil
	if !wantsCertificate && in.Status.TLSSecretName == plan.CertificateName(in.Name) {
		if err := removeCertificate(ctx, rc); err != nil {
			return needs{}, err
		}
	}
	var n needs
	if tls := in.part.TLS; tls != nil {
		in.files.Certificate, err = obtainCertificate(ctx, rc, tls, found[wanted[0]])
		if err != nil {
			return needs{}, err
		}
		n.missing = in.files.Certificate.Problem
		n.files = in.files.Certificate.PairDigest
		// New names wait for a certificate that has them.
		n.hold = n.missing.Reason == v1alpha1.ReasonTLSCertificateMismatch ||
			n.missing.Reason == v1alpha1.ReasonTLSCertificatePending
	}
	in.files.Bundles = map[string]agentstatus.Bundle{}
	for _, key := range slices.Sorted(maps.Keys(in.part.CABundles)) {
		ref := in.part.CABundles[key]
		b := agentstatus.InspectBundle(ref, found[kube.Reference{Name: ref.Name}])
		in.files.Bundles[key] = b
		n.missing = cmp.Or(n.missing, b.Problem)
		n.files += " " + b.Digest
	}
	n.lags = in.files.Lags
	return n, nil
}

func (in *ingress) installed(context.Context, *reconciliation) error { return nil }

func (in *ingress) withdraw(ctx context.Context, rc *reconciliation, hadChildren bool) error {
	rc.References.Forget(rc.key())
	// A Certificate is made after the other children and removed before them,
	// so that an object without any needs no uncached look for one.
	if !hadChildren {
		return nil
	}
	return removeCertificate(ctx, rc)
}
