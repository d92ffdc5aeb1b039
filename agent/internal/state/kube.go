package state

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"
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
	name, url, tokenFile string
	http                 *http.Client
}

// NewSecretClient returns a client for a Secret in the namespace of the
// service account whose token, ca.crt and namespace are in accountDir.
func NewSecretClient(apiServer, accountDir, name string) (*SecretClient, error) {
	if apiServer == "" {
		return nil, errors.New("node.state.secret works only in a Pod (KUBERNETES_SERVICE_HOST is not set); use node.state.dir")
	}
	namespace, err := os.ReadFile(filepath.Join(accountDir, "namespace"))
	if err != nil {
		return nil, fmt.Errorf("node.state.secret needs a mounted service account: %w", err)
	}
	caFile := filepath.Join(accountDir, "ca.crt")
	ca, err := os.ReadFile(caFile)
	if err != nil {
		return nil, fmt.Errorf("node.state.secret needs a mounted service account: %w", err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(ca) {
		return nil, fmt.Errorf("%s holds no PEM certificate", caFile)
	}
	return &SecretClient{
		name:      name,
		url:       strings.TrimRight(apiServer, "/") + "/api/v1/namespaces/" + url.PathEscape(strings.TrimSpace(string(namespace))) + "/secrets/" + url.PathEscape(name),
		tokenFile: filepath.Join(accountDir, "token"),
		// HTTP/1.1, so that a timeout discards a dead connection.
		http: &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}}},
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
	// The kubelet rotates the token.
	token, err := os.ReadFile(c.tokenFile)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, method, c.url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+strings.TrimSpace(string(token)))
	request.Header.Set("Accept", "application/json")
	request.Header.Set("User-Agent", "tailmoor-agent")
	if body != nil {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	response, err := c.http.Do(request)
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
		return nil, fmt.Errorf("%s of Secret %s: the API server answers %d %s", method, c.name, code, http.StatusText(code))
	case json.Unmarshal(answer, &s) != nil || s.Metadata.ResourceVersion == "":
		return nil, fmt.Errorf("%s of Secret %s: the answer is not a Secret", method, c.name)
	}
	return &s, nil
}
