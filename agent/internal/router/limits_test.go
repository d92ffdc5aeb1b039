package router

import (
	"errors"
	"log/slog"
	"net"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/tailmoor/tailmoor/dnsserver"
	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy/quota"
)

func TestARoutedConnectionPastTheQuotaIsRefusedWithoutADial(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, hosts := pipeRouter(t)
		r.quota = quota.New(66)
		dst := addrPort("10.20.0.1:80")
		var newest net.Conn
		for range 33 {
			near, _ := net.Pipe()
			r.tcpFlow(peer, dst)(near)
			newest = <-hosts
		}
		if r.tcpFlow(peer, dst) != nil || len(hosts) != 0 {
			t.Fatal("the peer got more than half")
		}
		if r.tcpFlow(addrPort("100.64.0.2:1000"), dst) == nil {
			t.Error("another peer was refused")
		}
		r.quota.Shed()
		if untilClosed(newest) != 0 {
			t.Error("the connection that was shed went on")
		}
		r.close()
		if r.quota.Stats().Held != 0 {
			t.Errorf("slots are left: %+v", r.quota.Stats())
		}
	})
}

func TestAGatewayIsNotReadyUntilItsFailedDNSListenerIsOpenAgain(t *testing.T) {
	r := &Role{names: newNameService(dnsserver.Options{Logger: slog.New(slog.DiscardHandler)}, nil)}
	defer r.names.close()
	r.applied.Store(true)
	config := &envelope.DNS{Zone: "corp.test", Listen: "127.0.0.1:0"}
	apply := func() *listener {
		t.Helper()
		if err := errors.Join(r.names.apply(config, nil, nil), r.Ready()); err != nil {
			t.Fatal(err)
		}
		return r.names.listener
	}
	first := apply()
	r.names.fail(errors.New("the socket has failed"))
	if err := r.Ready(); err == nil || !strings.Contains(err.Error(), "the socket has failed") {
		t.Errorf("Ready says %v", err)
	}
	if second := apply(); second == first || apply() != second {
		t.Error("the listener was not replaced exactly once")
	}
}
