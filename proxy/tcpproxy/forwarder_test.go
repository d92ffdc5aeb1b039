package tcpproxy_test

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/proxy"
	"github.com/tailmoor/tailmoor/proxy/httpproxy"
	"github.com/tailmoor/tailmoor/proxy/internal/proxytest"
	"github.com/tailmoor/tailmoor/proxy/tcpproxy"
)

type forwarder struct {
	*tcpproxy.Forwarder
	address string
	records chan proxy.ConnRecord
}

func to(address string) proxy.Destination {
	return proxy.Destination{Target: "db", Dial: func(ctx context.Context) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	}}
}

func forward(t *testing.T, l net.Listener, dest proxy.Destination) *forwarder {
	f := &forwarder{address: l.Addr().String(), records: make(chan proxy.ConnRecord, 1000)}
	f.Forwarder = tcpproxy.NewForwarder(dest, tcpproxy.Options{Observe: func(r proxy.ConnRecord) { f.records <- r }})
	served := make(chan error, 1)
	go func() { served <- f.Serve(l) }()
	t.Cleanup(func() {
		_ = f.Shutdown(t.Context())
		check(t, receive(t, "Serve to return", served))
	})
	return f
}

// joined returns the two far ends of one connection through a forwarder on l.
func joined(t *testing.T, l net.Listener) (f *forwarder, client, backend *net.TCPConn) {
	conns := make(chan *net.TCPConn, 1)
	f = forward(t, l, to(tcpBackend(t, func(c *net.TCPConn) {
		conns <- c
		<-t.Context().Done()
	})))
	client = dial(t, f.address)
	backend = receive(t, "the backend's connection", conns)
	check(t, backend.SetDeadline(time.Now().Add(patience)))
	return f, client, backend
}

type userspaceListener struct{ net.Listener }

func (l userspaceListener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	return proxytest.UserspaceConn{Conn: c}, err
}

// eachWay runs a test from the client's end and from the backend's, with both
// kinds of connection on the client's side.
func eachWay(t *testing.T, test func(t *testing.T, f *forwarder, near, far *net.TCPConn)) {
	tests := map[string]func(*testing.T){}
	for kind, wrap := range map[string]func(net.Listener) net.Listener{
		"kernel":    func(l net.Listener) net.Listener { return l },
		"userspace": func(l net.Listener) net.Listener { return userspaceListener{l} },
	} {
		tests[kind+" client"] = func(t *testing.T) {
			f, client, backend := joined(t, wrap(listen(t)))
			test(t, f, client, backend)
		}
		tests[kind+" backend"] = func(t *testing.T) {
			f, client, backend := joined(t, wrap(listen(t)))
			test(t, f, backend, client)
		}
	}
	together(t, tests)
}

func abort(t *testing.T, c *net.TCPConn) { check(t, proxytest.UserspaceConn{Conn: c}.Reset()) }

func TestHalfCloseIsKept(t *testing.T) {
	reply := make([]byte, 8<<20)
	_, _ = rand.Read(reply)
	eachWay(t, func(t *testing.T, f *forwarder, near, far *net.TCPConn) {
		send(near, "question")
		check(t, near.CloseWrite())
		equal(t, "question", readAll(t, far), "question")
		go func() {
			_, _ = far.Write(reply)
			far.Close()
		}()
		equal(t, "the reply is whole", readAll(t, near) == string(reply), true)
		record := receive(t, "a record", f.records)
		check(t, record.Err)
		equal(t, "bytes", record.BytesIn+record.BytesOut, int64(len("question")+len(reply)))
	})
}

func TestAResetIsPassedOn(t *testing.T) {
	eachWay(t, func(t *testing.T, f *forwarder, near, far *net.TCPConn) {
		send(near, "last words")
		expect(t, far, "last words")
		abort(t, near)
		expectReset(t, far)
		equal(t, "the record has the reset", errors.Is(receive(t, "a record", f.records).Err, syscall.ECONNRESET), true)
	})
}

// brokenWriter is a socket whose reset was reported to a write, so that its
// reader gets what is left and then a plain EOF.
type brokenWriter struct {
	net.Conn
	failed chan struct{}
	rest   io.Reader
}

func (c brokenWriter) Write([]byte) (int, error) {
	close(c.failed)
	return 0, syscall.ECONNRESET
}
func (c brokenWriter) Close() error { return nil }
func (c brokenWriter) Read(p []byte) (int, error) {
	<-c.failed
	return c.rest.Read(p)
}

func TestAResetThatAWriteMeetsIsNotTakenForAnEOF(t *testing.T) {
	f := forward(t, listen(t), proxy.Destination{Dial: func(context.Context) (net.Conn, error) {
		return brokenWriter{failed: make(chan struct{}), rest: strings.NewReader("denied")}, nil
	}})
	c := dial(t, f.address)
	send(c, "x")
	expect(t, c, "denied")
	expectReset(t, c)
}

