package router

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/enroll"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/router/receipt"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/router/routernode"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/router/routerstate"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/router/routerupdate"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
)

// updateKey looks after the key of a replica whose creation is complete. It returns why the Pod has
// no key to join with, if it needs one.
func (c *reconciliation) updateKey(ctx context.Context, r *routerstate.Replica) (plan.Problem, error) {
	switch {
	case r.KeySecret() == nil:
		return plan.Problem{}, nil
	case r.Record.NodeID != r.StoredRecord().NodeID:
		// Until the node is on record, a missing key would be handed out again.
		c.requeueWithin(afterStatus)
		return plan.Problem{}, nil
	case r.Record.NodeID != "":
		// Without a key, an agent that loses its node or its state cannot register anew.
		return plan.Problem{}, c.storeKey(ctx, r, nil)
	case c.router.Object.Spec.AuthKeySecretRef != nil:
		return c.provideKey(ctx, r)
	case r.HoldsKey(time.Now()):
		return plan.Problem{}, nil
	}
	if problem := r.RenewalProblem(); problem.Exists() {
		return problem, nil
	}
	return c.provideKey(ctx, r)
}

// provideKey puts a key into the key Secret, unless the replica has a good one or has had a node.
// It returns why there is none to give.
func (c *reconciliation) provideKey(ctx context.Context, r *routerstate.Replica) (plan.Problem, error) {
	switch {
	case r.Record.NodeID != "":
		return plan.Problem{}, nil
	case c.router.Object.Spec.AuthKeySecretRef != nil:
		key, problem, err := c.adminKey(ctx)
		if problem.Exists() || err != nil {
			return problem, err
		}
		return plan.Problem{}, c.storeKey(ctx, r, key)
	case r.HoldsKey(time.Now()):
		return plan.Problem{}, nil
	}
	remembered := c.memory.replicas[r.Number]
	if !remembered.keySpent {
		used, err := expireKey(ctx, c.router.Snapshot.Client, r)
		remembered.keySpent = used
		if err != nil {
			return plan.Problem{}, err
		}
	}
	if remembered.keySpent {
		return r.KeySpent(), nil
	}
	return plan.Problem{}, c.mint(ctx, r)
}

// mint records the key before it asks for it, and what it got before it hands
// it on. So wherever it stops, the key and any node of it can be found again.
func (c *reconciliation) mint(ctx context.Context, r *routerstate.Replica) error {
	lifetime, err := enroll.KeyLifetime(c.router.Entry.Tailnet)
	if err != nil {
		return err
	}
	expires := metav1.NewMicroTime(time.Now().Add(lifetime).Truncate(time.Millisecond))
	if err := c.recordKey(ctx, r, &v1alpha1.MintedKey{ExpiresAt: expires}); err != nil {
		return err
	}
	if err := enroll.ConfirmTailnet(ctx, c.Cluster, c.router.Entry.Tailnet.Name); err != nil {
		return err
	}
	key, err := c.router.Snapshot.Client.CreatePreAuthKey(ctx, headscale.PreAuthKeyRequest{
		Tags:       c.router.Pinned().Tags,
		Expiration: expires.Time,
	})
	if err != nil {
		return err
	}
	created := &v1alpha1.MintedKey{ExpiresAt: expires, Fingerprint: routernode.Fingerprint(key.ID, key.Prefix)}
	if err := c.recordKey(ctx, r, created); err != nil {
		return err
	}
	return c.storeKey(ctx, r, []byte(key.Secret))
}

// recordKey writes the key and the identity into the status. An edit of the
// router in the meantime does not stop it, and another writer's key does.
func (c *reconciliation) recordKey(ctx context.Context, r *routerstate.Replica, key *v1alpha1.MintedKey) error {
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		live := &v1alpha1.TailnetGateway{}
		if err := c.Cluster.Live.Get(ctx, client.ObjectKeyFromObject(c.router.Object), live); err != nil {
			return err
		}
		next := r.WithKey(live, key)
		if next == nil {
			return kube.ErrStale
		}
		if err := c.Cluster.Status().Patch(ctx, next, kube.IfUnchanged(live)); err != nil {
			return err
		}
		c.router.Stored = next
		r.Record.MintedKey = key
		return nil
	})
	if err != nil {
		return fmt.Errorf("recording the pre-auth key in the status: %w", err)
	}
	return nil
}

// adminKey reads the admin's own key. The Pod gets a copy, which can be taken
// away again: a reusable key would let it register anew at any time.
func (c *reconciliation) adminKey(ctx context.Context) ([]byte, plan.Problem, error) {
	ref := c.router.Object.Spec.AuthKeySecretRef
	secret, err := c.get(ctx, receipt.Child{Kind: receipt.KindSecret, Name: ref.Name})
	if err != nil {
		return nil, plan.Problem{}, err
	}
	if secret, exists := secret.(*corev1.Secret); exists && len(bytes.TrimSpace(secret.Data[ref.Key])) > 0 {
		return secret.Data[ref.Key], plan.Problem{}, nil
	}
	return nil, condition.Becausef(v1alpha1.ReasonAuthKeyMissing,
		"spec.authKeySecretRef names the Secret %s/%s, key %s, which is missing or empty",
		c.Cluster.Namespace, ref.Name, ref.Key), nil
}

// storeKey gives the Pod this key, or with nil none.
func (c *reconciliation) storeKey(ctx context.Context, r *routerstate.Replica, key []byte) error {
	return c.write(ctx, r, receipt.KindSecret, routerupdate.KeySecret(r, key))
}

// expireKey makes sure that the minted key lets no node in, and reports whether it has let one in.
func expireKey(ctx context.Context, api *headscale.Client, r *routerstate.Replica) (used bool, err error) {
	if r.Record.MintedKey == nil {
		return false, nil
	}
	keys, err := api.ExpirePreAuthKeys(ctx, r.Minted)
	return slices.ContainsFunc(keys, func(key headscale.PreAuthKey) bool { return key.Used }), err
}

// endKey expires the replica's minted key, and has its record say so.
func endKey(ctx context.Context, api *headscale.Client, r *routerstate.Replica) error {
	if !routernode.Unexpired(r.Record.MintedKey, time.Now()) {
		return nil
	}
	if _, err := expireKey(ctx, api, r); err != nil {
		return err
	}
	r.Record.MintedKey = r.Record.MintedKey.DeepCopy()
	r.Record.MintedKey.ExpiresAt = metav1.NewMicroTime(time.Now().Truncate(time.Second))
	return nil
}
