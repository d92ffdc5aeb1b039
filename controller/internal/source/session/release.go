package session

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"

	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
)

// StoredKey is what the Secret of the working key has, for a Tailnet that is being deleted.
type StoredKey struct{ key *workingKey }

// StoredKey reads the Secret. One that is not the Tailnet's counts as none.
func (s *Session) StoredKey(ctx context.Context) (StoredKey, error) {
	key, err := s.loadKey(ctx)
	if errors.Is(err, errNoKey) {
		return StoredKey{&workingKey{stored: &corev1.Secret{}}}, nil
	}
	return StoredKey{key}, err
}

// Prefix names the key in Headscale.
func (k StoredKey) Prefix() string {
	prefix, _ := headscale.APIKeyPrefix(k.key.secret)
	return prefix
}

// HasKey reports whether the session has a key that has worked.
func (s *Session) HasKey() bool { return s.key != nil }

// MayExist reports whether Headscale may have a key of the Secret's.
func (k StoredKey) MayExist() bool { return k.key.secret != "" || k.key.hasLeftovers() }

// Remove deletes the Secret.
func (k StoredKey) Remove(ctx context.Context, cluster *kube.Cluster) error {
	if k.key.stored.UID == "" {
		return nil
	}
	return cluster.Remove(ctx, k.key.stored)
}

// ExpireKeys ends the session's use of Headscale. A failure becomes the snapshot's Problem.
func (s *Session) ExpireKeys(ctx context.Context, stored StoredKey) {
	if err := s.expireAll(ctx, stored.key); err != nil {
		s.fail(s.explain(err))
	}
}

// expireAll expires what a renewal may have left, and last the key in use.
func (s *Session) expireAll(ctx context.Context, stored *workingKey) error {
	if stored.hasLeftovers() {
		others := *stored
		if own, _ := headscale.APIKeyPrefix(s.key.secret); others.retiring == own {
			others.retiring, _ = headscale.APIKeyPrefix(stored.secret)
		}
		if err := expireOthers(ctx, s.Client(), &others); err != nil {
			return err
		}
	}
	prefix, err := headscale.APIKeyPrefix(s.key.secret)
	if err == nil {
		err = s.Client().ExpireAPIKey(ctx, prefix)
	}
	// A key that is refused has been expired, perhaps by a call whose answer was lost.
	if err != nil && !errors.Is(err, headscale.ErrUnauthorized) {
		return err
	}
	s.key = nil
	return nil
}
