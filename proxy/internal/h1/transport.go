package h1

import (
	"errors"
	"net/http"
	"time"

	"github.com/tailmoor/tailmoor/proxy/internal/upstream"
)

// Transport is an [http.RoundTripper] for one backend. It departs from the
// usual in these ways:
//
//   - The request line is Method and RequestURI, byte for byte, and URL is not
//     looked at. The caller has checked both, and Host.
//   - A request without a body has a nil Body. Closing a Body must end a Read
//     that is blocked in it. No Read is under way once RoundTrip has failed or
//     the response's body has ended or been closed.
//   - When the request's context ends, the error is the context's cause. That may
//     go unnoticed in the first [upstream.WatchDelay] of a request without a body.
//   - Interim responses go to the Got1xxResponse of the context's
//     [net/http/httptrace.ClientTrace], on the caller's goroutine.
//   - The body of a 101 is an [*Upgraded], which outlives the context.
type Transport struct {
	Pool *Pool
	// HeaderTimeout bounds the wait for the final response's headers once the
	// request is sent. Zero is no limit.
	HeaderTimeout time.Duration
}

// RoundTrip implements [http.RoundTripper].
func (t Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	for {
		now := time.Now()
		quick := t.mayBeQuick(req, now)
		c := t.Pool.take(now, t.Pool.endpoint.MaxRest(req), quick)
		if c == nil {
			break
		}
		x := &exchange{transport: t, conn: c, req: req, start: now, quick: quick && c.sock.kernel != nil}
		resp, err := x.run()
		if errors.Is(err, errSpoiled) {
			continue
		}
		if err == nil || !upstream.IsRepeatable(req) || !x.foundClosed(err) {
			return resp, err
		}
		break
	}
	c, err := connect(req.Context(), t.Pool.endpoint)
	if err != nil {
		return nil, upstream.Unsent(req, err)
	}
	return (&exchange{transport: t, conn: c, req: req, start: time.Now()}).run()
}

// mayBeQuick reports whether nothing is lost if req goes unwatched for a moment.
func (t Transport) mayBeQuick(req *http.Request, now time.Time) bool {
	deadline, bounded := req.Context().Deadline()
	return req.Body == nil && req.Context().Err() == nil &&
		(!bounded || deadline.Sub(now) > upstream.WatchDelay) &&
		(t.HeaderTimeout == 0 || t.HeaderTimeout > upstream.WatchDelay)
}
