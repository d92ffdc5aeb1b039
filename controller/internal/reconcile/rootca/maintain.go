package rootca

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/ca"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
	"github.com/tailmoor/tailmoor/controller/internal/status/tailnetstatus"
)

// Maintain has the Tailnet's root follow its spec, and makes the first one when it is wanted. It returns an
// error only if it is to be called again at once.
func Maintain(
	ctx context.Context, cluster *kube.Cluster, tailnet *v1alpha1.Tailnet, planned *plan.Result,
) (tailnetstatus.CA, error) {
	m := maintenance{cluster: cluster, tailnet: tailnet, now: time.Now()}
	m.spec = ca.Spec{
		Tailnet:    tailnet.Name,
		Generation: generationOf(tailnet),
		Domains:    plan.CADomains(tailnet.Spec.DNS),
	}
	wanted := tailnet.Spec.CA != nil || slices.ContainsFunc(planned.Ingresses, (*plan.Ingress).UsesCA)
	current, err := m.current(ctx, wanted && len(m.spec.Domains) > 0)
	switch {
	case kube.Raced(err):
		return tailnetstatus.CA{}, err
	case err != nil:
		return tailnetstatus.CA{Problem: condition.Because(v1alpha1.ReasonCAUnavailable, err.Error())}, nil
	case current.Root == nil:
		return tailnetstatus.CA{}, nil
	}
	return tailnetstatus.CA{Status: m.describe(current)}, nil
}

// generationOf returns the one that the spec asks for.
func generationOf(tailnet *v1alpha1.Tailnet) int32 {
	return ptr.Deref(tailnet.Spec.CA, v1alpha1.CA{Generation: 1}).Generation
}

type maintenance struct {
	cluster *kube.Cluster
	tailnet *v1alpha1.Tailnet
	spec    ca.Spec
	now     time.Time
}

// current returns no root if there is none, and none is wanted.
func (m maintenance) current(ctx context.Context, wanted bool) (stored, error) {
	all, err := list(ctx, m.cluster, m.cluster.Namespace, m.tailnet.Name)
	needsKey := len(all) == 0 && wanted || len(all) > 0 && all[0].Generation < m.spec.Generation
	if err == nil && (needsKey || len(all) > 1) {
		// The cache may be behind, and a root is about to be made or removed.
		all, err = list(ctx, m.cluster.Live, m.cluster.Namespace, m.tailnet.Name)
	}
	switch {
	case err != nil, len(all) == 0 && !wanted:
		return stored{}, err
	case len(all) == 0:
		return m.create(ctx)
	}
	current := all[0]
	if current.Generation < m.spec.Generation {
		if err := m.refuseSecondKey(fmt.Sprint("has the generation ", current.Generation)); err != nil {
			return stored{}, err
		}
	}
	for _, superseded := range all[1:] {
		if err := m.cluster.Remove(ctx, superseded.secret); err != nil {
			return stored{}, err
		}
	}
	next, err := current.Follow(m.spec, m.now)
	if err != nil || next == current.Root {
		return current, err
	}
	current.Root = next
	return current, current.save(ctx, m.cluster)
}

// refuseSecondKey fails if the spec's generation has had a key already. state says what has become of its Secret.
func (m maintenance) refuseSecondKey(state string) error {
	last := m.tailnet.Status.CA
	if last == nil || last.Generation < m.spec.Generation {
		return nil
	}
	return fmt.Errorf("the Secret %s %s, and clients trust the root of generation %d; "+
		"restore that one, or set spec.ca.generation to %d for a new root",
		m.cluster.Own(last.SecretName), state, last.Generation, last.Generation+1)
}

func (m maintenance) create(ctx context.Context) (stored, error) {
	if err := m.refuseSecondKey("is gone"); err != nil {
		return stored{}, err
	}
	root, err := ca.New(m.spec, m.now)
	if err != nil {
		return stored{}, err
	}
	created := stored{Root: root, secret: &corev1.Secret{ObjectMeta: metav1.ObjectMeta{
		Namespace: m.cluster.Namespace,
		Name:      "tailnet-" + m.tailnet.Name + "-ca." + root.KeyID(),
		Labels:    labelsOf(m.tailnet.Name),
	}}}
	return created, created.save(ctx, m.cluster)
}

func (m maintenance) describe(current stored) *v1alpha1.CAStatus {
	status := &v1alpha1.CAStatus{
		Root:       string(current.PEM()),
		Domains:    current.Domains(),
		Generation: current.Generation,
		NotAfter:   metav1.NewTime(current.Certificate.NotAfter),
		SecretName: current.secret.Name,
	}
	if ends := current.OverlapEnds(plan.CAOverlap(m.tailnet)); ends.After(m.now) {
		status.OverlapEnds = new(metav1.NewTime(ends.Truncate(time.Second)))
	}
	return status
}
