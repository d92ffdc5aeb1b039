package balance_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy"
	"github.com/tailmoor/tailmoor/proxy/balance"
	"github.com/tailmoor/tailmoor/proxy/internal/proxytest"
)

var service = envelope.Service{Namespace: "shop", Name: "db"}

func dialerOver(t *testing.T, network string, dial proxy.DialFunc) (d *balance.Dialer, set func(...string)) {
	var directory balance.Directory
	backends := []envelope.Backend{{Address: "address", Service: &service}}
	d = balance.NewDialer(network, []envelope.BackendRef{{}}, backends, &directory, dial)
	t.Cleanup(d.Close)
	return d, func(addresses ...string) {
		view := balance.View{Current: true}
		for _, address := range addresses {
			view.Endpoints = append(view.Endpoints, balance.Endpoint{Address: address, Key: address})
		}
		directory.Set(service, view)
	}
}

func TestAnEndpointThatDoesNotAnswerIsLeftOutForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		silent := true
		var reached map[string]int
		d, set := dialerOver(t, "tcp", func(ctx context.Context, _, address string) (net.Conn, error) {
			if address == "a" && silent {
				<-ctx.Done()
				return nil, ctx.Err()
			}
			reached[address]++
			return new(net.TCPConn), nil
		})
		connect := func() string {
			reached = map[string]int{}
			for range 12 {
				_, err := d.Dial(t.Context())
				proxytest.Check(t, err)
			}
			return fmt.Sprint(reached)
		}
		set("a", "b", "c")
		began := time.Now()
		proxytest.Equal(t, "while a is silent", connect(), "map[b:6 c:6]")
		proxytest.Equal(t, "time lost", time.Since(began), 2500*time.Millisecond)
		silent = false
		time.Sleep(10 * time.Second)
		proxytest.Equal(t, "later", connect(), "map[a:4 b:4 c:4]")
		set()
		_, err := d.Dial(t.Context())
		proxytest.Equal(t, "without endpoints", errors.Is(err, balance.ErrNoEndpoint), true)
	})
}

func TestAUDPFlowEndsWithItsOwnEndpointOnly(t *testing.T) {
	d, set := dialerOver(t, "udp", nil)
	own, err := net.ListenPacket("udp", "127.0.0.1:0")
	proxytest.Check(t, err)
	defer own.Close()
	set(own.LocalAddr().String())
	flow, err := d.Dial(t.Context())
	proxytest.Check(t, err)
	defer flow.Close()
	isClosed := func() bool { return errors.Is(flow.SetDeadline(time.Time{}), net.ErrClosed) }
	set(own.LocalAddr().String(), "another")
	proxytest.Equal(t, "closed when another came", isClosed(), false)
	set("another")
	proxytest.Eventually(t, "the flow ends", isClosed)
}

func TestARefusedShareFailsAConnectionButKeepsAFlow(t *testing.T) {
	refs := []envelope.BackendRef{{Status: 500}}
	backends := make([]envelope.Backend, 1)
	if _, err := balance.NewDialer("tcp", refs, backends, nil, nil).Dial(t.Context()); err == nil {
		t.Error("a connection was made")
	}
	flow, err := balance.NewDialer("udp", refs, backends, nil, nil).Dial(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer flow.Close()
	if _, err := flow.Write([]byte("ping")); err == nil {
		t.Error("a datagram was not counted as dropped")
	}
}
