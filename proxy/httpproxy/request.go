package httpproxy

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"
)

// Header values that all requests share and nothing changes.
var (
	valueHTTP     = []string{"http"}
	valueHTTPS    = []string{"https"}
	valueTrailers = []string{"trailers"}
	valueUpgrade  = []string{"Upgrade"}
	valueClose    = []string{"close"}
	valueZero     = []string{"0"}
)

var (
	errBadMethod = errors.New("the method is not a token")
	errBadTarget = errors.New("the request target is malformed")
)

// requestTarget returns the target for the backend: the client's own bytes, less
// the scheme and host of an absolute one. HTTP/2 lets through a method or path
// that would break a request line, so both are checked here.
func requestTarget(in *http.Request) (string, error) {
	target := in.RequestURI
	switch {
	case !httpguts.ValidHeaderFieldName(in.Method):
		return "", errBadMethod
	case strings.ContainsFunc(target, func(r rune) bool { return r <= ' ' || r == 0x7f }):
		return "", errBadTarget
	case strings.HasPrefix(target, "/"), target == "*" && in.Method == http.MethodOptions:
		return target, nil
	case in.URL.Scheme != "https" && in.URL.Scheme != "http", in.URL.Host == "", in.URL.User != nil:
		return "", errBadTarget
	}
	_, rest, _ := strings.Cut(target, "://")
	switch i := strings.IndexAny(rest, "/?"); {
	case i < 0 && in.Method == http.MethodOptions:
		return "*", nil
	case i < 0:
		return "/", nil
	case rest[i] == '?':
		return "/" + rest[i:], nil
	default:
		return rest[i:], nil
	}
}

// outbound builds the request for the backend. Nothing of the client's reaches
// it except through here.
func (x *exchange) outbound(ctx context.Context, route *route, to *backend, target string) *http.Request {
	in := x.in
	header := make(http.Header, len(in.Header)+3)
	copyRequestFields(header, in.Header, in.Header["Connection"])
	route.filters.request.editRequest(header)
	to.request.editRequest(header)
	maps.Copy(header, x.identity)
	if route.kubernetes {
		impersonate(header, x.subject, to.authorization)
	}
	header["X-Forwarded-For"] = x.conn.forwardedFor
	header["X-Forwarded-Host"] = []string{in.Host}
	header["X-Forwarded-Proto"] = x.conn.scheme()
	if httpguts.HeaderValuesContainsToken(in.Header["Te"], "trailers") {
		header["Te"] = valueTrailers
	}
	if x.upgrade = upgradeOffer(in); x.upgrade != nil {
		header["Connection"] = valueUpgrade
		header["Upgrade"] = []string{strings.Join(x.upgrade, ", ")}
		spellWebSocket(header)
	}
	if !in.ProtoAtLeast(1, 1) {
		delete(header, "Expect") // HTTP/1.0 has no interim responses.
	}
	if in.ProtoMajor == 2 && x.body == nil && expectsBody(in.Method) {
		header["Content-Length"] = valueZero // It is how HTTP/1.1 says END_STREAM.
	}
	out := http.Request{
		Method: in.Method, RequestURI: target, URL: in.URL, Host: cmp.Or(route.filters.rewrite.Host, in.Host),
		Header: header, ContentLength: in.ContentLength,
	}
	if x.body != nil {
		out.Body = x.body
	}
	if x.body != nil && !route.kubernetes {
		out.Trailer = x.body.trailer
	}
	return out.WithContext(ctx)
}

func expectsBody(method string) bool {
	return method == http.MethodPost || method == http.MethodPut || method == http.MethodPatch
}

// requestBody is the client's body as a transport sees it. It counts, filters
// the trailers, and can be closed while a Read is blocked.
type requestBody struct {
	in *http.Request
	w  http.ResponseWriter
	// trailer is nil unless the body can have trailers.
	trailer http.Header
	read    atomic.Int64
	state   atomic.Int32
	// limit is the most that may be read, or zero.
	limit int64
	// sending runs between two reads, which is while the backend is being written to.
	sending *idleTimer
	// recording is nil unless a retry or a mirror needs a copy.
	recording *recording
	// cancel is nil unless detachedContext was called.
	cancel context.CancelCauseFunc
}

// The states of a requestBody. It leaves the first one once.
const (
	bodyOpen int32 = iota
	bodyDrained
	bodyAbandoned
)

// newRequestBody returns nil if in has no body.
func newRequestBody(w http.ResponseWriter, in *http.Request) *requestBody {
	if in.ContentLength == 0 && len(in.Trailer) == 0 {
		return nil
	}
	b := &requestBody{in: in, w: w}
	if in.ContentLength < 0 || len(in.Trailer) > 0 {
		b.trailer = http.Header{}
		copyRequestTrailers(b.trailer, in)
	}
	// Without this, net/http swallows the rest of the body when the response
	// begins. Both of its writers support it.
	_ = http.NewResponseController(w).EnableFullDuplex()
	return b
}

func (b *requestBody) Read(p []byte) (int, error) {
	if b.state.Load() == bodyAbandoned {
		return 0, http.ErrBodyReadAfterClose
	}
	b.sending.stop()
	n, err := b.in.Body.Read(p)
	if total := b.read.Add(int64(n)); b.limit > 0 && total > b.limit {
		return 0, errBodyTooLarge
	}
	b.sending.restart()
	if err == io.EOF {
		if b.trailer != nil {
			copyRequestTrailers(b.trailer, b.in)
		}
		b.state.CompareAndSwap(bodyOpen, bodyDrained)
	} else if err != nil && b.cancel != nil {
		b.cancelIfClientLeft() // Before the error can be taken for a malformed body.
	}
	if b.recording != nil {
		b.recording.add(p[:n], err == io.EOF || b.trailer == nil && b.read.Load() == b.in.ContentLength)
	}
	return n, err
}

// Sent implements [upstream.Body].
func (b *requestBody) Sent() { b.sending.stop() }

// detachedContext returns a context for an HTTP/1 request that ends when the client
// leaves, but not when the body is closed. net/http takes a Read that Close has
// interrupted for the end of the connection, and cancels the request's own context.
func (b *requestBody) detachedContext() (ctx context.Context, release func()) {
	ctx, b.cancel = context.WithCancelCause(frontConnOf(b.in.Context()).ctx)
	unwatch := context.AfterFunc(b.in.Context(), func() {
		b.cancelIfClientLeft()
		// From here on nothing would tell that the client has left.
		select {
		case <-ctx.Done():
		case <-time.After(lingerTime):
			b.cancel(context.Canceled)
		}
	})
	return ctx, func() {
		unwatch()
		b.cancel(nil)
	}
}

func (b *requestBody) cancelIfClientLeft() {
	if cause := context.Cause(b.in.Context()); cause != nil && b.state.Load() != bodyAbandoned {
		b.cancel(cause)
	}
}

// Close gives up on what is unread. In HTTP/1.1 that spoils the connection.
func (b *requestBody) Close() error {
	if !b.state.CompareAndSwap(bodyOpen, bodyAbandoned) {
		return nil
	}
	if b.in.ProtoMajor == 2 {
		return b.in.Body.Close()
	}
	// The body's own Close would wait for a Read, and then read on.
	frontConnOf(b.in.Context()).linger.Store(true)
	return http.NewResponseController(b.w).SetReadDeadline(time.Unix(1, 0))
}

// spoilsConnection reports whether no request can be promised after this one.
func (b *requestBody) spoilsConnection() bool {
	return b != nil && b.in.ProtoMajor == 1 && b.state.Load() != bodyDrained
}