func TestASideThatDiesAfterItsHalfCloseFreesTheOther(t *testing.T) {
	eachWay(t, func(t *testing.T, f *forwarder, near, far *net.TCPConn) {
		check(t, near.CloseWrite())
		readAll(t, far)
		abort(t, near)
		equal(t, "the record has a cause", receive(t, "the splice to end", f.records).Err != nil, true)
	})
}

func TestAFailedDialResetsTheCaller(t *testing.T) {
	dialled := make(chan struct{})
	dead := to(deadAddress(t))
	f := forward(t, listen(t), proxy.Destination{Target: "db", Dial: func(ctx context.Context) (net.Conn, error) {
		<-dialled
		return dead.Dial(ctx)
	}})
	c := dial(t, f.address)
	close(dialled)
	expectReset(t, c)
	record := receive(t, "a record", f.records)
	mentions(t, record.Err, "refused")
	record.Err = nil
	record.Duration = 0
	equal(t, "record", record, proxy.ConnRecord{Target: "db", Peer: c.LocalAddr().String()})
}

func greeter(t *testing.T, greeting string) string {
	return tcpBackend(t, func(c *net.TCPConn) {
		send(c, greeting)
		_, _ = io.Copy(struct{ io.Writer }{c}, struct{ io.Reader }{c})
	})
}

func TestStalledDialsHoldUpNobodyElse(t *testing.T) {
	var pending atomic.Int32
	f := forward(t, listen(t), proxy.Destination{Dial: func(ctx context.Context) (net.Conn, error) {
		pending.Add(1)
		defer pending.Add(-1)
		<-ctx.Done()
		return nil, ctx.Err()
	}})
	for range 200 {
		dial(t, f.address)
	}
	eventually(t, "200 dials are pending", func() bool { return pending.Load() == 200 })
	f.Update(to(greeter(t, "healthy")))
	expect(t, dial(t, f.address), "healthy")
	equal(t, "dials still pending", pending.Load(), 200)
}

func TestUpdateLeavesOpenConnectionsAlone(t *testing.T) {
	f := forward(t, listen(t), to(greeter(t, "old")))
	open := dial(t, f.address)
	expect(t, open, "old")
	f.Update(to(greeter(t, "new")))
	expect(t, dial(t, f.address), "new")
	send(open, "ping")
	expect(t, open, "ping")
}

// faultyListener first runs out of descriptors, and reports when it is closed.
type faultyListener struct {
	net.Listener
	failed atomic.Bool
	closed chan struct{}
}

func (l *faultyListener) Accept() (net.Conn, error) {
	if !l.failed.Swap(true) {
		return nil, &net.OpError{Op: "accept", Err: os.NewSyscallError("accept", syscall.EMFILE)}
	}
	return l.Listener.Accept()
}

func (l *faultyListener) Close() error {
	defer close(l.closed)
	return l.Listener.Close()
}

func TestForwarderShutdownDrains(t *testing.T) {
	l := &faultyListener{Listener: listen(t), closed: make(chan struct{})}
	f, client, backend := joined(t, l)
	done := make(chan error, 1)
	go func() { done <- f.Shutdown(t.Context()) }()
	receive(t, "the listener to close", l.closed)
	send(client, "ping")
	expect(t, backend, "ping")
	equal(t, "Shutdown has returned", len(done) > 0, false)
	client.Close()
	backend.Close()
	check(t, receive(t, "Shutdown", done))
	equal(t, "bytes from the peer", (<-f.records).BytesIn, 4)
}

func TestForwarderShutdownResetsWhatOutlastsIt(t *testing.T) {
	f, client, backend := joined(t, listen(t))
	send(client, "ping")
	expect(t, backend, "ping")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	equal(t, "Shutdown", f.Shutdown(ctx), context.Canceled)
	expectReset(t, client)
	expectReset(t, backend)
}

func TestServeReportsAListenerThatFails(t *testing.T) {
	l := listen(t)
	l.Close()
	mentions(t, tcpproxy.NewForwarder(proxy.Destination{}, tcpproxy.Options{}).Serve(l), "closed")
	mentions(t, httpproxy.NewServer(httpproxy.Options{}).Serve(l, 443), "closed")
}

func TestSpliceEndsAtAnEOFThatCannotBePassedOn(t *testing.T) {
	client, peer := net.Pipe()
	backend, server := net.Pipe()
	done := make(chan error, 1)
	go func() {
		_, _, err := tcpproxy.Splice(t.Context(), peer, backend)
		done <- err
	}()
	go func() {
		send(client, "all")
		client.Close()
	}()
	equal(t, "data", readAll(t, server), "all")
	check(t, receive(t, "Splice", done))
}
