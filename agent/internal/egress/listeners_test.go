package egress

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/agent/internal/kube"
	"github.com/tailmoor/tailmoor/agent/internal/ports"
	"github.com/tailmoor/tailmoor/proxy"
	"github.com/tailmoor/tailmoor/proxy/tcpproxy"
)

func quietListeners() *listeners {
	opts := ports.Options{TCP: tcpproxy.Options{Logger: slog.New(slog.DiscardHandler)}, DrainTimeout: time.Minute}
	return newListeners(opts, kube.Account{})
}

func TestAPortMovesToAnotherAddressOrStaysWhenAnotherFails(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	free, err := net.Listen("tcp", ":0")
	if err != nil {
		t.Fatal(err)
	}
	_, number, _ := net.SplitHostPort(free.Addr().String())
	free.Close()

	dialed := make(chan string)
	to := func(name string) proxy.Destination {
		return proxy.Destination{Dial: func(context.Context) (net.Conn, error) {
			dialed <- name
			return nil, net.ErrClosed
		}}
	}
	p := quietListeners()
	p.gate.Set(nil)
	defer p.drain(t.Context())
	for _, step := range []struct {
		wanted map[socket]proxy.Destination
		fails  bool
		serves string
	}{
		{map[socket]proxy.Destination{{"tcp", "127.0.0.1:" + number}: to("first")}, false, "first"},
		{
			map[socket]proxy.Destination{{"tcp", ":" + number}: to("second"),
				{"tcp", taken.Addr().String()}: to("third")}, true, "first",
		},
		{map[socket]proxy.Destination{{"tcp", ":" + number}: to("second")}, false, "second"},
	} {
		if err := p.set(step.wanted); (err != nil) != step.fails {
			t.Fatalf("got %v", err)
		}
		conn, err := net.Dial("tcp", "127.0.0.1:"+number)
		if err != nil {
			t.Fatal(err)
		}
		if got := <-dialed; got != step.serves {
			t.Errorf("the port leads to %s, want %s", got, step.serves)
		}
		conn.Close()
	}
}

// failingListener fails for good, as a socket does that an administrator destroys.
type failingListener struct{ net.Listener }

func (failingListener) Accept() (net.Conn, error) { return nil, syscall.EINVAL }

func TestAnEgressIsNotReadyWhileAPortIsNotOpen(t *testing.T) {
	for name, lose := range map[string]func(*listeners, socket, net.Listener){
		"could not be opened again": func(p *listeners, s socket, _ net.Listener) { _ = p.reopen([]socket{s}) },
		"no longer accepts": func(p *listeners, s socket, l net.Listener) {
			p.open.Serve(s, p.open.Get(s), failingListener{l})
			for p.broken() == nil {
				runtime.Gosched()
			}
		},
	} {
		squatter, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		at := socket{"tcp", squatter.Addr().String()}
		p := quietListeners()
		p.gate.Set(nil)
		r := &Role{ports: p, targets: []*target{{}}}
		elsewhere, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		p.open.Serve(at, p.open.Forwarding("tcp", proxy.Destination{}), elsewhere)
		p.open.Get(at).CloseListener()
		lose(p, at, squatter)
		if err := r.Ready(); err == nil || !strings.Contains(err.Error(), at.String()+" "+name) {
			t.Errorf("a port %s, and Ready says %v", name, err)
		}
		squatter.Close()
		if err := errors.Join(p.set(map[socket]proxy.Destination{at: {}}), r.Ready()); err != nil {
			t.Errorf("with the port free again: %v", err)
		}
		if l, err := net.Listen("tcp", at.address); err == nil {
			l.Close()
			t.Error("the port was not opened again")
		}
		p.drain(t.Context())
	}
}
