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

var errRequestTimeout = errors.New("the request timeout ran out")

// forward sends a request to one of the route's backends, within the route's limits.
func (x *exchange) forward(ctx context.Context, route *route, target string) {
	chosen := x.choose(route)
	x.record.Backend = chosen.backend.name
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
	x.relay(ctx, route, chosen, x.outbound(ctx, route, target))
}

// relay sends out, and passes its response on.
func (x *exchange) relay(ctx context.Context, route *route, chosen choice, out *outRequest) {
	x.yieldIfBusy()
	resp, release, err := x.roundTrip(ctx, route, chosen, &out.Request)
	if err != nil {
		x.fail(route, err)
		return
	}
	defer release()
	if resp.ProtoMajor == 1 {
		defer out.recycle() // The HTTP/2 library may hold on to a request.
	}
	defer resp.Body.Close()
	route.health.Succeeded()
	switch {
	case resp.StatusCode == http.StatusSwitchingProtocols:
		x.tunnel(resp, route.readTimeout)
	case x.overdue():
		x.fail(route, errRequestTimeout)
	default:
		if !x.deadline.IsZero() {
			// The context frees the backend, and this a write to a stalled client.
			x.setWriteDeadline(x.deadline)
		}
		x.respond(resp)
	}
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
	case errors.Is(err, upstream.ErrHeaderTimeout), errors.Is(err, errSendTimeout):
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
