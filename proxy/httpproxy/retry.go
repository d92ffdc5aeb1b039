package httpproxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/tailmoor/tailmoor/proxy/internal/upstream"
)

// readAhead takes in a short body of known length before the first attempt. A backend that
// answers without reading it would otherwise leave too little to send again.
func (x *exchange) readAhead(ctx context.Context) (content []byte, err error) {
	if x.body == nil || x.body.recording == nil || x.in.ContentLength < 0 || x.body.trailer != nil {
		return nil, nil
	}
	size := int(x.in.ContentLength)
	if !x.conn.server.recordings.take(size) {
		return nil, nil
	}
	// The recording would be a second copy, so it only passes this one on to the mirrors.
	recording := x.body.recording
	x.body.recording = nil
	closed := make(chan struct{})
	unwatch := context.AfterFunc(ctx, func() {
		defer close(closed)
		x.body.Close()
	})
	content = make([]byte, size)
	_, err = io.ReadFull(x.body, content)
	if !unwatch() {
		<-closed // Close uses the response writer, which must not outlive the handler.
	}
	x.body.Sent()
	x.body.recording = recording
	x.conn.server.recordings.give(size)
	if cause := context.Cause(ctx); cause != nil {
		return nil, cause
	} else if err != nil {
		return nil, fmt.Errorf("%w: %w", upstream.ErrRequestBody, err)
	}
	recording.add(content, true)
	if kept, ok := recording.complete(); ok {
		return kept, nil
	}
	return content, nil
}

// retrying makes attempts until one has answered the client.
func (x *exchange) retrying(ctx context.Context, r *route, chosen choice, target string) {
	content, err := x.readAhead(ctx)
	if err != nil {
		x.fail(r, err)
		return
	}
	recorded := content != nil
	for left := r.retry.Attempts; ; left-- {
		a := attempt{choice: chosen, target: target, content: content, recorded: recorded, mayRetry: left > 0}
		if x.attempt(ctx, r, a) {
			return
		}
		select {
		case <-time.After(time.Duration(r.retry.Backoff)):
		case <-ctx.Done():
			x.fail(r, context.Cause(ctx))
			return
		}
		if x.body != nil && !recorded {
			content, recorded = x.body.recording.complete()
		}
		x.setCookie = ""
		chosen = x.next(chosen)
	}
}

// next stays with the backend, and prefers another endpoint unless the client is bound to this one.
func (x *exchange) next(c choice) choice {
	group := c.backend.group
	last := c.member
	c.member = cmp.Or(x.loggedIn(c.backend), x.namedByCookie(c.backend))
	if c.member == nil {
		c.member = group.Pick([]*member{last})
	}
	if c.member == nil {
		c.member = group.Pick(nil)
	}
	return c
}

// retries reports whether an attempt with this outcome is followed by another. ctx is that of the whole request.
func (x *exchange) retries(ctx context.Context, r *route, a attempt, resp *http.Response, err error) bool {
	switch {
	case !a.mayRetry, a.backend.err != nil, ctx.Err() != nil:
		return false
	case errors.Is(err, upstream.ErrRequestBody), errors.Is(err, errBodyTooLarge):
		return false
	case err == nil && !slices.Contains(r.retry.Codes, uint16(resp.StatusCode)):
		return false
	case x.body == nil, a.recorded:
		return true
	}
	_, whole := x.body.recording.complete()
	untouched := err != nil && x.body.state.Load() == bodyOpen && x.body.read.Load() == 0
	return whole || untouched
}
