package h2

import (
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/tailmoor/tailmoor/proxy/internal/upstream"
)

// maxAttempts bounds the search for a connection that takes a request.
const maxAttempts = 4

// Transport is an [http.RoundTripper] for one backend. It departs from the usual
// as the proxy's HTTP/1.1 transport does, and also in these ways:
//
//   - It edits the request's Header. An upgrade is dropped, and it answers
//     Expect: 100-continue itself.
//   - A response that is complete with its headers has [http.NoBody].
type Transport struct {
	Pool *Pool
	// HeaderTimeout bounds the wait for the final response's headers once the
	// request is sent. Zero is no limit.
	HeaderTimeout time.Duration
}

// RoundTrip implements [http.RoundTripper].
func (t Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	expects := req.Body != nil && httpguts.HeaderValuesContainsToken(req.Header["Expect"], "100-continue")
	adaptHeader(req.Header)
	mayRepeat := upstream.IsRepeatable(req)
	for attempt := 1; ; attempt++ {
		c, fresh, err := t.Pool.acquire(req.Context(), t.Pool.endpoint.MaxRest(req))
		if err != nil {
			return nil, upstream.Unsent(req, err)
		}
		x := newExchange(c, req)
		resp, err := x.run(t.url(req), t.HeaderTimeout, expects)
		if err == nil {
			if !t.Pool.endpoint.Dedicated && upstream.MentionsLogin(resp.Header) {
				c.retire()
			}
			return resp, nil
		}
		expects = false
		again := attempt < maxAttempts && req.Context().Err() == nil && !errors.Is(err, upstream.ErrHeaderTimeout)
		if x.sent.Load() {
			again = again && mayRepeat && !fresh && !x.heard.Load()
			mayRepeat = false
		}
		if !again {
			return nil, upstream.GiveUp(req, err)
		}
	}
}

func adaptHeader(h http.Header) {
	delete(h, "Connection")
	delete(h, "Upgrade")
	delete(h, "Expect")
	if _, ok := h["User-Agent"]; !ok {
		h["User-Agent"] = nil // Or the library sends its own.
	}
}

// url returns a URL from which the library derives exactly req.RequestURI.
func (t Transport) url(req *http.Request) *url.URL {
	// From Go 1.27 on, it refuses a URL without a host.
	u := &url.URL{Scheme: "http", Host: req.Host, Opaque: req.RequestURI}
	if t.Pool.endpoint.TLS != nil {
		u.Scheme = "https"
	}
	if strings.HasPrefix(u.Opaque, "//") {
		// It takes this for an absolute URL, and strips the scheme and Host.
		u.Opaque = "//" + req.Host + u.Opaque
	}
	return u
}
