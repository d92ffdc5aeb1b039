package h1

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/tailmoor/tailmoor/proxy/internal/netconn"
	"github.com/tailmoor/tailmoor/proxy/internal/upstream"
)

// continueTimeout is how long a backend may ignore Expect: 100-continue before
// the body is asked for on its behalf.
const continueTimeout = time.Second

// loginUploadTimeout is how long a 401 waits for the rest of a login step's body.
const loginUploadTimeout = 30 * time.Second

// exchange is one request and its response on one connection. It is also the
// body of that response.
type exchange struct {
	transport Transport
	conn      *conn
	req       *http.Request
	// unwatch parts conn from the context, and is false if that has aborted it.
	unwatch func() bool
	// upload is nil until the request's body starts on its way.
	upload *upload
	// heard is set by the first byte from the backend.
	heard bool

	body      io.Reader
	keepAlive bool
	released  bool
}

func (x *exchange) run() (*http.Response, error) {
	x.unwatch = context.AfterFunc(x.req.Context(), x.conn.abort)
	if timeout := x.transport.HeaderTimeout; timeout > 0 && x.req.Body == nil {
		_ = x.conn.sock.SetDeadline(time.Now().Add(timeout)) // A closed socket shows in the next call.
	}
	resp, err := x.awaitResponse()
	if err != nil {
		if netconn.IsDeadline(err) {
			err = upstream.ErrHeaderTimeout
		}
		return nil, x.fail(err)
	}
	if x.upload != nil {
		x.upload.answered()
		if resp.StatusCode == http.StatusUnauthorized && !resp.Close && x.isLoginStep() {
			x.upload.await(loginUploadTimeout)
		}
	}
	_ = x.conn.sock.SetDeadline(time.Time{}) // A closed socket shows in the next read.
	x.conn.answeredAt = time.Now()
	// If the backend meant an irregular response to end elsewhere, no other client may read the rest.
	shareable := !x.conn.irregular && !upstream.MentionsLogin(resp.Header)
	x.keepAlive = !resp.Close && (x.transport.Pool.endpoint.Dedicated || shareable)
	switch {
	case resp.StatusCode == http.StatusSwitchingProtocols:
		return x.upgrade(resp)
	case resp.Body == http.NoBody:
		x.release(true)
	default:
		x.body = resp.Body
		resp.Body = x
	}
	return resp, nil
}

// isLoginStep reports whether the request is part of a login, whose next step needs
// the same connection. That survives only if the whole body is sent, even to a
// backend that has answered already.
func (x *exchange) isLoginStep() bool { return upstream.SendsLogin(x.req.Header) }

// awaitResponse sends the request and returns the final response.
func (x *exchange) awaitResponse() (*http.Response, error) {
	if err := x.conn.writeHead(x.req); err != nil {
		return nil, fmt.Errorf("send the request: %w", err)
	}
	expects := x.req.Body != nil && httpguts.HeaderValuesContainsToken(x.req.Header["Expect"], "100-continue")
	if expects && x.isLoginStep() {
		if err := upstream.RelayInterim(x.req, http.StatusContinue, nil); err != nil {
			return nil, err
		}
	} else if expects {
		if resp, err := x.awaitContinue(); resp != nil || err != nil {
			return resp, err
		}
	}
	if x.req.Body != nil {
		x.upload = startUpload(x.conn, x.req, x.transport.HeaderTimeout)
	}
	for {
		resp, err := x.next()
		if err != nil || isFinal(resp) {
			return resp, err
		}
		if expects && resp.StatusCode == http.StatusContinue {
			continue // The client has had its one.
		}
		if err := upstream.RelayInterim(x.req, resp.StatusCode, resp.Header); err != nil {
			return nil, err
		}
	}
}

// awaitContinue holds the body back until the backend wants it. It returns a
// response if the backend answers instead.
func (x *exchange) awaitContinue() (*http.Response, error) {
	patience := time.Now().Add(continueTimeout)
	for {
		x.conn.setReadDeadline(patience)
		_, err := x.conn.br.Peek(1)
		x.conn.setReadDeadline(time.Time{})
		if netconn.IsDeadline(err) {
			return nil, upstream.RelayInterim(x.req, http.StatusContinue, nil)
		}
		if timeout := x.transport.HeaderTimeout; timeout > 0 {
			x.conn.setReadDeadline(time.Now().Add(timeout))
		}
		resp, err := x.next()
		x.conn.setReadDeadline(time.Time{})
		if err != nil || isFinal(resp) {
			return resp, err
		}
		err = upstream.RelayInterim(x.req, resp.StatusCode, resp.Header)
		if err != nil || resp.StatusCode == http.StatusContinue {
			return nil, err
		}
	}
}

func (x *exchange) next() (*http.Response, error) {
	if _, err := x.conn.br.Peek(1); err != nil {
		return nil, fmt.Errorf("the backend sent no response: %w", err)
	}
	x.heard = true
	resp, err := x.conn.readHead(x.req)
	if err != nil {
		// A line that the deadline cut short is reported as malformed.
		if x.conn.timedOut {
			err = os.ErrDeadlineExceeded
		}
		return nil, fmt.Errorf("read the response: %w", err)
	}
	return resp, nil
}

func isFinal(resp *http.Response) bool {
	return resp.StatusCode >= http.StatusOK || resp.StatusCode == http.StatusSwitchingProtocols
}

// foundClosed reports whether err is what a connection gives that the backend
// closed while it was idle.
func (x *exchange) foundClosed(err error) bool {
	return !x.heard && !errors.Is(err, upstream.ErrHeaderTimeout) && x.req.Context().Err() == nil
}

// fail gives up the connection, and returns what lies behind err.
func (x *exchange) fail(err error) error {
	if cause := context.Cause(x.req.Context()); cause != nil {
		err = cause
	} else if x.upload != nil {
		err = x.upload.blame(err)
	}
	x.release(false)
	return err
}

// release ends the upload, and pools the connection if both messages were whole.
func (x *exchange) release(whole bool) {
	if x.released {
		return
	}
	x.released = true
	reusable := x.unwatch() && whole && x.keepAlive
	if x.req.Body != nil {
		if x.upload == nil {
			x.req.Body.Close()
			reusable = false
		} else if !x.upload.stop() {
			reusable = false
		}
	}
	if reusable {
		x.transport.Pool.put(x.conn)
	} else {
		x.conn.abort()
	}
}

// Read reads the response's body.
func (x *exchange) Read(p []byte) (int, error) {
	if x.released {
		if x.body == nil {
			return 0, io.EOF
		}
		return 0, http.ErrBodyReadAfterClose
	}
	n, err := x.body.Read(p)
	if errors.Is(err, io.EOF) {
		x.body = nil
		x.release(true)
	} else if err != nil {
		err = x.fail(fmt.Errorf("read the response body: %w", err))
	}
	return n, err
}

// Buffered returns how many bytes after the response's headers have arrived unread.
func (x *exchange) Buffered() int {
	if x.released {
		return 0
	}
	return x.conn.br.Buffered()
}

// Close drops what is left of the response's body. It must not run beside a Read.
func (x *exchange) Close() error {
	x.release(false)
	return nil
}
