package enroll

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/status/condition"
)

const defaultKeyLifetime = 168 * time.Hour

// KeyLifetime is how long the pre-auth keys of a Tailnet last.
func KeyLifetime(tailnet *v1alpha1.Tailnet) (time.Duration, error) {
	lifetime, err := tailnet.Spec.AuthKeyLifetime.Parse(defaultKeyLifetime)
	if err != nil {
		return 0, fmt.Errorf("the Tailnet's spec.authKeyLifetime: %w", err)
	}
	return lifetime, nil
}

// mint gives the agent a new key, unless something is against it just now.
func (s *syncer) mint(ctx context.Context) error {
	s.outcome.Problem = s.Agent.KeyProblem
	if s.outcome.Problem.Exists() {
		if s.record.Stored == nil {
			return nil
		}
		return s.save(ctx, s.record) // Someone may be waiting for the hostname that it had.
	}
	limiter := s.limiterFor(s.Tailnet.Name)
	if wait := limiter.acquire(minting, s.record.Owner); wait > 0 {
		s.outcome.Again = wait
		s.outcome.Queued = true
		return nil
	}
	defer limiter.release(minting)

	secret, err := s.keySecret(ctx)
	if err != nil {
		return err
	}
	r := s.record
	content := string(secret.Data[plan.AuthKeyEntry(r.Registration)])
	n := len(r.Keys)
	if n > 0 && strings.Contains(content, r.Keys[n-1].Prefix) && time.Now().Before(r.Keys[n-1].Renew) {
		return nil // The cache had not yet seen the last key delivered.
	}
	s.outcome.Problem, err = s.awaitedKeyRecord(ctx)
	if err != nil {
		return err
	}
	if s.outcome.Problem.Exists() {
		s.outcome.Again = cooldown
		s.backOff(r.Owner, s.outcome.Problem)
		return nil
	}
	lifetime, err := KeyLifetime(s.Tailnet)
	if err != nil {
		return err
	}
	if err := s.recordPending(ctx, lifetime); err != nil || s.outcome.Problem.Exists() {
		return err
	}
	key, err := s.snapshot.Client.CreatePreAuthKey(ctx, headscale.PreAuthKeyRequest{
		Tags: []string{r.Tag}, Expiration: r.Pending, Reusable: s.ephemeral(), Ephemeral: s.ephemeral(),
	})
	if err != nil {
		return err
	}
	r.AddKey(key, lifetime)
	if err := s.save(ctx, r); err != nil {
		s.backOff(r.Owner, plan.Problem{})
		return err
	}
	patch := kube.IfUnchanged(secret)
	secret.Data = map[string][]byte{plan.AuthKeyEntry(r.Registration): []byte(key.Secret)}
	if err := s.cluster.Patch(ctx, secret, patch); err != nil {
		// Each further try costs a key.
		s.backOff(r.Owner,
			condition.Becausef(v1alpha1.ReasonWorkloadBlocked, "writing the Secret %s: %v", secret.Name, err))
		return err
	}
	return nil
}

func (s *syncer) keySecret(ctx context.Context) (*corev1.Secret, error) {
	secret := &corev1.Secret{}
	key := client.ObjectKey{Namespace: s.Agent.Ref.Namespace, Name: s.Agent.Workload.KeySecret}
	if err := s.cluster.Live.Get(ctx, key, secret); apierrors.IsNotFound(err) {
		return nil, kube.ErrStale
	} else if err != nil {
		return nil, err
	}
	if owner, _ := plan.ReplicaOf(secret); owner != s.Agent.Ref {
		return nil, &kube.NotOwnedError{Kind: "Secret", Namespace: key.Namespace, Name: key.Name}
	}
	return secret, nil
}

// recordPending writes down that a key is about to be asked for.
func (s *syncer) recordPending(ctx context.Context, lifetime time.Duration) error {
	r := s.record
	if !r.Pending.IsZero() {
		if _, err := s.snapshot.Client.ExpirePreAuthKeys(ctx, r.IsPending); err != nil {
			return err
		}
	}
	r.Pending = time.Now().Add(lifetime).Truncate(time.Millisecond).UTC()
	if err := s.save(ctx, r); err != nil {
		return err
	}
	if err := ConfirmTailnet(ctx, s.cluster, s.Tailnet.Name); err != nil {
		return err
	}
	// The plan came from a cache. Of two objects that get here with one tag,
	// at least one sees the other's record.
	records, err := s.sharingTag(ctx, r)
	if err != nil {
		return err
	}
	ofAnotherObject := func(other corev1.ConfigMap) bool {
		return other.Name != r.Stored.Name && r.Sibling(other) == nil
	}
	if slices.ContainsFunc(records, ofAnotherObject) {
		s.outcome.Problem = condition.Because(v1alpha1.ReasonReleasePending,
			"another object still has a key or node with this tag")
		s.outcome.Again = cooldown
		s.backOff(r.Owner, s.outcome.Problem)
	}
	return nil
}

// ConfirmTailnet fails with ErrStale if a Tailnet is being deleted, or has gone. Call
// it between writing a key down and asking for it: then a deletion either finds the
// key on record, or keeps it from being made.
func ConfirmTailnet(ctx context.Context, cluster *kube.Cluster, name string) error {
	live := &v1alpha1.Tailnet{}
	err := cluster.Live.Get(ctx, client.ObjectKey{Name: name}, live)
	if apierrors.IsNotFound(err) || live.DeletionTimestamp != nil {
		return kube.ErrStale
	}
	return err
}
