package httpproxy

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tailmoor/tailmoor/proxy/internal/upstream"
	"github.com/tailmoor/tailmoor/test/pki"
)

// pipeListener accepts the connections that its dial makes.
type pipeListener struct {
	conns  chan net.Conn
	closed sync.Once
	dials  atomic.Int32
}

func (l *pipeListener) dial(context.Context, string, string) (net.Conn, error) {
	l.dials.Add(1)
	client, server := net.Pipe()
	l.conns <- server
	return client, nil
}

func (l *pipeListener) Accept() (net.Conn, error) {
	if conn, open := <-l.conns; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (l *pipeListener) Close() error {
	l.closed.Do(func() { close(l.conns) })
	return nil
}

func (*pipeListener) Addr() net.Addr { return &net.TCPAddr{} }

func TestOneConnectionToAnAPIServerOutlastsAnyPause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ca := pki.NewCA("cluster")
		var token atomic.Value
		server := &http.Server{
			IdleTimeout: 90 * time.Second,
			TLSConfig:   &tls.Config{Certificates: []tls.Certificate{ca.Issue("api.test").TLS}},
			Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				token.Store(r.Header.Get("Authorization"))
			}),
		}
		listener := &pipeListener{conns: make(chan net.Conn)}
		go func() { _ = server.ServeTLS(listener, "", "") }()
		defer server.Close()
		g := new(group)
		g.authorization.Store(&[]string{"Bearer first"})
		config := &tls.Config{RootCAs: ca.Pool(), ServerName: "api.test", NextProtos: []string{"h2"}}
		p := g.newKubernetesPool(upstream.Endpoint{Dial: listener.dial, TLS: config})
		defer p.Retire()

		time.Sleep(5 * time.Minute)
		g.authorization.Store(&[]string{"Bearer second"})
		time.Sleep(5*time.Minute + 20*time.Second)
		if got := token.Load(); got != "Bearer second" {
			t.Errorf("the connection is kept with %q", got)
		}
		write := &http.Request{Method: http.MethodDelete, RequestURI: "/pod", Host: "api.test", Header: http.Header{}}
		resp, err := p.roundTrip(write.WithContext(t.Context()), 0)
		if err != nil {
			t.Fatal(err)
		}
		resp.Body.Close()
		if dials := listener.dials.Load(); dials != 1 {
			t.Errorf("%d connections were made, want 1", dials)
		}
	})
}
