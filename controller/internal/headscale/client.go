package headscale

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/tailmoor/tailmoor/envelope/pemfile"
)

const defaultTimeout = 15 * time.Second

// Config says how to reach one Headscale. It prints without its key.
type Config struct {
	// URL is the server's login URL, without /api/v1.
	URL string
	// APIKey may be empty for a client that only pings or lends its transport.
	// Space around it is ignored.
	APIKey string `json:"-"`
	// CAPEM, if set, replaces the system's roots.
	CAPEM []byte
	// Timeout bounds each call, retries included. Zero means 15 s.
	Timeout time.Duration
	// Observe, if set, is told of each HTTP request. status is 0 if there was no answer.
	Observe func(method string, status int, took time.Duration) `json:"-"`
}

func (c Config) String() string { return "Headscale at " + c.URL }

// GoString keeps the key out of %#v.
func (c Config) GoString() string { return c.String() }

// LogValue keeps the key out of structured logs.
func (c Config) LogValue() slog.Value { return slog.StringValue(c.String()) }

// Client calls one Headscale with one API key. It is safe for concurrent use.
type Client struct {
	base    string
	key     *string // a pointer, so that printing a Client shows an address
	timeout time.Duration
	http    *http.Client
	observe func(method string, status int, took time.Duration)
}

// New checks the configuration and returns a client. It makes no request.
func New(config Config) (*Client, error) {
	base, err := parseBase(config.URL)
	if err != nil {
		return nil, err
	}
	if config.Timeout < 0 {
		return nil, fmt.Errorf("the Headscale timeout %s is negative", config.Timeout)
	}
	tlsConfig := &tls.Config{MinVersion: tls.VersionTLS12}
	if len(config.CAPEM) > 0 {
		tlsConfig.RootCAs = x509.NewCertPool()
		// A byte order mark hides the block after it, and files that were joined may each bring one.
		if !tlsConfig.RootCAs.AppendCertsFromPEM(pemfile.Text(config.CAPEM)) {
			return nil, errors.New("the CA bundle for Headscale holds no PEM certificate")
		}
	}
	client := &Client{
		base:    base,
		observe: config.Observe,
		timeout: cmp.Or(config.Timeout, defaultTimeout),
		http: &http.Client{
			// HTTP/1.1 only: a call that times out takes its connection with it,
			// so a dead path never holds up the calls that follow.
			Transport: &http.Transport{
				Proxy:                  http.ProxyFromEnvironment,
				TLSClientConfig:        tlsConfig,
				TLSHandshakeTimeout:    defaultTimeout,
				MaxIdleConnsPerHost:    8,
				IdleConnTimeout:        25 * time.Second, // Headscale hangs up after 30 s
				MaxResponseHeaderBytes: 64 << 10,
			},
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}
	return client.WithKey(config.APIKey), nil
}

// parseBase never quotes the URL, which may hold a password.
func parseBase(raw string) (string, error) {
	u, err := url.Parse(strings.TrimSpace(raw))
	switch {
	case err != nil, u.Scheme != "https" && u.Scheme != "http", u.Hostname() == "":
		return "", errors.New("the Headscale URL must look like https://host[:port]")
	case u.User != nil, u.RawQuery != "", u.ForceQuery, u.Fragment != "":
		return "", errors.New("the Headscale URL must have no user, query or fragment")
	}
	return strings.TrimRight(u.String(), "/"), nil
}

// WithKey returns a client for another API key that shares c's connections.
func (c *Client) WithKey(key string) *Client {
	clone := *c
	clone.key = new(cleanKey(key))
	return &clone
}

// Close drops the idle connections, those of clients from [Client.WithKey] too.
// The client stays usable.
func (c *Client) Close() {
	c.http.CloseIdleConnections()
}

// Ping reports whether Headscale answers and is healthy. It sends no key.
func (c *Client) Ping(ctx context.Context) error {
	req := request{op: "ping", method: http.MethodGet, path: "/health", anonymous: true}
	var reply struct {
		Status string `json:"status"`
	}
	if err := c.call(ctx, req, &reply); err != nil {
		return err
	}
	if reply.Status != "pass" {
		return req.lacks("status")
	}
	return nil
}

// CheckKey reports whether Headscale accepts the client's key.
func (c *Client) CheckKey(ctx context.Context) error {
	req := request{op: "check API key", method: http.MethodGet, path: "/api/v1/health"}
	var reply struct {
		Database *bool `json:"databaseConnectivity"`
	}
	switch err := c.call(ctx, req, &reply); {
	case err != nil:
		return err
	case reply.Database == nil:
		return req.lacks("databaseConnectivity")
	case !*reply.Database:
		return &Error{
			Op:      req.op,
			Status:  http.StatusOK,
			Message: "Headscale cannot reach its database",
			kind:    ErrUnavailable,
		}
	}
	return nil
}
