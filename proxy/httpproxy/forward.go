package httpproxy

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptrace"
	"time"

	"github.com/tailmoor/tailmoor/proxy/access"
	"github.com/tailmoor/tailmoor/proxy/balance"
	"github.com/tailmoor/tailmoor/proxy/internal/upstream"
	"github.com/tailmoor/tailmoor/proxy/internal/work"
)

const (
	// statusClientGone is recorded, never sent. The number is nginx's.
	statusClientGone = 499
	// refusalGrace is how long a client has to take a 504.
	refusalGrace = 5 * time.Second
)

var (
	errRequestTimeout = errors.New("the request timeout ran out")
	errAttemptTimeout = errors.New("the attempt timeout ran out")
)

// forward sends a request to one of the route's backends, within the route's limits.
func (x *exchange) forward(ctx context.Context, route *route, target string) {
	chosen := x.choose(route)
	x.backend = chosen.backend
	x.record.Backend = chosen.backend.name
	if chosen.backend.status != 0 {
		x.answerFixed(chosen.backend.status)
		return
	}
	if lease := chosen.backend.lease; lease != nil {
		defer context.AfterFunc(lease, x.revoke)()
	}
	if x.body != nil && x.in.ProtoMajor == 1 && chosen.backend.http2 {
		// The HTTP/2 library closes the body while the response is still on its way.
		detached, release := x.body.detachedContext()
		defer release()
		ctx = detached
	}
	x.trace.Got1xxResponse = x.relayInterim
	ctx = httptrace.WithClientTrace(ctx, &x.trace)
	if route.requestTimeout > 0 {
		x.deadline = x.start.Add(route.requestTimeout)
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadlineCause(ctx, x.deadline, errRequestTimeout)
		defer cancel()
		x.setWriteDeadline(x.deadline.Add(refusalGrace))
	}
	if route.readTimeout > 0 || route.sendTimeout > 0 && x.body != nil {
		var cancel context.CancelCauseFunc
		ctx, cancel = context.WithCancelCause(ctx)
		defer cancel(nil)
		x.reading = newIdleTimer(route.readTimeout, cancel, errReadTimeout)
		if x.body != nil {
			x.body.sending = newIdleTimer(route.sendTimeout, cancel, errSendTimeout)
			defer x.body.sending.stop()
		}
	}
	if x.body != nil {
		x.body.limit = route.filters.maxBodyBytes
	}
	if route.retry != nil || len(route.mirrors) > 0 {
		defer x.startRecording().drop()
		x.mirror(route, target)
	}
	if route.retry != nil {
		x.retrying(ctx, route, chosen, target)
	} else {
		x.attempt(ctx, route, attempt{choice: chosen, target: target})
	}
}

// attempt is one request to a backend.
type attempt struct {
	choice
	target string
	// content takes the place of the client's body if recorded is set.
	content            []byte
	recorded, mayRetry bool
}

// attempt sends the request and passes its response on, or returns false if it is to be sent again.
func (x *exchange) attempt(whole context.Context, route *route, a attempt) (answered bool) {
	ctx := whole
	if route.attemptTimeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(whole, route.attemptTimeout, errAttemptTimeout)
		defer cancel()
	}
	out := x.outbound(ctx, route, a.backend, a.target)
	if a.recorded {
		replay(out, a.content)
	}
	resp, release, err := x.roundTrip(ctx, route, a.choice, out)
	if err != nil {
		if x.retries(whole, route, a, nil, err) {
			return false
		}
		x.fail(route, err)
		return true
	}
	defer release()
	route.health.Succeeded()
	if resp.StatusCode == http.StatusSwitchingProtocols {
		x.switchProtocols(resp, route.readTimeout)
		return true
	}
	defer resp.Body.Close()
	switch {
	case x.overdue():
		x.fail(route, errRequestTimeout)
	case x.retries(whole, route, a, resp, nil):
		return false
	default:
		if route.attemptTimeout > 0 {
			x.deadline, _ = ctx.Deadline()
		}
		if !x.deadline.IsZero() {
			// The context frees the backend, and this a write to a stalled client.
			x.setWriteDeadline(x.deadline)
		}
		x.respond(resp)
	}
	return true
}

func (x *exchange) overdue() bool {
	return !x.deadline.IsZero() && !time.Now().Before(x.deadline)
}

// fail answers a request that got no response.
func (x *exchange) fail(route *route, err error) {
	switch {
	case x.permit.over.Load():
		x.record.Status = http.StatusForbidden
		x.abort(access.ErrEnded)
	case errors.Is(err, context.Canceled), errors.Is(err, work.ErrShutDown):
		x.record.Status = statusClientGone
		x.abort(err)
	case errors.Is(err, errBodyTooLarge):
		x.refuse(http.StatusRequestEntityTooLarge, err)
	case errors.Is(err, upstream.ErrRequestBody):
		x.refuse(http.StatusBadRequest, err)
	case errors.Is(err, errRequestTimeout):
		x.refuse(http.StatusGatewayTimeout, err)
	case errors.Is(err, upstream.ErrHeaderTimeout) && route.headerTimeout == route.readTimeout:
		route.health.Failed(errReadTimeout)
		x.refuse(http.StatusGatewayTimeout, errReadTimeout)
	case errors.Is(err, upstream.ErrHeaderTimeout), errors.Is(err, errSendTimeout), errors.Is(err, errAttemptTimeout):
		route.health.Failed(err)
		x.refuse(http.StatusGatewayTimeout, err)
	case errors.Is(err, balance.ErrNoEndpoint):
		route.health.Failed(err)
		x.refuse(http.StatusServiceUnavailable, err)
	default:
		route.health.Failed(err)
		x.refuse(http.StatusBadGateway, err)
	}
}
