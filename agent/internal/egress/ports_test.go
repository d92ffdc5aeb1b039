package egress

import (
	"context"
	"log/slog"
	"net"
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/proxy"
)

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
	p := newPorts(proxy.ForwarderOptions{Logger: slog.New(slog.DiscardHandler)}, proxy.UDPOptions{}, time.Minute)
	defer p.drain(t.Context())
	for _, step := range []struct {
		wanted map[socket]proxy.Destination
		fails  bool
		serves string
	}{
		{map[socket]proxy.Destination{{"tcp", "127.0.0.1:" + number}: to("first")}, false, "first"},
		{map[socket]proxy.Destination{{"tcp", ":" + number}: to("second"), {"tcp", taken.Addr().String()}: to("third")}, true, "first"},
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
