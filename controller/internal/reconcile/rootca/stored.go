package rootca

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/ca"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

// errDamaged marks a Secret that has our labels, and no root.
var errDamaged = errors.New("is damaged")

// A stored root comes with its Secret.
type stored struct {
	*ca.Root
	secret *corev1.Secret
}

func labelsOf(tailnet string) map[string]string {
	all := plan.TailnetRef(tailnet).Labels()
	all[plan.LabelRole] = plan.RoleCA
	return all
}

// TailnetOf names the Tailnet whose root a Secret has. It returns "" for any other Secret.
func TailnetOf(secret client.Object, controllerNamespace string) string {
	owner, ours := plan.OwnerOf(secret)
	if !ours || secret.GetNamespace() != controllerNamespace || secret.GetLabels()[plan.LabelRole] != plan.RoleCA {
		return ""
	}
	return owner.Name
}

// Load returns the root that signs, or nil if there is none that can. A key that the spec has retired does not.
func Load(ctx context.Context, cluster *kube.Cluster, tailnet *v1alpha1.Tailnet) (*ca.Root, error) {
	all, err := list(ctx, cluster, cluster.Namespace, tailnet.Name)
	if errors.Is(err, errDamaged) {
		return nil, nil // The Tailnet's condition says so.
	} else if err != nil || len(all) == 0 || all[0].Generation < generationOf(tailnet) {
		return nil, err
	}
	return all[0].Root, nil
}

// list returns a Tailnet's roots. The one that signs comes first: the oldest of the highest generation.
func list(ctx context.Context, reader client.Reader, namespace, tailnet string) ([]stored, error) {
	var secrets corev1.SecretList
	err := reader.List(ctx, &secrets, client.InNamespace(namespace), client.MatchingLabels(labelsOf(tailnet)))
	if err != nil {
		return nil, fmt.Errorf("looking for the root's Secret: %w", err)
	}
	var all []stored
	for i, secret := range secrets.Items {
		root, err := ca.Parse(secret.Data)
		if err != nil {
			return nil, fmt.Errorf("the Secret %s/%s %w (%w); delete it, and restore it from a backup",
				namespace, secret.Name, errDamaged, err)
		}
		all = append(all, stored{Root: root, secret: &secrets.Items[i]})
	}
	slices.SortFunc(all, func(a, b stored) int {
		return cmp.Or(cmp.Compare(b.Generation, a.Generation), a.Created.Compare(b.Created),
			cmp.Compare(a.secret.Name, b.secret.Name))
	})
	return all, nil
}

// save writes a root, unless its Secret has changed since it was read.
func (s stored) save(ctx context.Context, cluster *kube.Cluster) (err error) {
	s.secret.Data, err = s.Data()
	switch {
	case err != nil:
	case s.secret.UID == "":
		err = cluster.Create(ctx, s.secret)
	default:
		err = cluster.Update(ctx, s.secret)
	}
	if err != nil {
		return fmt.Errorf("storing the root in the Secret %s: %w", client.ObjectKeyFromObject(s.secret), err)
	}
	return nil
}
