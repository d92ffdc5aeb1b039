package agents

import (
	"context"
	"errors"
	"slices"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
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
	found, err := in.readReferences(ctx, rc)
	if err != nil {
		return needs{}, err
	}
	found.NotIssued, err = in.requestCertificate(ctx, rc, found)
	if err != nil {
		return needs{}, err
	}
	stored, err := in.readFiles(ctx, rc)
	if err != nil {
		return needs{}, err
	}
	found.Leaves, err = rc.renewLeaves(ctx, in.part.Certificates, stored.Data)
	if err != nil {
		return needs{}, err
	}
	files := agentstatus.Inspect(in.part, found, time.Now())
	if files.NextChange > 0 {
		rc.requeueWithin(files.NextChange + time.Second)
	}
	err = errors.Join(in.writeFiles(ctx, rc, files, stored), in.grantSlices(ctx, rc, in.part.SliceAccess))
	if err != nil {
		return needs{}, err
	}
	in.files = files
	n := needs{files: files.Digest(), lags: files.Lags}
	// With the strategy Live, a bad file costs only the routes that use it.
	if !in.part.Live {
		n.missing = files.Problem
		// New names wait for a certificate that has them.
		n.hold = n.missing.Reason == v1alpha1.ReasonTLSCertificateMismatch ||
			n.missing.Reason == v1alpha1.ReasonTLSCertificatePending
	}
	return n, nil
}

// grantSlices writes the ingress's rights in other namespaces, and removes those that are not wanted. An
// agent without one dials the Service's address, so a name that is taken holds nothing up.
func (in *ingress) grantSlices(ctx context.Context, rc *reconciliation, wanted []plan.Object) error {
	if !plan.HasRouting(&in.TailnetIngress) && in.UID != "" {
		return nil
	}
	var errs []error
	for _, list := range []client.ObjectList{&rbacv1.RoleBindingList{}, &rbacv1.RoleList{}} {
		existing, err := kube.Items(ctx, rc.Cluster, list,
			client.MatchingLabels(rc.ref.SliceAccessLabels()), client.UnsafeDisableDeepCopy)
		errs = append(errs, err)
		for _, object := range existing {
			if !slices.ContainsFunc(wanted,
				func(o plan.Object) bool { return o.GetNamespace() == object.GetNamespace() }) {
				errs = append(errs, rc.Cluster.Remove(ctx, object))
			}
		}
	}
	// A Role comes before its RoleBinding, which must not bind someone else's.
	blocked := map[string]bool{}
	for _, object := range wanted {
		if !blocked[object.GetNamespace()] {
			_, err := kube.Apply(ctx, rc.Cluster, object)
			blocked[object.GetNamespace()] = err != nil
			if kube.Raced(err) {
				errs = append(errs, err)
			}
		}
	}
	return errors.Join(errs...)
}

func (in *ingress) installed(context.Context, *reconciliation) error { return nil }

func (in *ingress) withdraw(ctx context.Context, rc *reconciliation, hadChildren bool) error {
	rc.References.Forget(rc.key())
	// What follows is made after the other children and removed before them,
	// so that an object without any needs no uncached look for it.
	if !hadChildren {
		return nil
	}
	return errors.Join(removeCertificate(ctx, rc), in.grantSlices(ctx, rc, nil))
}
