package tailnet_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/tailmoor/tailmoor/controller/test/headscale"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

// exactExpiration has milliseconds and a zone, which must both survive.
func exactExpiration() time.Time {
	return time.Now().Add(time.Hour).Truncate(time.Second).Add(123 * time.Millisecond).In(time.FixedZone("", 5*3600))
}

func TestAPIKeyLifecycle(t *testing.T) {
	eachDialect(t, tailnet.Options{}, func(t *testing.T, tn *tailnet.Tailnet, _ tailnet.Dialect) {
		ctx := t.Context()
		expiration := exactExpiration()
		key := must(tn.Client.CreateAPIKey(ctx, expiration))(t)
		prefix := must(headscale.APIKeyPrefix(key))(t)
		client := tn.Client.WithKey(key)
		check(t, client.CheckKey(ctx))

		keys := must(client.APIKeys(ctx))(t)
		i := slices.IndexFunc(keys, func(k headscale.APIKey) bool { return k.Expiration.Equal(expiration) })
		if i < 0 || keys[i].Prefix != prefix || keys[i].CreatedAt.IsZero() {
			t.Fatalf("keys = %v, want one with prefix %s that expires at exactly %s", keys, prefix, expiration)
		}

		for _, gone := range []string{prefix, prefix, "000000000000"} {
			check(t, tn.Client.ExpireAPIKey(ctx, gone))
		}
		for name, bad := range map[string]string{
			"expired": key,
			"wrong":   tn.APIKey[:len(tn.APIKey)-4] + "0000",
			"garbage": "x",
		} {
			if err := tn.Client.WithKey(bad).CheckKey(ctx); !errors.Is(err, headscale.ErrUnauthorized) {
				t.Errorf("%s key: %v, want ErrUnauthorized", name, err)
			}
		}
		check(t, client.Ping(ctx))
	})
}

func TestPreAuthKeyLifecycle(t *testing.T) {
	eachDialect(t, tailnet.Options{}, func(t *testing.T, tn *tailnet.Tailnet, _ tailnet.Dialect) {
		ctx := t.Context()
		expiration := exactExpiration()
		if keys := must(tn.Client.PreAuthKeys(ctx))(t); len(keys) != 0 {
			t.Fatalf("a fresh server has keys: %v", keys)
		}
		key := must(tn.Client.CreatePreAuthKey(ctx, headscale.PreAuthKeyRequest{
			Tags: []string{"tag:b", "tag:a", "tag:b"}, Expiration: expiration, Reusable: true, Ephemeral: true,
		}))(t)
		if len(key.Prefix) != 12 || !strings.HasPrefix(key.Secret, "hskey-auth-"+key.Prefix+"-") ||
			!key.Expiration.Equal(expiration) {
			t.Fatalf("created %v, expiring at %s", key, key.Expiration)
		}
		want := []headscale.PreAuthKey{{
			ID: key.ID, Prefix: key.Prefix, Tags: []string{"tag:a", "tag:b"}, Reusable: true, Ephemeral: true,
			Expiration: expiration, CreatedAt: key.CreatedAt,
		}}
		check(t, tn.Stop())
		check(t, tn.Resume(ctx))
		if diff := cmp.Diff(want, must(tn.Client.PreAuthKeys(ctx))(t)); diff != "" {
			t.Fatalf("after a restart (-want +got):\n%s", diff)
		}

		must(tn.Register(ctx, tailnet.DeviceOptions{AuthKey: key.Secret, Hostname: "one"}))(t)
		two := must(tn.Register(ctx, tailnet.DeviceOptions{AuthKey: key.Secret, Hostname: "two"}))(t)
		for _, gone := range []string{key.ID, key.ID, "999"} {
			check(t, tn.Client.ExpirePreAuthKey(ctx, gone))
		}
		_, err := tn.Register(ctx, tailnet.DeviceOptions{AuthKey: key.Secret, Hostname: "three"})
		wantText(t, err, "authkey expired")

		check(t, two.Logout(ctx))
		if nodes := must(tn.Client.Nodes(ctx))(t); len(nodes) != 1 || nodes[0].Name != "one" {
			t.Errorf("nodes = %v, want only the ephemeral node that did not log out", nodes)
		}
	})
}

func TestSingleUseKeyAdmitsOneNode(t *testing.T) {
	eachDialect(t, tailnet.Options{}, func(t *testing.T, tn *tailnet.Tailnet, _ tailnet.Dialect) {
		options := tailnet.DeviceOptions{AuthKey: must(tn.UserKey(t.Context(), "demo@"))(t), Hostname: "web"}
		must(tn.Register(t.Context(), options))(t)
		_, err := tn.Register(t.Context(), options)
		wantText(t, err, "authkey already used")
		if keys := must(tn.Client.PreAuthKeys(t.Context()))(t); !keys[0].Used {
			t.Errorf("%v is not marked used", keys[0])
		}
	})
}

func TestBadKeyRequestsFailForGood(t *testing.T) {
	eachDialect(t, tailnet.Options{}, func(t *testing.T, tn *tailnet.Tailnet, _ tailnet.Dialect) {
		for text, request := range map[string]headscale.PreAuthKeyRequest{
			"either tagged or owned": {},
			"user not found":         {User: "99"},
			"'tag:'":                 {Tags: []string{"web"}},
			"HTTP 400":               {Tags: []string{"tag:Web"}},
		} {
			request.Expiration = exactExpiration()
			_, err := tn.Client.CreatePreAuthKey(t.Context(), request)
			wantText(t, err, text)
			if errors.Is(err, headscale.ErrUnavailable) {
				t.Errorf("%v passes for an outage", err)
			}
		}
	})
}
