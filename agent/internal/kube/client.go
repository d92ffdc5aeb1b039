package kube

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
)

// Account is a Pod's way to the API server.
type Account struct {
	// APIServer is a URL, and empty outside a Pod.
	APIServer string
	// Dir holds the files token, ca.crt and namespace.
	Dir string
}

// Namespace returns the Pod's own.
func (a Account) Namespace() (string, error) {
	namespace, err := a.read("namespace")
	return strings.TrimSpace(string(namespace)), err
}

// Transport returns a transport that trusts the API server alone. It speaks
// HTTP/1.1 unless the caller changes that.
func (a Account) Transport() (*http.Transport, error) {
	if a.APIServer == "" {
		return nil, errors.New("it works only in a Pod (KUBERNETES_SERVICE_HOST is not set)")
	}
	ca, err := a.read("ca.crt")
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(ca) {
		return nil, fmt.Errorf("%s holds no PEM certificate", filepath.Join(a.Dir, "ca.crt"))
	}
	return &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}}, nil
}

func (a Account) read(name string) ([]byte, error) {
	content, err := os.ReadFile(filepath.Join(a.Dir, name))
	if err != nil {
		return nil, fmt.Errorf("it needs a mounted service account: %w", err)
	}
	return content, nil
}

// Client makes calls as an Account.
type Client struct {
	account Account
	http    http.Client
}

// NewClient returns a client, which must be closed.
func NewClient(account Account, transport http.RoundTripper) *Client {
	return &Client{account: account, http: http.Client{Transport: transport}}
}

// Call asks for JSON at a path, which may have a query. A body is a merge patch.
func (c *Client) Call(ctx context.Context, method, path string, body []byte) (*http.Response, error) {
	// The kubelet rotates the token.
	token, err := c.account.read("token")
	if err != nil {
		return nil, err
	}
	url := strings.TrimRight(c.account.APIServer, "/") + path
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+strings.TrimSpace(string(token)))
	request.Header.Set("Accept", "application/json")
	request.Header.Set("User-Agent", "tailmoor-agent")
	if body != nil {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	return c.http.Do(request)
}

// Close closes the connections that no call is using.
func (c *Client) Close() { c.http.CloseIdleConnections() }
