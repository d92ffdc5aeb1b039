package headscale

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/tailmoor/tailmoor/envelope"
)

const (
	apiKeyKind     = "hskey-api-"
	preAuthKeyKind = "hskey-auth-"
	prefixLength   = 12
	// Keys made before 0.28 are a prefix of 7 or 10 characters, a dot and the secret.
	maxLegacyPrefixLength = 10

	noExpiration = "a key without an expiration would be expired from the start"
)

// APIKey describes an API key, which may have expired.
type APIKey struct {
	ID string
	// Prefix is what [APIKeyPrefix] returns for the key.
	Prefix     string
	Expiration time.Time
	CreatedAt  time.Time
}

// APIKeyPrefix returns the part that names an API key and is no secret.
func APIKeyPrefix(key string) (string, error) {
	key = cleanKey(key)
	if prefix, ok := cutPrefix(key, apiKeyKind); ok {
		return prefix, nil
	}
	prefix, secret, _ := strings.Cut(key, ".")
	if prefix != "" && len(prefix) <= maxLegacyPrefixLength && len(secret) > prefixLength {
		return prefix, nil
	}
	return "", errors.New("not a Headscale API key: one starts with " + apiKeyKind +
		" and comes from `headscale apikeys create`")
}

// cutPrefix takes the prefix out of a whole or masked key. It goes by position,
// because a prefix can hold the separator.
func cutPrefix(key, kind string) (string, bool) {
	rest, ok := strings.CutPrefix(key, kind)
	if !ok || len(rest) <= prefixLength+1 || rest[prefixLength] != '-' {
		return "", false
	}
	return rest[:prefixLength], true
}

func cleanKey(key string) string {
	return strings.TrimSpace(string(envelope.DecodeText([]byte(key))))
}

// CreateAPIKey returns a new API key. After [ErrUnavailable] the key may exist
// all the same: find it in [Client.APIKeys] by its expiration, which Headscale
// keeps to the millisecond at least.
func (c *Client) CreateAPIKey(ctx context.Context, expiration time.Time) (string, error) {
	req := request{
		op: "create API key", method: http.MethodPost, path: "/api/v1/apikey", once: true,
		body: map[string]time.Time{"expiration": expiration.UTC()},
	}
	if expiration.IsZero() {
		return "", req.refuse(noExpiration)
	}
	var reply struct {
		APIKey string `json:"apiKey"`
	}
	if err := c.call(ctx, req, &reply); err != nil {
		return "", err
	}
	if _, err := APIKeyPrefix(reply.APIKey); err != nil {
		return "", req.lacks("apiKey")
	}
	return reply.APIKey, nil
}

// APIKeys lists every API key, expired ones included.
func (c *Client) APIKeys(ctx context.Context) ([]APIKey, error) {
	req := request{op: "list API keys", method: http.MethodGet, path: "/api/v1/apikey"}
	var reply struct {
		APIKeys []struct {
			ID         string    `json:"id"`
			Prefix     string    `json:"prefix"`
			Expiration time.Time `json:"expiration"`
			CreatedAt  time.Time `json:"createdAt"`
		} `json:"apiKeys"`
	}
	if err := c.call(ctx, req, &reply); err != nil {
		return nil, err
	}
	if reply.APIKeys == nil {
		return nil, req.lacks("apiKeys")
	}
	keys := make([]APIKey, len(reply.APIKeys))
	for i, key := range reply.APIKeys {
		if !validID(key.ID) {
			return nil, req.lacks("id")
		}
		keys[i] = APIKey(key)
		if prefix, ok := cutPrefix(key.Prefix, apiKeyKind); ok {
			keys[i].Prefix = prefix
		} else {
			keys[i].Prefix = strings.TrimRight(key.Prefix, "*")
		}
	}
	return keys, nil
}

// ExpireAPIKey revokes the key with that prefix. A key that is gone is no error.
func (c *Client) ExpireAPIKey(ctx context.Context, prefix string) error {
	req := request{
		op: "expire API key", method: http.MethodPost, path: "/api/v1/apikey/expire",
		body:    map[string]string{"prefix": prefix},
		explain: goneWhen("record not found", "api key not found"),
	}
	// Anything else would match no key, and so pass for success.
	if prefix == "" || len(prefix) > prefixLength {
		return req.refuse("the key must be named by its bare prefix")
	}
	return c.remove(ctx, req)
}
