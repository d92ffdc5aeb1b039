package h1

import (
	"context"
	"errors"
	"net/http"
	"time"
)

// restBeforeUnsafe is the longest that a connection may have rested to carry a
// request that cannot be sent twice. A backend may close an idle connection
// just as a request sets out, and nothing then tells whether the request ran.
// Staying well short of any server's idle timeout avoids the question.
const restBeforeUnsafe = 500 * time.Millisecond

var (
	// ErrHeaderTimeout means that Transport.HeaderTimeout ran out.
	ErrHeaderTimeout = errors.New("the backendRequest timeout ran out before the response headers")
	// ErrRequestBody wraps a failure to read the body of the request.
	ErrRequestBody = errors.New("read the request body")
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
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	maxRest, repeatable := restBeforeUnsafe, isRepeatable(req)
	if repeatable {
		maxRest = idleTimeout
	}
	if c := t.Pool.take(maxRest); c != nil {
		x := &exchange{transport: t, conn: c, req: req}
		resp, err := x.run()
		if err == nil || !repeatable || !x.foundClosed(err) {
			return resp, err
		}
	}
	c, err := t.Pool.endpoint.connect(req.Context())
	if err != nil {
		if cause := endOf(req.Context()); cause != nil {
			err = cause
		}
		if req.Body != nil {
			req.Body.Close()
		}
		return nil, err
	}
	return (&exchange{transport: t, conn: c, req: req}).run()
}

// endOf returns why ctx has ended, or nil. A dial can notice a deadline a moment
// before the context does.
func endOf(ctx context.Context) error {
	if deadline, ok := ctx.Deadline(); ok && !time.Now().Before(deadline) {
		<-ctx.Done()
	}
	return context.Cause(ctx)
}

// isRepeatable reports whether sending req a second time can do no harm.
func isRepeatable(req *http.Request) bool {
	switch req.Method {
	case http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace:
		return req.Body == nil
	}
	return false
}
