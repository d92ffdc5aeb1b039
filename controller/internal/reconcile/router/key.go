package router

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/enroll"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
	"github.com/tailmoor/tailmoor/envelope"
)

// fingerprint names a key. Ids repeat between servers, and prefixes do not.
func fingerprint(id, prefix string) string { return envelope.Digest([]byte(id + " " + prefix)) }

// minted reports whether a key of Headscale's is the one that was asked for with these tags.
func minted(own *v1alpha1.MintedKey, tags []string, key headscale.PreAuthKey) bool {
	switch {
	case own == nil:
		return false
	case own.Fingerprint == "":
		return key.Expiration.Equal(own.ExpiresAt.Time) && slices.Equal(key.Tags, tags)
	default:
		return own.Fingerprint == fingerprint(key.ID, key.Prefix)
	}
}

// expireKey makes sure that the minted key lets no node in, and reports whether it has let one in.
func (r *replica) expireKey(ctx context.Context, api *headscale.Client) (used bool, err error) {
	if r.record.MintedKey == nil {
		return false, nil
	}
	keys, err := api.PreAuthKeys(ctx)
	for _, key := range keys {
		if minted(r.record.MintedKey, r.status.Tags, key) {
			used = used || key.Used
			if key.Expiration.After(time.Now()) {
				err = errors.Join(err, api.ExpirePreAuthKey(ctx, key.ID))
			}
		}
	}
	return used, err
}

func (r *replica) keySecret() *corev1.Secret {
	return ours[*corev1.Secret](r, kindSecret, r.names.KeySecret)
}

// holdsKey reports whether the Pod has a minted key that has not run out.
func (r *replica) holdsKey() bool {
	key := r.record.MintedKey
	secret := r.keySecret()
	return key != nil && time.Now().Before(key.ExpiresAt.Time) && secret != nil && len(secret.Data[plan.KeyAuthKey]) > 0
}

// provideKey puts a key into the key Secret, unless the replica has a good one or has had a node.
func (r *replica) provideKey(ctx context.Context) error {
	switch {
	case r.record.NodeID != "":
		return nil
	case r.router.Spec.AuthKeySecretRef != nil:
		key, problem, err := r.adminKey(ctx)
		r.keyProblem = problem
		if problem.Exists() || err != nil {
			return err
		}
		return r.storeKey(ctx, key)
	case r.holdsKey():
		return nil
	}
	if !r.memo.keySpent {
		var err error
		r.memo.keySpent, err = r.expireKey(ctx, r.snapshot.Client)
		if err != nil {
			return err
		}
	}
	if r.memo.keySpent {
		r.keyProblem = condition.Becausef(v1alpha1.ReasonNodeLost,
			"a node has joined with the gateway's key, and no second one is registered; "+
				"if Headscale no longer has it, %s",
			replaceHint(r.number))
		return nil
	}
	return r.mint(ctx)
}

// mint records the key before it asks for it, and what it got before it hands
// it on. So wherever it stops, the key and any node of it can be found again.
func (r *replica) mint(ctx context.Context) error {
	lifetime, err := enroll.KeyLifetime(r.entry.Tailnet)
	if err != nil {
		return err
	}
	expires := metav1.NewMicroTime(time.Now().Add(lifetime).Truncate(time.Millisecond))
	if err := r.recordKey(ctx, &v1alpha1.MintedKey{ExpiresAt: expires}); err != nil {
		return err
	}
	if err := enroll.ConfirmTailnet(ctx, r.Cluster, r.entry.Tailnet.Name); err != nil {
		return err
	}
	key, err := r.snapshot.Client.CreatePreAuthKey(ctx, headscale.PreAuthKeyRequest{
		Tags:       r.status.Tags,
		Expiration: expires.Time,
	})
	if err != nil {
		return err
	}
	created := &v1alpha1.MintedKey{ExpiresAt: expires, Fingerprint: fingerprint(key.ID, key.Prefix)}
	if err := r.recordKey(ctx, created); err != nil {
		return err
	}
	return r.storeKey(ctx, []byte(key.Secret))
}

// recordKey writes the key and the claims into the status. An edit of the
// router in the meantime does not stop it, and another writer's key does.
func (r *replica) recordKey(ctx context.Context, key *v1alpha1.MintedKey) error {
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		live := &v1alpha1.TailnetGateway{}
		if err := r.Cluster.Live.Get(ctx, client.ObjectKeyFromObject(r.router), live); err != nil {
			return err
		}
		record := live.Status.Replica(r.number)
		if live.UID != r.router.UID || record.Leaving ||
			!equality.Semantic.DeepEqual(record.MintedKey, r.onRecord().MintedKey) {
			return kube.ErrStale
		}
		patch := kube.IfUnchanged(live)
		s := &live.Status
		s.Tailnet = r.status.Tailnet
		s.Hostname = r.status.Hostname
		s.Tags = r.status.Tags
		record.MintedKey = key.DeepCopy()
		putRecord(s, record)
		if err := r.Cluster.Status().Patch(ctx, live, patch); err != nil {
			return err
		}
		r.stored = live
		r.record.MintedKey = key
		return nil
	})
	if err != nil {
		return fmt.Errorf("recording the pre-auth key in the status: %w", err)
	}
	return nil
}

// adminKey reads the admin's own key. The Pod gets a copy, which can be taken
// away again: a reusable key would let it register anew at any time.
func (p *pass) adminKey(ctx context.Context) ([]byte, plan.Problem, error) {
	ref := p.router.Spec.AuthKeySecretRef
	secret, err := p.get(ctx, child{kindSecret, ref.Name})
	if err != nil {
		return nil, plan.Problem{}, err
	}
	if secret, exists := secret.(*corev1.Secret); exists && len(bytes.TrimSpace(secret.Data[ref.Key])) > 0 {
		return secret.Data[ref.Key], plan.Problem{}, nil
	}
	return nil, condition.Becausef(v1alpha1.ReasonAuthKeyMissing,
		"spec.authKeySecretRef names the Secret %s/%s, key %s, which is missing or empty",
		p.Cluster.Namespace, ref.Name, ref.Key), nil
}

// storeKey gives the Pod this key, or with nil none.
func (r *replica) storeKey(ctx context.Context, key []byte) error {
	secret := r.keySecret().DeepCopy()
	if bytes.Equal(secret.Data[plan.KeyAuthKey], key) {
		return nil
	}
	secret.Data = nil
	if key != nil {
		secret.Data = map[string][]byte{plan.KeyAuthKey: key}
	}
	return r.write(ctx, kindSecret, secret)
}

// updateKey looks after the key of a replica whose creation is complete.
func (r *replica) updateKey(ctx context.Context) error {
	switch {
	case r.keySecret() == nil:
		return nil
	case r.record.NodeID != r.onRecord().NodeID:
		// Until the node is on record, a missing key would be handed out again.
		r.requeueWithin(afterStatus)
		return nil
	case r.record.NodeID != "":
		// Without a key, an agent that loses its node or its state cannot register anew.
		return r.storeKey(ctx, nil)
	case r.router.Spec.AuthKeySecretRef != nil:
		return r.provideKey(ctx)
	case r.holdsKey():
		return nil
	case !r.mayResume():
		r.keyProblem = condition.Becausef(v1alpha1.ReasonKeyExpired,
			"the pre-auth key ran out, or was removed, before a node joined; for a new one, %s", r.resumeHint())
		return nil
	}
	r.keyProblem = cmp.Or(r.snapshot.Problem, r.entry.Router.KeyProblem)
	if r.keyProblem.Exists() {
		return nil
	}
	return r.provideKey(ctx)
}
