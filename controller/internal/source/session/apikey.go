package session

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

const (
	defaultKeyLifetime = 720 * time.Hour
	// renewalPolls is how many readings are made before a failed renewal is tried
	// again. Each try may leave an expired key in Headscale's list.
	renewalPolls = 5
)

// errNoKey means that there is no key that Headscale takes.
var errNoKey = errors.New("no usable API key")

// workingKey is the content of the Tailnet's own Secret. That also names the
// server, so that the key is sent to no other.
type workingKey struct {
	secret          string
	minted, expires time.Time
	// pending is the expiry of a key that was asked for and may exist, and
	// retiring the prefix of one that was replaced. Both are still to be expired.
	pending  time.Time
	retiring string
	// ca is the bundle under which the key last worked.
	ca string

	stored *corev1.Secret
}

func (s *Session) loadKey(ctx context.Context) (*workingKey, error) {
	desired := &corev1.Secret{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
		ObjectMeta: plan.TailnetRef(s.tailnet.Name).ChildMeta(s.tailnet.UID, s.Cluster.Namespace,
			kube.WorkingKeySecret(s.tailnet.Name)),
	}
	if desired.Name == s.tailnet.Spec.APISecretRef.Name {
		return nil, fmt.Errorf(
			"%w: spec.apiSecretRef names the Secret of the working key; give the bootstrap key another", errNoKey)
	}
	stored := &corev1.Secret{}
	if err := s.Cluster.Live.Get(ctx, client.ObjectKeyFromObject(desired), stored); apierrors.IsNotFound(err) {
		return &workingKey{stored: desired}, nil
	} else if err != nil {
		return nil, fmt.Errorf("reading the Secret of the working API key: %w", err)
	}
	if owner, _ := plan.OwnerOf(stored); owner != plan.TailnetRef(s.tailnet.Name) {
		return nil, fmt.Errorf("%w: %w", errNoKey, &kube.NotOwnedError{
			Kind:      "Secret",
			Namespace: stored.Namespace,
			Name:      stored.Name,
		})
	}
	stored.OwnerReferences = desired.OwnerReferences
	if string(stored.Data["server"]) != s.tailnet.Spec.Server {
		// If this is the same server under a new name, the key's prefix finds it there.
		prefix, _ := headscale.APIKeyPrefix(string(stored.Data["apiKey"]))
		return &workingKey{stored: stored, retiring: prefix}, nil
	}
	when := func(field string) time.Time {
		// A time that can't be read is long ago, and the key is renewed.
		t, _ := time.Parse(time.RFC3339Nano, string(stored.Data[field]))
		return t
	}
	return &workingKey{
		secret: string(stored.Data["apiKey"]), retiring: string(stored.Data["retiring"]), ca: string(stored.Data["ca"]),
		minted: when("mintedAt"), expires: when("expiresAt"), pending: when("pending"), stored: stored,
	}, nil
}

// storedCA returns the bundle that is kept with the working key, if there is one.
func (s *Session) storedCA(ctx context.Context) (string, error) {
	key, err := s.loadKey(ctx)
	if errors.Is(err, errNoKey) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	return key.ca, nil
}

func (s *Session) saveKey(ctx context.Context, key *workingKey) error {
	key.stored.Data = map[string][]byte{"server": []byte(s.tailnet.Spec.Server)}
	key.ca = s.endpoint.ca
	for field, value := range map[string]string{"apiKey": key.secret, "retiring": key.retiring, "ca": key.ca} {
		if value != "" {
			key.stored.Data[field] = []byte(value)
		}
	}
	times := map[string]time.Time{"mintedAt": key.minted, "expiresAt": key.expires, "pending": key.pending}
	for field, value := range times {
		if !value.IsZero() {
			key.stored.Data[field] = []byte(value.UTC().Format(time.RFC3339Nano))
		}
	}
	var err error
	if key.stored.UID == "" {
		err = s.Cluster.Create(ctx, key.stored)
	} else {
		err = s.Cluster.Update(ctx, key.stored)
	}
	if err != nil {
		return fmt.Errorf("storing the working API key in the Secret %s: %w", s.Cluster.Own(key.stored.Name), err)
	}
	return nil
}

// ensureKey leaves the session with a key that works. While it has one, a failed
// renewal is only noted: half of the key's life is left to get over it.
func (s *Session) ensureKey(ctx context.Context) error {
	lifetime, err := s.tailnet.Spec.APIKeyLifetime.Parse(defaultKeyLifetime)
	if err != nil {
		return fmt.Errorf("%w: spec.apiKeyLifetime: %w", errNoKey, err)
	}
	switch {
	case s.key == nil:
	case s.deleting(),
		s.renewalFailure != nil && time.Since(s.renewalTried) < renewalPolls*s.PollInterval,
		s.renewalFailure == nil && !s.key.due(lifetime) && s.stillStored(ctx):
		return nil
	}
	err = s.maintainKey(ctx, lifetime)
	s.renewalFailure = nil
	s.renewalTried = time.Now()
	if err != nil && s.key != nil {
		s.renewalFailure = err
		err = nil
	}
	return err
}

