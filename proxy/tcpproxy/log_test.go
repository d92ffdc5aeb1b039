package tcpproxy_test

import (
	"context"
	"net"
	"testing"

	"github.com/tailmoor/tailmoor/proxy"
	"github.com/tailmoor/tailmoor/proxy/internal/proxytest"
	"github.com/tailmoor/tailmoor/proxy/tcpproxy"
)

func TestAnOutageAndItsEndAreLoggedOnceAcrossUpdates(t *testing.T) {
	o := &proxytest.Outage{Address: tcpBackend(t, func(*net.TCPConn) {})}
	l := listen(t)
	dest := proxy.Destination{
		Target: "db",
		Dial:   func(ctx context.Context) (net.Conn, error) { return o.Dial(ctx, "tcp", "") },
	}
	records := make(chan proxy.ConnRecord, 1)
	served := make(chan error, 1)
	f := tcpproxy.NewForwarder(
		dest,
		tcpproxy.Options{Logger: o.Logger(), Observe: func(r proxy.ConnRecord) { records <- r }},
	)
	go func() { served <- f.Serve(l) }()
	o.ExpectOneTransition(t, func() { f.Update(dest) }, func() {
		// The reset of a failed dial may come before Dial returns.
		if c, err := net.Dial("tcp", l.Addr().String()); err == nil {
			c.Close()
		}
		receive(t, "a record", records)
	})
	check(t, f.Shutdown(t.Context()))
	check(t, receive(t, "Serve to return", served))
}
