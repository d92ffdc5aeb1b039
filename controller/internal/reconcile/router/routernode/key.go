package routernode

import (
	"slices"
	"time"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/envelope"
)

// Fingerprint names a key. Ids repeat between servers, and prefixes do not.
func Fingerprint(id, prefix string) string { return envelope.Digest([]byte(id + " " + prefix)) }

// Minted reports whether a key of Headscale's is the one that was asked for with these tags.
func Minted(own *v1alpha1.MintedKey, tags []string, key headscale.PreAuthKey) bool {
	switch {
	case own == nil:
		return false
	case own.Fingerprint == "":
		return key.Expiration.Equal(own.ExpiresAt.Time) && slices.Equal(key.Tags, tags)
	default:
		return own.Fingerprint == Fingerprint(key.ID, key.Prefix)
	}
}

// Unexpired reports whether a minted key, which may be nil, has yet to run out.
func Unexpired(key *v1alpha1.MintedKey, now time.Time) bool {
	return key != nil && now.Before(key.ExpiresAt.Time)
}