// maintainKey starts from the Secret, and does whatever is due.
func (s *Session) maintainKey(ctx context.Context, lifetime time.Duration) error {
	key, err := s.loadKey(ctx)
	if err != nil {
		return err
	}
	if key.secret == "" && s.key != nil {
		// Someone has removed the Secret. The key that it had can mint the next, and then go.
		key.secret = s.key.secret
		key.expires = s.key.expires
	}
	works, err := s.accepts(ctx, key.secret)
	if err != nil {
		return err
	}
	if works && key.ca != s.endpoint.ca && key.stored.UID != "" {
		if err := s.saveKey(ctx, key); err != nil {
			return err
		}
	}
	minter := key.secret
	if works {
		s.use(key)
	} else {
		s.key = nil
		minter, err = s.bootstrapKey(ctx)
		if err != nil {
			return err
		}
	}
	if err := s.expireLeftovers(ctx, key, minter); err != nil || works && !key.due(lifetime) {
		return err
	}
	return s.renew(ctx, key, minter, lifetime)
}

// use makes a proved key the session's, and that of the other reconcilers.
func (s *Session) use(key *workingKey) {
	changed := s.key == nil || s.key.secret != key.secret
	s.key = new(*key)
	if changed && s.snapshot.Client != nil {
		s.snapshot.Client = s.Client()
		s.publish()
	}
}

func (k *workingKey) due(lifetime time.Duration) bool {
	return time.Since(k.minted) > min(lifetime, k.expires.Sub(k.minted))/2
}

// stillStored reports whether the Secret is as it was when the key was loaded.
func (s *Session) stillStored(ctx context.Context) bool {
	cached := &corev1.Secret{}
	return s.Cluster.Get(ctx, client.ObjectKeyFromObject(s.key.stored), cached) == nil &&
		cached.ResourceVersion == s.key.stored.ResourceVersion
}

// accepts reports whether Headscale takes a key. It fails if Headscale is down.
func (s *Session) accepts(ctx context.Context, secret string) (bool, error) {
	if secret == "" {
		return false, s.transport.Ping(ctx)
	}
	err := s.transport.WithKey(secret).CheckKey(ctx)
	if errors.Is(err, headscale.ErrUnauthorized) {
		return false, nil
	}
	return err == nil, err
}

func (s *Session) bootstrapKey(ctx context.Context) (string, error) {
	ref := s.tailnet.Spec.APISecretRef
	secret := &corev1.Secret{}
	if err := s.Cluster.Live.Get(ctx, s.Cluster.Own(ref.Name), secret); client.IgnoreNotFound(err) != nil {
		return "", fmt.Errorf("reading the Secret %s: %w", s.Cluster.Own(ref.Name), err)
	}
	const remedy = "put a key from `headscale apikeys create` there"
	key := strings.TrimSpace(strings.TrimPrefix(string(secret.Data[ref.Key]), "\ufeff"))
	if key == "" {
		return "", fmt.Errorf("%w: the Secret %s, key %s, is missing or empty; %s",
			errNoKey, s.Cluster.Own(ref.Name), ref.Key, remedy)
	}
	if works, err := s.accepts(ctx, key); err != nil || works {
		return key, err
	}
	return "", fmt.Errorf("%w: Headscale refuses the one in the Secret %s, key %s; %s",
		errNoKey, s.Cluster.Own(ref.Name), ref.Key, remedy)
}

// renew replaces the key. The new one is proved and stored before the old one
// is expired, so that no crash leaves the Tailnet without one.
func (s *Session) renew(ctx context.Context, key *workingKey, minter string, lifetime time.Duration) error {
	now := time.Now()
	key.pending = now.Add(lifetime).Truncate(time.Millisecond)
	if err := s.saveKey(ctx, key); err != nil {
		return err
	}
	secret, err := s.transport.WithKey(minter).CreateAPIKey(ctx, key.pending)
	if err != nil {
		return err
	}
	if err := s.transport.WithKey(secret).CheckKey(ctx); err != nil {
		return err
	}
	// Without an old key there is no prefix, and nothing to retire.
	key.retiring, _ = headscale.APIKeyPrefix(key.secret)
	key.secret = secret
	key.minted = now
	key.expires = key.pending
	key.pending = time.Time{}
	if err := s.saveKey(ctx, key); err != nil {
		return err
	}
	s.use(key)
	return s.expireLeftovers(ctx, key, secret)
}

// expireLeftovers finishes a renewal, or cleans up after one that was cut short.
func (s *Session) expireLeftovers(ctx context.Context, key *workingKey, with string) error {
	if !key.hasLeftovers() {
		return nil
	}
	if err := expireOthers(ctx, s.transport.WithKey(with), key); err != nil {
		return err
	}
	key.pending = time.Time{}
	key.retiring = ""
	return s.saveKey(ctx, key)
}

func (k *workingKey) hasLeftovers() bool { return !k.pending.IsZero() || k.retiring != "" }

// expireOthers expires the pending and the retiring key.
func expireOthers(ctx context.Context, api *headscale.Client, key *workingKey) error {
	listed, err := api.APIKeys(ctx)
	if err != nil {
		return err
	}
	for _, other := range listed {
		isRetiring := key.retiring != "" && other.Prefix == key.retiring
		isPending := !key.pending.IsZero() && other.Expiration.Equal(key.pending)
		if isRetiring || isPending {
			if err := api.ExpireAPIKey(ctx, other.Prefix); err != nil {
				return err
			}
		}
	}
	return nil
}
