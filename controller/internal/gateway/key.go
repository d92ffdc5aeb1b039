package gateway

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
	"github.com/tailmoor/tailmoor/controller/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/plan"
	"github.com/tailmoor/tailmoor/envelope"
)

const defaultKeyLifetime = 168 * time.Hour

// fingerprint names a key. Ids repeat between servers, and prefixes do not.
func fingerprint(id, prefix string) string { return envelope.Digest([]byte(id + " " + prefix)) }

// minted reports whether a key of Headscale's is the one that the status tells of.
func minted(status *v1alpha1.TailnetGatewayStatus, key headscale.PreAuthKey) bool {
	switch own := status.MintedKey; {
	case own == nil:
		return false
	case own.Fingerprint == "":
		return key.Expiration.Equal(own.ExpiresAt.Time) && slices.Equal(key.Tags, status.Tags)
	default:
		return own.Fingerprint == fingerprint(key.ID, key.Prefix)
	}
}

// expireKey makes sure that the minted key lets no node in, and reports whether it has let one in.
func (p *pass) expireKey(ctx context.Context, api *headscale.Client) (used bool, err error) {
	if p.status.MintedKey == nil {
		return false, nil
	}
	keys, err := api.PreAuthKeys(ctx)
	for _, key := range keys {
		if minted(p.status, key) {
			if used = used || key.Used; key.Expiration.After(time.Now()) {
				err = errors.Join(err, api.ExpirePreAuthKey(ctx, key.ID))
			}
		}
	}
	return used, err
}

func (p *pass) keySecret() *corev1.Secret {
	return ours[*corev1.Secret](p, kindSecret, p.names.KeySecret)
}

// holdsKey reports whether the Pod has a minted key that has not run out.
func (p *pass) holdsKey() bool {
	key, secret := p.status.MintedKey, p.keySecret()
	return key != nil && time.Now().Before(key.ExpiresAt.Time) && secret != nil && len(secret.Data[plan.KeyAuthKey]) > 0
}

// provideKey puts a key into the key Secret, unless the gateway has a good one or has had a node.
func (p *pass) provideKey(ctx context.Context) error {
	switch {
	case p.status.NodeID != "":
		return nil
	case p.gw.Spec.AuthKeySecretRef != nil:
		key, problem, err := p.adminKey(ctx)
		if p.keyProblem = problem; problem.Exists() || err != nil {
			return err
		}
		return p.storeKey(ctx, key)
	case p.holdsKey():
		return nil
	}
	if !p.memory.keySpent {
		var err error
		if p.memory.keySpent, err = p.expireKey(ctx, p.view.Client); err != nil {
			return err
		}
	}
	if p.memory.keySpent {
		p.keyProblem = because(v1alpha1.ReasonNodeLost, "a node has joined with the gateway's key, and no second one is registered; if Headscale no longer has it, %s", startOver)
		return nil
	}
	return p.mint(ctx)
}

// mint records the key before it asks for it, and what it got before it hands
// it on. So wherever it stops, the key and any node of it can be found again.
func (p *pass) mint(ctx context.Context) error {
	lifetime, err := p.entry.Tailnet.Spec.AuthKeyLifetime.Parse(defaultKeyLifetime)
	if err != nil {
		return fmt.Errorf("the Tailnet's spec.authKeyLifetime: %w", err)
	}
	expires := metav1.NewMicroTime(time.Now().Add(lifetime).Truncate(time.Millisecond))
	if err := p.recordKey(ctx, &v1alpha1.MintedKey{ExpiresAt: expires}); err != nil {
		return err
	}
	key, err := p.view.Client.CreatePreAuthKey(ctx, headscale.PreAuthKeyRequest{Tags: p.status.Tags, Expiration: expires.Time})
	if err != nil {
		return err
	}
	if err := p.recordKey(ctx, &v1alpha1.MintedKey{ExpiresAt: expires, Fingerprint: fingerprint(key.ID, key.Prefix)}); err != nil {
		return err
	}
	return p.storeKey(ctx, []byte(key.Secret))
}

// recordKey writes the key and the claims into the status. An edit of the
// gateway in the meantime does not stop it, and another writer's key does.
func (p *pass) recordKey(ctx context.Context, key *v1alpha1.MintedKey) error {
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		live := &v1alpha1.TailnetGateway{}
		if err := p.Cluster.Live.Get(ctx, client.ObjectKeyFromObject(p.gw), live); err != nil {
			return err
		}
		if live.UID != p.gw.UID || !equality.Semantic.DeepEqual(live.Status.MintedKey, p.stored.Status.MintedKey) {
			return kube.ErrStale
		}
		patch, s := kube.IfUnchanged(live), &live.Status
		s.Tailnet, s.Hostname, s.Tags, s.MintedKey = p.status.Tailnet, p.status.Hostname, p.status.Tags, key.DeepCopy()
		if err := p.Cluster.Status().Patch(ctx, live, patch); err != nil {
			return err
		}
		p.stored, p.status.MintedKey = live, key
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
	ref := p.gw.Spec.AuthKeySecretRef
	secret, err := p.get(ctx, child{kindSecret, ref.Name})
	if err != nil {
		return nil, plan.Problem{}, err
	}
	if secret, exists := secret.(*corev1.Secret); exists && len(bytes.TrimSpace(secret.Data[ref.Key])) > 0 {
		return secret.Data[ref.Key], plan.Problem{}, nil
	}
	return nil, because(v1alpha1.ReasonAuthKeyMissing, "spec.authKeySecretRef names the Secret %s/%s, key %s, which is missing or empty", p.Cluster.Namespace, ref.Name, ref.Key), nil
}

// storeKey gives the Pod this key, or with nil none.
func (p *pass) storeKey(ctx context.Context, key []byte) error {
	secret := p.keySecret().DeepCopy()
	if bytes.Equal(secret.Data[plan.KeyAuthKey], key) {
		return nil
	}
	if secret.Data = nil; key != nil {
		secret.Data = map[string][]byte{plan.KeyAuthKey: key}
	}
	return p.write(ctx, kindSecret, secret)
}

// updateKey looks after the key of a gateway whose creation is complete.
func (p *pass) updateKey(ctx context.Context) error {
	switch {
	case p.keySecret() == nil:
		return nil
	case p.status.NodeID != p.stored.Status.NodeID:
		// Until the node is on record, a missing key would be handed out again.
		p.within(100 * time.Millisecond)
		return nil
	case p.status.NodeID != "":
		// Without a key, an agent that loses its node or its state cannot register anew.
		return p.storeKey(ctx, nil)
	case p.gw.Spec.AuthKeySecretRef != nil:
		return p.provideKey(ctx)
	case p.holdsKey():
		return nil
	case !p.mayResume():
		p.keyProblem = because(v1alpha1.ReasonKeyExpired, "the pre-auth key ran out, or was removed, before a node joined; for a new one, %s", p.resumeHint())
		return nil
	}
	if p.keyProblem = cmp.Or(p.view.Problem, p.entry.Gateway.KeyProblem); p.keyProblem.Exists() {
		return nil
	}
	return p.provideKey(ctx)
}
