package httpproxy

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptrace"
	"strings"
	"time"

	"github.com/tailmoor/tailmoor/proxy/access"
)

var (
	errUnknownHost   = errors.New("the name is not served here")
	errVacatedPort   = errors.New("the port is no longer served")
	errOtherListener = errors.New("the name belongs to another listener than the handshake")
	errNoRoute       = errors.New("no route has the path")
	errConnect       = errors.New("CONNECT is not served")
)

// exchange is one request on its way through the proxy.
type exchange struct {
	w    http.ResponseWriter
	in   *http.Request
	conn *frontConn
	// name is the Host as it is looked up.
	name string
	// path is as the client sent it, without the query.
	path string
	// identity is nil unless the backend is to be told who calls.
	identity http.Header
	// subject is nil unless the backend is an API server.
	subject *access.Subject
	permit  permit
	// body is nil if the request has none.
	body  *requestBody
	start time.Time
	// deadline is zero without a request timeout.
	deadline time.Time
	trace    httptrace.ClientTrace
	// reading is nil without a read timeout.
	reading *idleTimer
	// upgrade lists the protocols that the backend is offered.
	upgrade []string
	// joined is set once the backend has switched to one of them, and the client knows.
	joined *tunnel
	// filters, backend and setCookie, if set, have a part in the header of the response.
	filters   *filters
	backend   *backend
	setCookie string

	record RequestRecord
	// aborted is set if the response must not look whole to the client.
	aborted bool
}

func (s *Server) handle(w http.ResponseWriter, in *http.Request) {
	if !s.work.Enter() {
		panic(http.ErrAbortHandler)
	}
	defer s.work.Leave()

	x := &exchange{w: w, in: in, conn: frontConnOf(in.Context()), body: newRequestBody(w, in), start: time.Now()}
	defer func() {
		if x.joined == nil {
			x.permit.release() // In case of a panic.
		}
	}()
	x.conn.prepare(in.ProtoMajor, x.body != nil)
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
	if x.joined != nil {
		// A tunnel may be idle for hours, so it leaves the stack and the buffers of net/http behind.
		s.work.Add()
		s.carry(x)
		return
	}
	s.finish(x)
	if x.aborted {
		panic(http.ErrAbortHandler)
	}
}

// finish ends the exchange's permit, and reports it.
func (s *Server) finish(x *exchange) {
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
	x.path, _, _ = strings.Cut(target, "?")
	x.record.Path = x.path
	x.name = hostName(x.in.Host)
	rechecks := s.rechecks.Load()
	table := s.routes.Load()
	site := x.siteIn(table)
	if site == nil {
		return nil, ""
	}
	route := site.match(x.in, x.path)
	if route == nil {
		x.refuse(http.StatusNotFound, errNoRoute)
		return nil, ""
	}
	x.record.Target = route.target
	x.record.Source = route.source
	if err := s.authorize(x, table, route, rechecks); err != nil {
		x.refuse(http.StatusForbidden, err)
		return nil, ""
	}
	if err := site.checkMatch(route, x.in, x.path); err != nil {
		x.refuse(http.StatusBadRequest, err)
		return nil, ""
	}
	target, answered := x.filter(route, target)
	if answered {
		return nil, ""
	}
	return route, target
}

// siteIn returns the routes of the request's host, or answers the client and returns nil.
func (x *exchange) siteIn(table *routeTable) *site {
	port := table.ports[x.conn.listener]
	if port == nil {
		x.sendAway(errVacatedPort)
		return nil
	}
	if port.gatewayRules {
		return x.gatewaySiteIn(port)
	}
	l := port.fallback
	site := l.site(x.name)
	needsCertificate := !x.conn.listener.plaintext || len(l.certificates) > 0
	if site == nil || needsCertificate && l.certificate(x.name) == nil {
		x.refuse(http.StatusMisdirectedRequest, errUnknownHost)
		return nil
	}
	return site
}

func (x *exchange) gatewaySiteIn(port *port) *site {
	l := port.listener(x.name)
	if l == nil || x.name == "" {
		x.refuse(http.StatusNotFound, errUnknownHost)
		return nil
	}
	if !x.conn.listener.plaintext && x.conn.serverName != x.name && port.listener(x.conn.serverName) != l {
		x.refuse(http.StatusMisdirectedRequest, errOtherListener)
		return nil
	}
	if l.streams {
		x.sendAway(errVacatedPort)
		return nil
	}
	if err := x.checkClient(l, x.start); err != nil {
		x.sendAway(err)
		return nil
	}
	site := l.site(x.name)
	if site == nil {
		x.refuse(http.StatusNotFound, errUnknownHost)
	}
	return site
}

// sendAway has the client try again on a new connection.
func (x *exchange) sendAway(err error) {
	x.w.Header()["Connection"] = valueClose // In HTTP/2, a graceful GOAWAY.
	x.refuse(http.StatusMisdirectedRequest, err)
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
