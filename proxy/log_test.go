package proxy_test

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy"
)

// outage is a backend that is down at first, and the log of a proxy in front of it.
type outage struct {
	address string
	over    atomic.Bool
	log     bytes.Buffer
}

func (o *outage) logger() *slog.Logger { return slog.New(slog.NewTextHandler(&o.log, nil)) }

func (o *outage) dial(ctx context.Context, network, _ string) (net.Conn, error) {
	if !o.over.Load() {
		return nil, io.ErrClosedPipe
	}
	return new(net.Dialer).DialContext(ctx, network, o.address)
}

// expectOneTransition calls use, which returns once it was observed, after each update.
func (o *outage) expectOneTransition(t *testing.T, update, use func()) {
	t.Helper()
	for _, over := range []bool{false, false, true, true} {
		o.over.Store(over)
		update()
		use()
	}
	equal(t, "warnings", strings.Count(o.log.String(), "the backend is failing"), 1)
	equal(t, "recoveries", strings.Count(o.log.String(), "the backend answers again"), 1)
}

// An agent calls Update at each poll of its files, whether they have changed or not.
func TestAnOutageAndItsEndAreLoggedOnceAcrossUpdates(t *testing.T) {
	web := target(hostA, httpBackend(t, nil, says("ok")).address)
	web.Routes = []envelope.Route{{Path: "/api", PathType: envelope.PathExact, Backend: web.Backend}}
	for name, path := range map[string]string{"target": "/", "route": "/api"} {
		t.Run(name, func(t *testing.T) {
			o := &outage{address: web.Backend.Address}
			r := newRigWith(t, proxy.HTTPOptions{Dial: o.dial, Logger: o.logger()})
			o.expectOneTransition(t, func() { r.Update([]envelope.Target{web}, nil) }, func() {
				start(t, r.client(1), request(t, http.MethodGet, hostA, path, nil))
				r.record()
			})
			equal(t, "the log names a route", strings.Contains(o.log.String(), "route=/api"), name == "route")
		})
	}
	t.Run("TCP", func(t *testing.T) {
		o, l := &outage{address: tcpBackend(t, func(*net.TCPConn) {})}, listen(t)
		dest := proxy.Destination{Target: "db", Dial: func(ctx context.Context) (net.Conn, error) { return o.dial(ctx, "tcp", "") }}
		records, served := make(chan proxy.ConnRecord, 1), make(chan error, 1)
		f := proxy.NewForwarder(dest, proxy.ForwarderOptions{Logger: o.logger(), Observe: func(r proxy.ConnRecord) { records <- r }})
		go func() { served <- f.Serve(l) }()
		o.expectOneTransition(t, func() { f.Update(dest) }, func() {
			// The reset of a failed dial may come before Dial returns.
			if c, err := net.Dial("tcp", l.Addr().String()); err == nil {
				c.Close()
			}
			receive(t, "a record", records)
		})
		check(t, f.Shutdown(t.Context()))
		check(t, receive(t, "Serve to return", served))
	})
}
