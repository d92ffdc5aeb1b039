package upstream

import (
	"context"
	"errors"
	"math"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"time"
)

const (
	// IdleTimeout is how long a connection is kept without a request.
	IdleTimeout = time.Minute
	// restBeforeUnsafe is the longest that a connection may have rested to carry
	// a request that cannot be sent twice. A backend may close an idle connection
	// just as a request sets out, and nothing then tells whether the request ran.
	// Staying well short of any server's idle timeout avoids the question.
	restBeforeUnsafe = 500 * time.Millisecond
	// WatchDelay is how long a request without a body runs before the proxy starts to
	// watch whether its client is still there. Most are over by then.
	WatchDelay = 50 * time.Millisecond
	// MaxHeadSize bounds the headers of one response.
	MaxHeadSize = 1 << 20
)

var (
	// ErrHeaderTimeout means that a transport's HeaderTimeout ran out.
	ErrHeaderTimeout = errors.New("the backendRequest timeout ran out before the response headers")
	// ErrRequestBody wraps a failure to read the body of the request.
	ErrRequestBody = errors.New("read the request body")
)

// IsRepeatable reports whether sending req a second time can do no harm.
func IsRepeatable(req *http.Request) bool {
	switch req.Method {
	case http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace:
		return req.Body == nil
	}
	return false
}

// MaxIdle returns how long a connection is kept without a request.
func (e Endpoint) MaxIdle() time.Duration {
	if e.Dedicated {
		return math.MaxInt64
	}
	return IdleTimeout
}

// MaxRest returns how long a connection may have been idle to carry req.
func (e Endpoint) MaxRest(req *http.Request) time.Duration {
	if e.Dedicated || e.Lasting || IsRepeatable(req) {
		return e.MaxIdle()
	}
	return restBeforeUnsafe
}

// UnsentError means that no connection could be made. The request's body is
// untouched and still open, and the request may be tried on another endpoint.
type UnsentError struct{ Err error }

func (e *UnsentError) Error() string { return e.Err.Error() }

func (e *UnsentError) Unwrap() error { return e.Err }

// Unsent returns what lies behind err, a failure to connect for req.
func Unsent(req *http.Request, err error) error {
	if EndOf(req.Context()) != nil {
		return GiveUp(req, err)
	}
	return &UnsentError{Err: err}
}

// GiveUp closes the body of req, and returns what lies behind err.
func GiveUp(req *http.Request, err error) error {
	if req.Body != nil {
		req.Body.Close()
	}
	if cause := EndOf(req.Context()); cause != nil {
		return cause
	}
	return err
}

// Body is a request's body that wants to know when no more of it will be written.
type Body interface{ Sent() }

// NoteSent tells the body of req so, if it is a [Body].
func NoteSent(req *http.Request) {
	if body, ok := req.Body.(Body); ok {
		body.Sent()
	}
}

// EndOf returns why ctx has ended, or nil. A dial can notice a deadline a moment
// before the context does.
func EndOf(ctx context.Context) error {
	if deadline, ok := ctx.Deadline(); ok && !time.Now().Before(deadline) {
		<-ctx.Done()
	}
	return context.Cause(ctx)
}

// RelayInterim hands a 1xx response to the trace in the context of req.
func RelayInterim(req *http.Request, status int, header http.Header) error {
	if trace := httptrace.ContextClientTrace(req.Context()); trace != nil && trace.Got1xxResponse != nil {
		return trace.Got1xxResponse(status, textproto.MIMEHeader(header))
	}
	return nil
}
