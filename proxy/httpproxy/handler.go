package httpproxy

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptrace"
	"strings"
	"time"

	"github.com/tailmoor/tailmoor/proxy/access"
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
	errUnknownHost    = errors.New("the name is not served here")
	errVacatedPort    = errors.New("the port is no longer served")
	errNoRoute        = errors.New("no route has the path")
	errConnect        = errors.New("CONNECT is not served")
	errRequestTimeout = errors.New("the request timeout ran out")
)

// exchange is one request on its way through the proxy.
type exchange struct {
	w    http.ResponseWriter
	in   *http.Request
	conn *frontConn
	// name is the Host as it is looked up.
	name string
	// identity is nil unless the backend is to be told who calls.
	identity http.Header
	permit   permit
	// body is nil if the request has none.
	body  *requestBody
	start time.Time
	// deadline is zero without a request timeout.
	deadline time.Time
	trace    httptrace.ClientTrace

	record RequestRecord
	// aborted is set if the response must not look whole to the client.
	aborted bool
	// busy is set if requests are coming in faster than they are served.
	busy bool
}

func (s *Server) handle(w http.ResponseWriter, in *http.Request) {
	if !s.work.Enter() {
		panic(http.ErrAbortHandler)
	}
	defer s.work.Leave()

	x := &exchange{w: w, in: in, conn: frontConnOf(in.Context()), body: newRequestBody(w, in), start: time.Now()}
	defer x.permit.release() // In case of a panic.
	x.prepare(&s.arrivals)
	// An HTTP/1 connection has one request at a time, so its context will do.
	ctx := in.Context()
	x.permit.cancel = x.conn.cancel
	if in.ProtoMajor == 2 {
		ctx, x.permit.cancel = context.WithCancelCause(ctx)
		defer x.permit.cancel(nil)
	}
	if x.beginStream() {
		defer x.endStream()
		if route, target := s.route(x); route != nil {
			x.forward(ctx, route, target)
		}
	}
	if x.permit.release() {
		x.abort(access.ErrEnded)
	}
	if x.body != nil {
		x.body.Close()
		x.record.BytesIn = x.body.read.Load()
	}
	if s.opts.Observe != nil {
		s.opts.Observe(x.finalRecord())
	}
	if x.aborted {
		panic(http.ErrAbortHandler)
	}
	x.yieldIfBusy() // net/http is about to write the end of the response.
}

// route decides where a request goes, and with what request target. If nowhere,
// it answers the client and returns nil.
func (s *Server) route(x *exchange) (*route, string) {
	if x.in.Method == http.MethodConnect {
		x.refuse(http.StatusMethodNotAllowed, errConnect)
		return nil, ""
	}
	target, err := requestTarget(x.in)
	if err != nil {
		x.refuse(http.StatusBadRequest, err)
		return nil, ""
	}
	x.record.Path, _, _ = strings.Cut(target, "?")
	x.name = hostName(x.in.Host)
	rechecks := s.rechecks.Load()
	table := s.routes.Load()
	if !x.conn.plaintext && table.vacated[x.conn.port] {
		x.w.Header()["Connection"] = valueClose // In HTTP/2, a graceful GOAWAY.
		x.refuse(http.StatusMisdirectedRequest, errVacatedPort)
		return nil, ""
	}
	site := table.lookup(x.name)
	if site == nil || !s.opts.Certificate.covers(x.name) {
		x.refuse(http.StatusMisdirectedRequest, errUnknownHost)
		return nil, ""
	}
	x.record.Target = site.target
	if x.conn.plaintext {
		s.redirect(x, site, target)
		return nil, ""
	}
	if err := s.authorize(x, site, rechecks); err != nil {
		x.refuse(http.StatusForbidden, err)
		return nil, ""
	}
	route, err := site.routeFor(x.record.Path)
	if err != nil {
		x.refuse(http.StatusBadRequest, err)
	} else if route == nil {
		x.refuse(http.StatusNotFound, errNoRoute)
	}
	return route, target
}

func (x *exchange) forward(ctx context.Context, route *route, target string) {
	if x.body != nil && x.in.ProtoMajor == 1 && route.pool != nil && route.pool.http2 {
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
	out := x.outbound(ctx, target)
	transport, release := x.conn.transportFor(ctx, route, out.Header)
	defer release()
	x.yieldIfBusy()
	resp, err := transport.RoundTrip(&out.Request)
	if err != nil {
		x.fail(route, err)
		return
	}
	if resp.ProtoMajor == 1 {
		defer out.recycle() // The HTTP/2 library may hold on to a request.
	}
	defer resp.Body.Close()
	route.health.Succeeded()
	switch {
	case resp.StatusCode == http.StatusSwitchingProtocols:
		x.tunnel(resp)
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
	case errors.Is(err, upstream.ErrRequestBody):
		x.refuse(http.StatusBadRequest, err)
	case errors.Is(err, errRequestTimeout):
		x.refuse(http.StatusGatewayTimeout, err)
	case errors.Is(err, upstream.ErrHeaderTimeout):
		route.health.Failed(err)
		x.refuse(http.StatusGatewayTimeout, err)
	default:
		route.health.Failed(err)
		x.refuse(http.StatusBadGateway, err)
	}
}

// setWriteDeadline can fail only on a closed connection, which a write reports.
func (x *exchange) setWriteDeadline(t time.Time) {
	_ = http.NewResponseController(x.w).SetWriteDeadline(t)
}

func (x *exchange) finalRecord() RequestRecord {
	r := x.record
	r.Peer = x.in.RemoteAddr
	r.Proto = x.in.Proto
	r.Method = x.in.Method
	r.Host = x.in.Host
	r.Duration = time.Since(x.start)
	return r
}
