package h1

import (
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
//   - When the request's context ends, the error is the context's cause.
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
	if c := t.Pool.take(time.Now(), t.Pool.endpoint.MaxRest(req)); c != nil {
		x := &exchange{transport: t, conn: c, req: req}
		resp, err := x.run()
		if err == nil || !upstream.IsRepeatable(req) || !x.foundClosed(err) {
			return resp, err
		}
	}
	c, err := connect(req.Context(), t.Pool.endpoint)
	if err != nil {
		return nil, upstream.Unsent(req, err)
	}
	return (&exchange{transport: t, conn: c, req: req}).run()
}
