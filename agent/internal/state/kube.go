package state

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/tailmoor/tailmoor/agent/internal/kube"
)

const callTimeout = 5 * time.Second

var errConflict = errors.New("the Secret was changed by someone else")

// secret is the part of a Secret that is read, and the merge patch that is
// written. In a patch, a resourceVersion makes the write conditional, a nil
// annotation removes it, and all that is not named stays as it is.
type secret struct {
	Metadata struct {
		ResourceVersion string             `json:"resourceVersion"`
		Annotations     map[string]*string `json:"annotations,omitempty"`
	} `json:"metadata"`
	Data map[string][]byte `json:"data,omitempty"`
}

func (s *secret) annotation(name string) string {
	if value := s.Metadata.Annotations[name]; value != nil {
		return *value
	}
	return ""
}

// SecretClient gets and patches one Secret.
type SecretClient struct {
	name, path string
	api        *kube.Client
}

// NewSecretClient returns a client for a Secret in the namespace of the
// service account whose token, ca.crt and namespace are in accountDir.
func NewSecretClient(apiServer, accountDir, name string) (*SecretClient, error) {
	if apiServer == "" {
		return nil, errors.New(
			"node.state.secret works only in a Pod (KUBERNETES_SERVICE_HOST is not set); use node.state.dir",
		)
	}
	account := kube.Account{APIServer: apiServer, Dir: accountDir}
	namespace, err := account.Namespace()
	if err != nil {
		return nil, fmt.Errorf("node.state.secret: %w", err)
	}
	// It speaks HTTP/1.1, so a timeout discards a dead connection.
	transport, err := account.Transport()
	if err != nil {
		return nil, fmt.Errorf("node.state.secret: %w", err)
	}
	return &SecretClient{
		name: name,
		path: "/api/v1/namespaces/" + url.PathEscape(namespace) + "/secrets/" + url.PathEscape(name),
		api:  kube.NewClient(account, transport),
	}, nil
}

func (c *SecretClient) get(ctx context.Context) (*secret, error) {
	return c.call(ctx, http.MethodGet, nil)
}

func (c *SecretClient) patch(ctx context.Context, patch *secret) error {
	body, err := json.Marshal(patch)
	if err == nil {
		_, err = c.call(ctx, http.MethodPatch, body)
	}
	return err
}

func (c *SecretClient) call(ctx context.Context, method string, body []byte) (*secret, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	response, err := c.api.Call(ctx, method, c.path, body)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(response.Body, 4<<20))
	if err != nil {
		return nil, err
	}
	var s secret
	switch code := response.StatusCode; {
	case code == http.StatusConflict:
		return nil, errConflict
	case code != http.StatusOK:
		// Not the server's message, which may quote the patch and so the keys.
		return nil, fmt.Errorf(
			"%s of Secret %s: the API server answers %d %s",
			method,
			c.name,
			code,
			http.StatusText(code),
		)
	case json.Unmarshal(answer, &s) != nil || s.Metadata.ResourceVersion == "":
		return nil, fmt.Errorf("%s of Secret %s: the answer is not a Secret", method, c.name)
	}
	return &s, nil
}
