package kube

import (
	"net/http"
	"time"

	"golang.org/x/time/rate"
)

const (
	// RetriesPerSecond is for all the watches of an API together.
	RetriesPerSecond = 20
	// maxLists bounds the memory that reading takes.
	maxLists = 4

	callTimeout = 30 * time.Second
	// pingTime is the silence after which the connection is tested, and the time that the test has.
	pingTime = 15 * time.Second
)

// API is a connection to the API server that watches share. It must be closed.
type API struct {
	client  *Client
	lists   chan struct{}
	retries *rate.Limiter
}

// NewAPI fails outside a Pod, and in one without a service account.
func NewAPI(account Account) (*API, error) {
	transport, err := account.Transport()
	if err != nil {
		return nil, err
	}
	// With HTTP/2 the watches share a connection, whose death a ping finds.
	transport.ForceAttemptHTTP2 = true
	transport.HTTP2 = &http.HTTP2Config{SendPingTimeout: pingTime, PingTimeout: pingTime}
	transport.ResponseHeaderTimeout = callTimeout
	transport.TLSHandshakeTimeout = callTimeout
	// Compressing would cost the API server more than the local network saves.
	transport.DisableCompression = true
	return APIOver(NewClient(account, transport)), nil
}

// APIOver returns an API that makes its calls with client.
func APIOver(client *Client) *API {
	return &API{client: client, lists: make(chan struct{}, maxLists), retries: rate.NewLimiter(RetriesPerSecond, 1)}
}

// Close is for when no watch runs any more.
func (a *API) Close() { a.client.Close() }
