package h2

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tailmoor/tailmoor/proxy/internal/upstream"
)

// maxInterim is how many 1xx responses may wait for a slow client. More are dropped.
const maxInterim = 8

// exchange is one request and its response on one stream. It is also the body of
// that response.
type exchange struct {
	conn *conn
	req  *http.Request
	// upload is nil if the request has no body.
	upload *upload
	// sent is set once the request's headers are written, and heard by the first
	// frame of an answer.
	sent, heard atomic.Bool
	// written is closed when all of the request is sent.
	written chan struct{}
	interim chan interim

	// cancel ends the library's part, which has a context of its own.
	cancel  context.CancelFunc
	unwatch func() bool
	body    io.ReadCloser
	ended   sync.Once
}

type interim struct {
	status int
	header http.Header
}

type outcome struct {
	resp *http.Response
	err  error
}

func newExchange(c *conn, req *http.Request) *exchange {
	return &exchange{conn: c, req: req, written: make(chan struct{}), interim: make(chan interim, maxInterim)}
}

// run uses the stream that is reserved on conn. If it fails before the request
// is sent, the request's body is untouched.
func (x *exchange) run(target *url.URL, headerTimeout time.Duration, expects bool) (*http.Response, error) {
	out := x.outbound(target)
	if expects {
		// If the client is gone, reading its body says so.
		_ = upstream.RelayInterim(x.req, http.StatusContinue, nil)
	}
	done := make(chan outcome, 1)
	go func() {
		resp, err := x.roundTrip(out)
		done <- outcome{resp, err}
	}()
	resp, err := x.await(done, headerTimeout)
	if err != nil {
		if errors.Is(err, upstream.ErrHeaderTimeout) {
			x.conn.retire() // It may be dead, and would then take all requests with it.
		}
		x.end()
		return nil, err
	}
	x.conn.markAnswered()
	if resp.Body == http.NoBody {
		x.end()
	} else {
		// The library misses the end of a context while it waits to upload.
		x.unwatch = context.AfterFunc(x.req.Context(), x.end)
		resp.Body = x
	}
	return resp, nil
}

func (x *exchange) outbound(target *url.URL) *http.Request {
	var ctx context.Context
	ctx, x.cancel = context.WithCancel(httptrace.WithClientTrace(context.Background(), &httptrace.ClientTrace{
		WroteHeaders:         func() { x.sent.Store(true) },
		WroteRequest:         x.wroteRequest,
		GotFirstResponseByte: func() { x.heard.Store(true) },
		Got1xxResponse:       x.queueInterim,
	}))
	out := x.req.WithContext(ctx)
	out.URL = target
	out.RequestURI = ""
	if x.req.Body != nil {
		x.upload = &upload{body: x.req.Body}
		out.Body = x.upload
	}
	return out
}

func (x *exchange) wroteRequest(httptrace.WroteRequestInfo) {
	upstream.NoteSent(x.req)
	close(x.written)
}

// queueInterim runs on the goroutine that reads for all streams, so it never waits.
func (x *exchange) queueInterim(status int, header textproto.MIMEHeader) error {
	switch status {
	case http.StatusContinue:
	case http.StatusSwitchingProtocols:
		return errors.New("HTTP/2 has no status 101")
	default:
		select {
		case x.interim <- interim{status, http.Header(header)}:
		default:
		}
	}
	return nil
}

// roundTrip returns a response that has http.NoBody if nothing follows its headers.
func (x *exchange) roundTrip(out *http.Request) (*http.Response, error) {
	resp, err := x.conn.client.RoundTrip(out)
	if err != nil {
		return nil, fmt.Errorf("the backend sent no response: %w", err)
	}
	x.body = resp.Body
	switch {
	case resp.StatusCode < http.StatusOK || resp.StatusCode > 999:
		return nil, fmt.Errorf("malformed status %d", resp.StatusCode)
	case out.Method == http.MethodHead,
		resp.StatusCode == http.StatusNoContent,
		resp.StatusCode == http.StatusNotModified:
		resp.Body = http.NoBody
	case resp.ContentLength == 0:
		// Only the end of the stream tells whether there are trailers.
		defer context.AfterFunc(out.Context(), x.end)()
		if _, err := io.Copy(io.Discard, resp.Body); err != nil {
			return nil, fmt.Errorf("read the response: %w", err)
		}
		if len(resp.Trailer) == 0 {
			resp.Body = http.NoBody
		}
	}
	return resp, nil
}

// await relays interim responses until the final one. roundTrip has returned
// when it does.
func (x *exchange) await(done <-chan outcome, headerTimeout time.Duration) (*http.Response, error) {
	var (
		ctx     = x.req.Context()
		written = x.written
		overdue <-chan time.Time
		err     error
	)
	for err == nil {
		select {
		case result := <-done:
			for len(x.interim) > 0 && result.err == nil {
				result.err = x.relay(<-x.interim)
			}
			return result.resp, result.err
		case early := <-x.interim:
			err = x.relay(early)
		case <-written:
			written = nil
			if headerTimeout > 0 {
				overdue = time.After(headerTimeout)
			}
		case <-overdue:
			err = upstream.ErrHeaderTimeout
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
	}
	x.cancel()
	<-done
	return nil, err
}

func (x *exchange) relay(early interim) error {
	return upstream.RelayInterim(x.req, early.status, early.header)
}

// end gives up what is left of both bodies. Any goroutine may call it, and none
// returns before it is done.
func (x *exchange) end() {
	x.ended.Do(func() {
		x.cancel() // First, or closing the body waits for the backend.
		if x.body != nil {
			x.body.Close()
		}
		if x.upload != nil {
			x.upload.Close()
			if x.sent.Load() {
				x.req.Body.Close()
			}
		}
		x.conn.release()
	})
}

// Read reads the response's body.
func (x *exchange) Read(p []byte) (int, error) {
	n, err := x.body.Read(p)
	if err == nil || err == io.EOF {
		return n, err
	}
	if cause := context.Cause(x.req.Context()); cause != nil {
		return n, cause
	}
	return n, fmt.Errorf("read the response body: %w", err)
}

// Close drops what is left of the response's body.
func (x *exchange) Close() error {
	x.unwatch()
	x.end()
	return nil
}
