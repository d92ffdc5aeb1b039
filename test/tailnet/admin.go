package tailnet

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/tailmoor/tailmoor/controller/test/headscale"
)

// SetPolicy replaces the policy. Nodes learn of it a moment later.
func (t *Tailnet) SetPolicy(ctx context.Context, text string) error {
	if t.Real && RealDialect() == V028 {
		var err error
		if text, err = withoutGrants(text); err != nil {
			return err
		}
	}
	return t.Client.SetPolicy(ctx, text)
}

// CreateUser returns the id of the user, whom it creates if need be. The name
// may end in the "@" that it has in a policy.
func (t *Tailnet) CreateUser(ctx context.Context, name string) (string, error) {
	t.userMu.Lock()
	defer t.userMu.Unlock()
	name = strings.TrimSuffix(name, "@")
	type user struct{ ID, Name string }
	var reply struct {
		Users []user
		User  user
	}
	if err := t.admin(ctx, http.MethodGet, "user", nil, &reply); err != nil {
		return "", err
	}
	for _, u := range reply.Users {
		if u.Name == name {
			return u.ID, nil
		}
	}
	err := t.admin(ctx, http.MethodPost, "user", map[string]string{"name": name}, &reply)
	return reply.User.ID, err
}

// TaggedKey returns a single-use pre-auth key for a node with the tags.
func (t *Tailnet) TaggedKey(ctx context.Context, tags ...string) (string, error) {
	return t.mint(ctx, headscale.PreAuthKeyRequest{Tags: tags})
}

// UserKey returns a single-use pre-auth key for a node of the user, as in [Tailnet.CreateUser].
func (t *Tailnet) UserKey(ctx context.Context, name string) (string, error) {
	id, err := t.CreateUser(ctx, name)
	if err != nil {
		return "", err
	}
	return t.mint(ctx, headscale.PreAuthKeyRequest{User: id})
}

func (t *Tailnet) mint(ctx context.Context, request headscale.PreAuthKeyRequest) (string, error) {
	request.Expiration = time.Now().Add(keyLifetime)
	key, err := t.Client.CreatePreAuthKey(ctx, request)
	return key.Secret, err
}

// ExpireNode expires a node's key, which logs its client out.
func (t *Tailnet) ExpireNode(ctx context.Context, id string) error {
	return t.admin(ctx, http.MethodPost, "node/"+url.PathEscape(id)+"/expire", nil, new(struct{}))
}

// RenameNode gives a node another name in MagicDNS.
func (t *Tailnet) RenameNode(ctx context.Context, id, name string) error {
	return t.admin(ctx, http.MethodPost, "node/"+url.PathEscape(id)+"/rename/"+url.PathEscape(name), nil, new(struct{}))
}

// SetTags replaces a node's tags with ones that the policy declares.
func (t *Tailnet) SetTags(ctx context.Context, id string, tags ...string) error {
	return t.admin(ctx, http.MethodPost, "node/"+url.PathEscape(id)+"/tags",
		map[string][]string{"tags": tags}, new(struct{}))
}

// admin makes a REST call that the controller's client has no use for.
func (t *Tailnet) admin(ctx context.Context, method, path string, body, reply any) error {
	return exchange(ctx, t.http, method, t.URL+adminPath+"/api/v1/"+path, t.adminKey, body, reply)
}

// exchange sends body, unless it is nil, and decodes the answer into reply.
func exchange(ctx context.Context, client *http.Client, method, url, bearer string, body, reply any) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var encoded bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&encoded).Encode(body); err != nil {
			return err
		}
	}
	req, err := http.NewRequestWithContext(ctx, method, url, &encoded)
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	if bearer != "" {
		req.Header.Set("Authorization", "Bearer "+bearer)
	}
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if err := checkStatus(resp); err != nil {
		return err
	}
	return json.NewDecoder(resp.Body).Decode(reply)
}

func checkStatus(resp *http.Response) error {
	if resp.StatusCode == http.StatusOK {
		return nil
	}
	text, _ := io.ReadAll(io.LimitReader(resp.Body, 1024))
	return fmt.Errorf("%s %s: %s: %s", resp.Request.Method, resp.Request.URL.Path, resp.Status, bytes.TrimSpace(text))
}
