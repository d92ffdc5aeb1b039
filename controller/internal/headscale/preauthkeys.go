package headscale

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"time"
)

// PreAuthKeyRequest asks for a key with which nodes can join. It needs tags or a user.
type PreAuthKeyRequest struct {
	Tags []string
	// User is a user's id, not a name.
	User       string
	Expiration time.Time
	Reusable   bool
	Ephemeral  bool
}

// PreAuthKey describes a pre-auth key. It prints, logs and encodes without its secret.
type PreAuthKey struct {
	ID string
	// Prefix is the 12 characters that name the key. It is empty for a key made
	// before Headscale 0.28, all of which is secret.
	Prefix string
	// Secret is the whole key. Only [Client.CreatePreAuthKey] sets it.
	Secret     string `json:"-"`
	Tags       []string
	Reusable   bool
	Ephemeral  bool
	Used       bool
	Expiration time.Time
	CreatedAt  time.Time
}

func (k PreAuthKey) String() string {
	return fmt.Sprintf("pre-auth key %s (prefix %s, tags %v)", k.ID, k.Prefix, k.Tags)
}

// GoString keeps the secret out of %#v.
func (k PreAuthKey) GoString() string { return k.String() }

// LogValue keeps the secret out of structured logs.
func (k PreAuthKey) LogValue() slog.Value { return slog.StringValue(k.String()) }

type wirePreAuthKey struct {
	ID         string    `json:"id"`
	Key        string    `json:"key"`
	Tags       []string  `json:"aclTags"`
	Reusable   bool      `json:"reusable"`
	Ephemeral  bool      `json:"ephemeral"`
	Used       bool      `json:"used"`
	Expiration time.Time `json:"expiration"`
	CreatedAt  time.Time `json:"createdAt"`
}

func (w wirePreAuthKey) describe() PreAuthKey {
	prefix, _ := cutPrefix(w.Key, preAuthKeyKind)
	return PreAuthKey{
		ID: w.ID, Prefix: prefix, Tags: sortedTags(w.Tags),
		Reusable: w.Reusable, Ephemeral: w.Ephemeral, Used: w.Used,
		Expiration: w.Expiration, CreatedAt: w.CreatedAt,
	}
}

// CreatePreAuthKey returns a new key with its secret. After [ErrUnavailable] the
// key may exist all the same: find it in [Client.PreAuthKeys] by its expiration,
// which Headscale keeps to the millisecond at least.
func (c *Client) CreatePreAuthKey(ctx context.Context, want PreAuthKeyRequest) (PreAuthKey, error) {
	req := request{
		op: "create pre-auth key", method: http.MethodPost, path: "/api/v1/preauthkey", once: true,
		body: struct {
			Tags       []string  `json:"aclTags,omitempty"`
			User       string    `json:"user,omitempty"` // refused before 0.30 if present and empty
			Expiration time.Time `json:"expiration"`
			Reusable   bool      `json:"reusable"`
			Ephemeral  bool      `json:"ephemeral"`
		}{want.Tags, want.User, want.Expiration.UTC(), want.Reusable, want.Ephemeral},
	}
	switch {
	case want.Expiration.IsZero():
		return PreAuthKey{}, req.refuse(noExpiration)
	case want.User != "" && !validID(want.User):
		return PreAuthKey{}, req.refuse(c.notAnID(want.User))
	}
	var reply struct {
		Key wirePreAuthKey `json:"preAuthKey"`
	}
	if err := c.call(ctx, req, &reply); err != nil {
		return PreAuthKey{}, err
	}
	key := reply.Key.describe()
	if !validID(key.ID) || key.Prefix == "" {
		return PreAuthKey{}, req.lacks("preAuthKey")
	}
	key.Secret = reply.Key.Key
	return key, nil
}

// PreAuthKeys lists every pre-auth key, used and expired ones included.
func (c *Client) PreAuthKeys(ctx context.Context) ([]PreAuthKey, error) {
	req := request{op: "list pre-auth keys", method: http.MethodGet, path: "/api/v1/preauthkey"}
	var reply struct {
		Keys []wirePreAuthKey `json:"preAuthKeys"`
	}
	if err := c.call(ctx, req, &reply); err != nil {
		return nil, err
	}
	if reply.Keys == nil {
		return nil, req.lacks("preAuthKeys")
	}
	keys := make([]PreAuthKey, len(reply.Keys))
	for i, key := range reply.Keys {
		if !validID(key.ID) {
			return nil, req.lacks("id")
		}
		keys[i] = key.describe()
	}
	return keys, nil
}

// ExpirePreAuthKey stops a key from admitting more nodes; those that have joined
// stay. A key that is gone is no error.
func (c *Client) ExpirePreAuthKey(ctx context.Context, id string) error {
	req := request{
		op: "expire pre-auth key", method: http.MethodPost, path: "/api/v1/preauthkey/expire",
		body:    map[string]string{"id": id},
		explain: goneWhen("auth-key not found"),
	}
	if !validID(id) {
		return req.refuse(c.notAnID(id))
	}
	return c.remove(ctx, req)
}

// ExpirePreAuthKeys expires those of the matching keys that still admit nodes, and stops at the first
// failure. It returns all matching keys as they were before, even then.
func (c *Client) ExpirePreAuthKeys(ctx context.Context, match func(PreAuthKey) bool) ([]PreAuthKey, error) {
	keys, err := c.PreAuthKeys(ctx)
	if err != nil {
		return nil, err
	}
	keys = slices.DeleteFunc(keys, func(key PreAuthKey) bool { return !match(key) })
	for _, key := range keys {
		if key.Expiration.After(time.Now()) {
			if err := c.ExpirePreAuthKey(ctx, key.ID); err != nil {
				return keys, err
			}
		}
	}
	return keys, nil
}
